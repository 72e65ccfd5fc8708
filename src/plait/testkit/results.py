"""What comes of a case. These records are the JSON report and the journal, so they only grow."""

from typing import Literal, get_args

from msgspec import Struct

Status = Literal["pass", "fail", "error", "crash", "timeout", "skipped"]
Outcome = Literal["ok", "error", "crash", "timeout", "skipped"]
STATUSES: tuple[Status, ...] = get_args(Status)
REPORT_FORMAT, REPORT_VERSION = "plait-test-report", 1


class Record(Struct, kw_only=True):
    pass


class OutputInfo(Record):
    name: str  # output_0, output_grad_0; with several ranks, rank_1/output_0
    dtype: str  # such as torch.float32
    shape: list[int]
    stride: list[int]


class Timing(Record):
    """Medians of one call, in seconds. What could not be measured is None, never 0."""

    wall: float | None = None
    device: float | None = None
    samples: int = 0
    is_stable: bool = True


class Run(Record):
    """One case on one node."""

    node: str
    is_benchmark: bool = False  # the extra run in high precision
    outcome: Outcome = "ok"
    message: str = ""  # the exception with its type, or how the worker died
    is_operator_error: bool = False  # the operator itself raised, so it may be the expected error
    details: str = ""  # a traceback, or the worker's last output
    outputs: list[OutputInfo] = []
    faults: list[str] = []  # seen by the node itself: an overrun, an unwritten output
    unrepeatable: str | None = None  # for determinism: how repeats differed; "" if they did not
    timing: Timing | None = None
    peak_bytes: int | None = None
    implementation: str = ""  # such as the library that the operator was found in
    seconds: float = 0
    changed_inputs: list[str] | None = None  # those that the call overwrote; None if not known


class Element(Record):
    """One element of an output.

    Values are text, as JSON has no NaN, infinity, complex number or exact int64.
    """

    index: list[int]
    actual: str
    expected: str


class OutputCheck(Record):
    name: str
    passed: bool
    message: str = ""
    metrics: dict[str, float | None] = {}
    worst: Element | None = None
    error_histogram: list[int] = []  # elements by decade of error
    error_profile: list[float] = []  # the largest error in each stretch of the flattened output
    dtype: str = ""  # of the output under test, such as float32
    is_identical: bool = False  # to the reference, bit for bit
    is_all_nan: bool = False
    zeros_would_pass: bool = False  # it passed, but so would an output of zeros
    lacks_benchmark: bool = False  # the default standard judged it without a high-precision run


class Comparison(Record):
    """The node under test against one other, for one task."""

    task: str
    reference: str  # "" for determinism
    passed: bool
    message: str = ""
    standard: str = ""
    is_inferred: bool = False  # its rule is inferred, not documented by ATK
    outputs: list[OutputCheck] = []
    ratio: float | None = None  # performance: reference / tested; memory: tested / reference
    device_ratio: float | None = None
    limit: float | None = None  # for `ratio`: the least speed, or the most memory


class CaseResult(Record):
    id: int
    status: Status
    name: str = ""
    message: str = ""
    matched_error: bool = False  # it passed by raising the expected error
    runs: list[Run] = []
    comparisons: list[Comparison] = []
    reproduce: str = ""  # a shell command
    shrunk: str = ""  # the smallest shapes found to fail, and where that case is saved
    inputs: list[str] = []  # of a case that went wrong: each with its dtype, shape and values
    ignored_keys: list[str] = []  # those of the case that mean nothing to Plait

    @property
    def is_failure(self) -> bool:
        return self.status not in ("pass", "skipped")
