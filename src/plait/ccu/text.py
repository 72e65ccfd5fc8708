"""An instruction as a line of text.

HCCL's text leaves some fields out. Plait adds those after a semicolon, as in `; XnIdLength[7]`.
"""

import re
from functools import cache

from plait._util.text import quoted
from plait.ccu.encoding import BY_HEADER, require_fit
from plait.ccu.instructions import (
    OPERAND_FIELDS,
    OPERATIONS,
    RESERVED,
    SLICE_INDEX_BITS,
    UNSUPPORTED,
    Instruction,
    Operation,
    VersionError,
    operation_of,
)
from plait.errors import PlanError

MAX_LINE = 1000
TOKEN = "tokenInfo"  # stands for an immediate that is a secret

_PLACEHOLDER = re.compile(r"\{(\w+)(?::(\w))?\}")
_BRACKET = re.compile(r"\[([^\[\]]*)\]")
_EXTRA = re.compile(r"(\w+)\[([^\[\]]*)\],?")
_UNSUPPORTED = re.compile(r"unsupportedinstructionwithheader:0x([0-9a-f]{1,4})")
_DECIMAL = re.compile(r"[0-9]+|0x[0-9a-f]+")
_HEXADECIMAL = re.compile(r"(?:0x)?[0-9a-f]+")
_V2 = re.compile(r"nop\b|load.*\],setcke\[|wait.*\],(?:nop|fence)|fence\b|transmem\b")


def to_text(instruction: Instruction, *, complete: bool = False) -> str:
    """The text that HCCL prints and, if `complete`, the fields that it leaves out."""
    operation, fields = operation_of(instruction), instruction.fields
    is_token = fields.get("secFlag") == 1
    shown = {"secFlag"} if is_token else set()

    def fill(match: re.Match[str]) -> str:
        name, style = match.groups()
        if name == "operands":
            shown.update(OPERAND_FIELDS[: len(instruction.operands)])
            return ", ".join(_spell(operand, "m") for operand in instruction.operands)
        if name == "immediate" and is_token:
            return TOKEN
        shown.add(name)
        return _spell(fields.get(name, 0), style)

    text = _PLACEHOLDER.sub(fill, operation.text)
    extras = [
        f"{name}[{_spell(value, _style_of(name))}]"
        for name, value in fields.items()
        if name not in shown and (value or name in ("XnIdLength", "immediate"))
    ]
    return f"{text}; {', '.join(extras)}" if complete and extras else text


def parse(line: str) -> Instruction:
    """The whole line must be one instruction. Letter case and spaces do not matter."""
    if len(line) > MAX_LINE:
        raise PlanError(f"the line has {len(line)} characters; the limit is {MAX_LINE}")
    if re.search(r"[0-9]\s+[0-9]", line):
        raise PlanError(f"a number has a space in it: {_quoted(line)}")
    text, _, extras = "".join(line.lower().split()).partition(";")
    if match := _UNSUPPORTED.fullmatch(text):
        operation, fields = UNSUPPORTED, {"header": int(match[1], 16)}
        if known := BY_HEADER.get(fields["header"]):
            raise PlanError(f"header 0x{match[1]} is not unsupported: it is {known.name}")
    elif found := _by_skeleton().get(_skeleton(text)):
        operation, fields = found, _printed_fields(found, text)
    elif _V2.match(text):
        raise VersionError(_quoted(line))
    else:
        raise PlanError(f"not a CCU v1 instruction: {_quoted(line)}")

    names = {name.lower(): name for name in (*operation.layout, RESERVED)}
    if _EXTRA.sub("", extras):
        raise PlanError(f"after the semicolon, expected fields as name[value]: {_quoted(extras)}")
    for key, value in _EXTRA.findall(extras):
        name = names.get(key, key)
        _put(fields, name, _number(name, value, _style_of(name)))
    for name, value in fields.items():
        require_fit(operation, name, value)
    unknown = ("XnIdLength", "immediate")
    blanks = {name: 0 for name in operation.layout if name not in unknown}
    return Instruction(operation.name, blanks | fields)


def _printed_fields(operation: Operation, text: str) -> dict[str, int]:
    fields: dict[str, int] = {}
    operands = None
    for slots, content in zip(_slots(operation.text), _BRACKET.findall(text), strict=True):
        if slots[0][0] == "operands":
            operands = content.split(",") if content else []
        elif content == TOKEN.lower() and slots[0][0] == "immediate":
            fields["secFlag"] = 1
        else:
            values = content.split(":") if len(slots) > 1 else [content]
            if len(values) != len(slots):
                wanted = ":".join(name for name, _ in slots)
                raise PlanError(f"expected [{wanted}], not {_quoted(content)}")
            for (name, style), value in zip(slots, values, strict=True):
                _put(fields, name, _number(name, value, style))
    if operands is not None:
        count = fields["count"]
        if len(operands) != (count + 2 if count + 2 <= len(OPERAND_FIELDS) else 0):
            raise PlanError(
                f"Count[{count}] does not fit {len(operands)} slices: "
                "a reduction has 2 to 8, and Count is their number minus 2"
            )
        for name, operand in zip(OPERAND_FIELDS, operands, strict=False):
            fields[name] = _number(name, operand, "m")
    return fields


def _put(fields: dict[str, int], name: str, value: int) -> None:
    if fields.setdefault(name, value) != value:
        raise PlanError(f"{name} is given twice, with different values")


def _spell(value: int, style: str | None) -> str:
    if style == "m":
        return "{}:{}".format(*divmod(value, 1 << SLICE_INDEX_BITS))
    return f"{value:04x}" if style == "x" else str(value)


def _number(name: str, text: str, style: str) -> int:
    if style == "m":
        match = re.fullmatch(r"([01]):([0-9]+)", text)
        if not match or int(match[2]) >> SLICE_INDEX_BITS:
            raise PlanError(f"{name} is {_quoted(text)}; allowed: die:index, 0:0 to 1:32767")
        return int(match[1]) << SLICE_INDEX_BITS | int(match[2])
    if not (_HEXADECIMAL if style == "x" else _DECIMAL).fullmatch(text):
        raise PlanError(f"{name} is {_quoted(text)}, which is not a number")
    return int(text, 16 if style == "x" or text.startswith("0x") else 10)


def _style_of(extra: str) -> str:
    return "m" if extra in OPERAND_FIELDS else "x" if extra == RESERVED else ""


def _skeleton(text: str) -> str:
    """What is left of a text without its values and commas. It identifies the operation."""
    return _BRACKET.sub("[]", text).replace(",", "")


@cache
def _by_skeleton() -> dict[str, Operation]:
    return {
        _skeleton(operation.text.lower().replace(" ", "")): operation
        for operation in OPERATIONS.values()
    }


@cache
def _slots(template: str) -> list[list[tuple[str, str]]]:
    """For each bracket of a text, the names and styles of its fields."""
    return [_PLACEHOLDER.findall(content) for content in _BRACKET.findall(template)]


def hint(line: str) -> str:
    """For a message about a line that is no instruction: the form that was probably meant."""
    from difflib import get_close_matches

    skeleton = _skeleton("".join(line[:MAX_LINE].lower().split()).partition(";")[0])
    if skeleton in _by_skeleton() or _V2.match(skeleton):
        return ""
    for nearest in get_close_matches(skeleton, _by_skeleton(), 1):
        return "; the nearest form is: " + _PLACEHOLDER.sub(r"\1", _by_skeleton()[nearest].text)
    return ""


def _quoted(text: str) -> str:
    return quoted(text.strip(), 200)  # An instruction's text is long.
