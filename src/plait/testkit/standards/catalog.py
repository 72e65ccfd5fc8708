"""From the name and options in a case to a rule and its thresholds. It needs no PyTorch."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from plait.errors import PlaitError
from plait.testkit import pipeline
from plait.testkit.cases.dtypes import INTEGERS, find_dtype
from plait.testkit.cases.fields import tensor_fields
from plait.testkit.job import Job
from plait.testkit.standards import thresholds
from plait.testkit.standards.costs import COST_OPTIONS
from plait.testkit.standards.options import nearest, spelled, threshold
from plait.testkit.standards.thresholds import FORMATS, UNMIXED, Rule, Table


class Kind(NamedTuple):
    rule: Rule
    table: Table
    is_inferred: bool = False
    max_diff: float = 0  # for integers
    needs_same_dtype: bool = False


KINDS = {
    "default": Kind("default", thresholds.DEFAULT),
    "mixed_tolerance_bm": Kind("mixed", thresholds.MIXED),
    "mixed_tolerance_bm_v2": Kind("mixed", thresholds.MIXED_V2),
    "single_bm": Kind("relative", thresholds.RELATIVE),
    "high_precision": Kind("scaled", thresholds.HIGH_PRECISION, is_inferred=True),
    "high_performance": Kind("scaled", thresholds.HIGH_PERFORMANCE, is_inferred=True),
    "cv_fused_double_benchmark": Kind("double", thresholds.DOUBLE),
    "double_benchmark": Kind("double", thresholds.DOUBLE, is_inferred=True),
    "stand_quantize": Kind("default", thresholds.DEFAULT, max_diff=1),
    "equal": Kind("equal", {}),
    "exact": Kind("equal", {}, needs_same_dtype=True),
    "md5": Kind("bytes", {}, is_inferred=True, needs_same_dtype=True),
    "binary_standard_v2": Kind("bytes", {}, is_inferred=True, needs_same_dtype=True),
}
SINGLE_TYPES = ("high_precision", "high_performance", "vector_fused")
UNPUBLISHED = ("random_bm", "vector_fused")
OUTPUT_DTYPES = "output_dtype_overrides"


class ChosenStandard(NamedTuple):
    """The standard that a case comes to after the job's replacements."""

    name: str
    case_options: dict[str, Any] | None
    job_options: dict[str, Any]
    replaced: str = ""  # the name that was mapped to this one

    @property
    def needs_benchmark(self) -> bool:
        """The default standard uses one if it can, but does not need it."""
        return "benchmark" in self.name.lower()

    def label(self, name: str) -> str:
        name = f"single_bm:{name}" if name in SINGLE_TYPES else name
        return f"{name} for {self.replaced}" if self.replaced else name


class ResolvedStandard(NamedTuple):
    label: str
    kind: Kind
    limits: Table
    rules: dict[str, Rule]  # for the dtypes that have another than the kind's
    output_dtypes: dict[str, str]  # by an output's position: the row to judge it by

    def rule_for(self, dtype: str) -> Rule:
        if self.kind.rule == "bytes" or dtype not in (*FORMATS, *INTEGERS, "bool"):
            return "bytes"
        if dtype not in FORMATS:
            return "integer"
        return self.rules.get(dtype, self.kind.rule)


def wants_benchmark(job: Job, case_text: str) -> bool:
    try:
        case = json.loads(case_text)
        choice = choose(job, (case.get("standard") or {}).get("acc"))
    except (PlaitError, ValueError, AttributeError):
        return False  # The worker says what is wrong with the case.
    kind = KINDS.get(choice.name.lower())
    return choice.needs_benchmark or (
        kind is not None
        and kind.rule == "default"
        and case.get("expected_error_msg") is None
        and any(_may_be_raised(str(tensor.get("dtype"))) for tensor in tensor_fields(case))
        and pipeline.has_independent_benchmark(job)
    )


def _may_be_raised(dtype_name: str) -> bool:
    dtype = find_dtype(dtype_name)
    return dtype is None or not (dtype.is_integral or dtype.torch_name in ("float64", "complex128"))


def choose(job: Job, acc: object) -> ChosenStandard:
    name, options = _split(acc if job.standard is None else job.standard)
    overrides = {k: v for k, v in job.standard_options.items() if spelled(k) not in COST_OPTIONS}
    mapped = {old.lower(): new for old, new in job.standard_map.items()}
    single_type = (options or {}).get("type") if name == "single_bm" else None
    for old in (f"{name}:{single_type}", str(single_type), name) if single_type else (name,):
        if old.lower() in mapped:
            kept = {key: value for key, value in (options or {}).items() if key != "type"}
            return ChosenStandard(mapped[old.lower()], kept or None, overrides, replaced=old)
    return ChosenStandard(name, options, overrides)


def built_in(choice: ChosenStandard) -> ResolvedStandard:
    return _built_in(json.dumps(choice, default=str))


