"""What a test run is asked to do. Workers get it as JSON."""

from typing import Any, Literal, get_args

from msgspec import UNSET, Struct, UnsetType

from plait.testkit.backend_traits import TRAITS, BackendName, BackendTraits

TaskName = Literal["accuracy", "determinism", "performance", "memory", "run"]
SavedItem = Literal["input", "input_final", "output"]
BACKENDS: tuple[BackendName, ...] = get_args(BackendName)
TASKS: tuple[TaskName, ...] = get_args(TaskName)
SAVED_ITEMS: tuple[SavedItem, ...] = get_args(SavedItem)
DEFAULT_TIMEOUT, DEFAULT_REPEATS = 650, 50
LONGEST_TIMEOUT = 2_000_000  # seconds; about what poll takes, and JSON has no infinity


class Node(Struct, frozen=True, kw_only=True):
    """One participant of a job, which runs every case. Paths are those of its own machine."""

    name: str  # unique in the job; it heads the node's columns and names its folders
    backend: BackendName
    plugin_name: str | None = None  # the name that plugins see, if it is another
    host: str | None = None  # with a broker: the name of the `plait worker` that serves it
    devices: tuple[int, ...] = (0,)  # cases are spread over them; with a group, one per rank
    compares: bool = True  # otherwise it runs, but gets no verdict
    library: str | None = None  # aclnn: the operator's shared library
    header: str | None = None  # aclnn: a C header with its prototypes
    group: str | None = None  # the process-group backend of a node with several ranks
    is_baseline: bool = False  # ATK's is_bm, which only plugins read
    saved_outputs: str | None = None  # a folder that replaces running it
    saved_timings: str | None = None  # an earlier report that replaces running it
    # compile: for symbolic shapes. JSON omits it if unset, so older journals keep their names.
    is_dynamic: bool | UnsetType = UNSET

    @property
    def traits(self) -> BackendTraits:
        return TRAITS[self.backend]

    @property
    def runs(self) -> bool:
        return self.saved_outputs is None and self.saved_timings is None


class Job(Struct, frozen=True, kw_only=True):
    """All that a test run is asked to do, except which cases to run and which reports to write."""

    case_file: str
    nodes: tuple[Node, ...]  # the first is under test
    plugins: tuple[str, ...] = ()
    tasks: tuple[TaskName, ...] = ("accuracy",)
    timeout: float = DEFAULT_TIMEOUT  # seconds for one case on one node

    seed: int = 0  # added to each case's own
    input_folder: str | None = None  # saved inputs, in place of generated ones
    strided_share: float = 0  # of the cases, whose inputs are not contiguous
    max_case_bytes: int | None = None  # of inputs; by default, from the machine's memory
    max_worker_bytes: int | None = None

    standard: str | dict[str, Any] | None = None  # replaces every case's `acc`
    standard_options: dict[str, Any] = {}  # override those of the case
    standard_map: dict[str, str] = {}  # a name in a case, and the standard to use for it
    benchmark_backend: BackendName = "cpu"  # for the high-precision run
    benchmark_outputs: str | None = None  # a folder that replaces that run

    repeats: int = DEFAULT_REPEATS  # for determinism
    warm_up_calls: int = 300
    timed_calls: int = 20

    save: tuple[SavedItem, ...] = ()
    save_folder: str | None = None

    @property
    def is_timed(self) -> bool:
        """Then only one step may run on a machine at a time."""
        return "performance" in self.tasks

    @property
    def loads_code(self) -> bool:
        """Whether it runs any of the user's own."""
        return bool(self.plugins) or any(node.traits.loads_library for node in self.nodes)

    def node(self, name: str) -> Node:
        return next(node for node in self.nodes if node.name == name)
