"""Correct schedules that the GPU runtimes' loaders refuse all the same.

Both loaders use NCCL's own XML parser, which takes much less than XML allows.
"""

import re
from collections import Counter
from collections.abc import Mapping

from plait._formats.msccl.diagnostics import Diagnostics
from plait._formats.msccl.model import OPCODES, Algo, Sizes
from plait._formats.schedule import Source
from plait._formats.text import repeated
from plait._util.text import listed

BOTH = "MSCCL and RCCL refuse"
RCCL_REQUIRES = ("outofplace", "minBytes", "maxBytes")
ONLY_FOR = {
    "reduce_scatter": "MSCCL",
    "reducescatter": "RCCL",
    "gather": "RCCL",
    "scatter": "RCCL",
    "alltoallv": "RCCL",
}
WARP_THREADS = 32
MAX_ATTRIBUTES = 16

_QUOTED = r""""[^"]*+"|'[^']*+'"""
_ATTRIBUTES = repeated(r' \w++="[^"]*+"', MAX_ATTRIBUTES)
_ACCEPTED = repeated(rf"[ \n]++|<\w++{_ATTRIBUTES} *+/?>|</\w++>|<!--(?![^ \n>/=]*+=).*?-->")
_INSIDE_TAG = repeated(rf"""[^"'>]++|{_QUOTED}""")
# What the parser takes as it stands, and then one piece that needs a closer look.
_NEXT_ODDITY = re.compile(
    rf"{_ACCEPTED}(<!--.*?-->|<\?.*?\?>|<{_INSIDE_TAG}>|[^<]++|<|\Z)", re.DOTALL
)


def warn_of_syntax(source: Source, diagnostics: Diagnostics) -> None:
    """For well-formed XML."""
    text, name = source.text, source.path.name
    if source.has_byte_order_mark:
        diagnostics.warn(f"{BOTH} a file that begins with a byte order mark", f"{name}:1")
    line, counted_to = 1, 0
    for match in _NEXT_ODDITY.finditer(text):
        if problem := _problem_of(match[1]):
            line += text.count("\n", counted_to, match.start(1))
            counted_to = match.start(1)
            diagnostics.warn(f"{BOTH} {problem}", f"{name}:{line}")


def _problem_of(piece: str) -> str | None:
    if piece.startswith("<?"):
        return "an XML declaration, or any other <?...?>"
    if piece.startswith("<!--"):
        return "a comment with = in its first word"
    if not piece.startswith("<"):
        if piece.strip(" \t\n"):
            return "text between elements"
        return "tabs outside comments and values" if piece else None
    quotes = Counter(value[0] for value in re.findall(_QUOTED, piece))
    bare = re.sub(_QUOTED, "", piece)
    # Every space starts an attribute, even if another space follows it.
    places = bare.rstrip("/> ").count(" ")
    for applies, problem in (
        ("\t" in bare, "tabs outside comments and values"),
        ("\n" in bare, "a line break inside a tag"),
        (quotes["'"], "single quotes round a value"),
        (re.search(r""" =|= +["']""", re.sub(_QUOTED, '"', piece)), "spaces round an ="),
        (bare.startswith("</") and " " in bare, "a space in a closing tag"),
        (
            places > MAX_ATTRIBUTES,
            f"to read attributes after a tag's first {MAX_ATTRIBUTES} spaces",
        ),
    ):
        if applies:
            return problem
    return None


def warn_of_header(attributes: Mapping[str, str], place: str, diagnostics: Diagnostics) -> None:
    if missing := [name for name in RCCL_REQUIRES if name not in attributes]:
        diagnostics.warn(f"RCCL refuses an <algo> that lacks {listed(missing)}", place)
    if "name" not in attributes:
        diagnostics.warn("MSCCL refuses an <algo> that lacks name", place)
    threads = attributes.get("nthreads", "").strip()[:20]
    if threads.isdecimal() and int(threads) % WARP_THREADS:
        diagnostics.warn(f"MSCCL refuses nthreads that is not a multiple of {WARP_THREADS}", place)


def warn_of_sizes(algo: Algo, sizes: Sizes, diagnostics: Diagnostics) -> None:
    """The loaders compare a step's first chunks with the declared sizes, but not those of rrc."""
    for gpu, own in zip(algo.gpus, sizes, strict=True):
        short = {name for name, size in own.items() if gpu.declared[name] < size}
        for step in (step for block in gpu.blocks if short for step in block.steps):
            opcode = OPCODES[step.type]
            for is_used, (name, start) in (
                (opcode.reads, step.source),
                (opcode.writes, step.destination),
            ):
                if is_used and name in short and step.type != "rrc" and start >= gpu.declared[name]:
                    diagnostics.warn(
                        f"{BOTH} a step that uses {name} beyond {name}_chunks, "
                        f"which is {gpu.declared[name]}",
                        step.place,
                    )
                    break


def note_spelling(algo: Algo, diagnostics: Diagnostics) -> None:
    """No file for these collectives suits both loaders, so this is no warning."""
    if loader := ONLY_FOR.get(name := algo.header.collective):
        diagnostics.notes.append(f'only {loader} knows coll="{name}"')