def _split(acc: object) -> tuple[str, dict[str, Any] | None]:
    if acc is None or isinstance(acc, str):
        return (acc or "default").strip(), None
    if isinstance(acc, dict) and len(acc) == 1:
        [(name, options)] = acc.items()
        if options is None or isinstance(options, dict):
            return str(name), options
    raise PlaitError(f"standard.acc is {acc!r:.200}; allowed: a name, or {{name: {{options}}}}")


@lru_cache(maxsize=256)
def _built_in(choice_text: str) -> ResolvedStandard:
    choice = ChosenStandard(*json.loads(choice_text))
    layers = [
        {spelled(key): value for key, value in layer.items() if value is not None}
        for layer in (choice.case_options or {}, choice.job_options)
    ]
    name = choice.name.lower()
    if name.startswith("single_bm"):
        name = _single_kind(name, choice, layers)
    kind = _kind(name)
    limits = _default_limits(kind)
    known = _option_names(limits)
    if choice.replaced:  # The others were meant for the standard that is gone.
        layers[0] = {key: value for key, value in layers[0].items() if key in known}
    rules: dict[str, Rule] = dict.fromkeys(UNMIXED if kind.rule == "mixed" else (), "relative")
    output_dtypes: dict[str, str] = {}
    for layer in layers:
        if unknown := [key for key in layer if key not in known]:
            raise PlaitError(_unknown_option(unknown[0], choice.label(name), known))
        output_dtypes |= _output_dtypes(layer.pop(OUTPUT_DTYPES, {}))
        for dtype, row in limits.items():
            for field in row:
                for key in (field, f"{dtype}_{field}"):
                    if key in layer:
                        most = 1 if field == "required_matched_ratio" else float("inf")
                        row[field] = threshold(key, layer[key], most)
                        if _asks_for_mixed(kind, field, row[field]):
                            rules[dtype] = "mixed"
    return ResolvedStandard(choice.label(name), kind, limits, rules, output_dtypes)


def _asks_for_mixed(kind: Kind, field: str, value: float) -> bool:
    """A tolerance that the user states is applied. The default rule holds all values anyway."""
    is_met = kind.rule == "default" and field == "required_matched_ratio" and value == 1
    return field in thresholds.MIXED["fp32"] and not is_met


def _single_kind(name: str, choice: ChosenStandard, layers: list[dict[str, Any]]) -> str:
    """Bare, it is the relative rule; with options that are not that rule's, a typed one."""
    if name != "single_bm":
        return name.removeprefix("single_bm:")
    if types := [str(layer.pop("type")).lower() for layer in layers if "type" in layer]:
        if types[-1] not in SINGLE_TYPES:
            raise PlaitError(
                f"single_bm has no type {types[-1]!r}; allowed: high_precision, high_performance, "
                f"or name a standard for it with --map-standard {types[-1]}=STANDARD"
            )
        return types[-1]
    keys = [key for layer in layers for key in layer]
    if any(key.endswith(("thd", "mare_ratio")) for key in keys):
        return name
    is_typed = choice.case_options is not None and not choice.replaced
    return "high_precision" if is_typed or any(k.endswith(("error", "eb")) for k in keys) else name


def _kind(name: str) -> Kind:
    if name in KINDS:
        return KINDS[name]
    way_out = f"judge by another with --map-standard {name}=STANDARD"
    if name in UNPUBLISHED:
        raise PlaitError(f"the rule of the standard {name} is not published; {way_out}")
    raise PlaitError(
        f"there is no standard {name!r} (the nearest is {nearest(name, KINDS)}); "
        f"give the --plugin that registers it, or {way_out}"
    )


def _default_limits(kind: Kind) -> Table:
    limits = {dtype: dict(row) for dtype, row in kind.table.items()}
    if kind.rule == "mixed":
        for dtype in UNMIXED:
            limits[dtype] |= thresholds.RELATIVE[dtype]
    if kind.rule == "default":
        limits = {dtype: row | thresholds.MIXED[dtype] for dtype, row in limits.items()}
    return limits | thresholds.integers(kind.max_diff) if limits else {}


def _option_names(limits: Table) -> set[str]:
    names = {f"{dtype}_{field}" for dtype, row in limits.items() for field in row}
    return names | {*limits["fp32"], "max_diff", OUTPUT_DTYPES} if names else names


def _unknown_option(key: str, label: str, known: set[str]) -> str:
    if not known:
        return f"the standard {label} takes no options, but got {key!r}"
    closest = nearest(key, known | set(COST_OPTIONS))
    return f"the standard {label} has no option {key!r}; the nearest is {closest}"


def _output_dtypes(value: object) -> dict[str, str]:
    try:
        rows = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        rows = None
    if isinstance(rows, Mapping):
        found = {str(position): spelled(str(dtype)) for position, dtype in rows.items()}
        if all(key.isdecimal() and dtype in FORMATS for key, dtype in found.items()):
            return found
    raise PlaitError(
        f"the option {OUTPUT_DTYPES} is {value!r:.80}; allowed: positions of outputs with one of "
        f'{", ".join(FORMATS)}, as in {{"0": "bf16"}}'
    )
