"""Turns the options of ATK's `task` into a job and a selection."""

import json
import secrets
from pathlib import Path

from msgspec.structs import replace

from plait.errors import ArgumentError
from plait.testkit import options, pipeline
from plait.testkit.atk_cli.nodes import LOAD_TASK, is_loaded, make_nodes
from plait.testkit.atk_cli.parsing import ALIASES, Command, warn
from plait.testkit.cases.selection import Selection, parse_ids
from plait.testkit.job import (
    DEFAULT_REPEATS,
    DEFAULT_TIMEOUT,
    LONGEST_TIMEOUT,
    SAVED_ITEMS,
    TASKS,
    Job,
    SavedItem,
    TaskName,
)
from plait.testkit.saved.folders import find_inputs, find_outputs
from plait.testkit.saved.timings import find_timings

TASK_NAMES: dict[str, TaskName] = {
    "accuracy": "accuracy",
    LOAD_TASK: "accuracy",
    "accuracy_dc": "determinism",
    "performance_device": "performance",
    "performance_e2e": "performance",
    "memory_device": "memory",
    "run": "run",
}
MAX_SEED = 2**32 - 1


def make_job(task: Command, nodes: list[Command]) -> Job:
    """The job, as yet with no folder to save in."""
    seed = task.integer("seed", 0, MAX_SEED)
    if seed is None:
        seed = secrets.randbelow(MAX_SEED) if task.switch("disable_id_seed") else 0
    backend = task.choice("bm_device", options.BENCHMARK_BACKENDS) or "cpu"
    job = Job(
        case_file=task.required("case"),
        nodes=make_nodes(nodes, has_broker="broker" in task.values),
        plugins=_plugins(task),
        tasks=_tasks(task, nodes),
        timeout=task.real("timeout", DEFAULT_TIMEOUT, 0.001, LONGEST_TIMEOUT),
        seed=seed,
        input_folder=task.text("input_data"),
        strided_share=_strided_share(task),
        standard_map=options.pairs("--map_standard", task.values.get("map_standard")),
        benchmark_backend=options.benchmark(backend)[0],
        benchmark_outputs=task.text("bm_output_path"),
        repeats=task.integer("dc_loop_nums", 2) or DEFAULT_REPEATS,
        save=_saved_items(task),
    )
    job = _with_call_counts(job, task)
    _require_sound(job)
    return job if "broker" in task.values else _with_saved_data_found(job)


def make_selection(task: Command, job: Job) -> Selection:
    kind = task.choice("boundary_filter", ("boundary", "no_boundary"))
    return Selection(
        keep=parse_ids("-wl", _id_ranges(task, "white_list")) if task.text("white_list") else None,
        drop=parse_ids("-bl", _id_ranges(task, "black_list")),
        sample=task.integer("random_num", 1),
        boundary=None if kind is None else kind == "boundary",
        seed=job.seed,
        start=task.integer("start", 0),
        end=task.integer("end", 0),
    )


def _tasks(task: Command, nodes: list[Command]) -> tuple[TaskName, ...]:
    """The tasks that `task` names, or else all that the nodes name."""
    asked = []
    for command in (task, *nodes):
        words = options.choices(
            f"{command.place}: --task", command.values.get("task", ()), list(TASK_NAMES)
        )
        asked.append({TASK_NAMES[word] for word in words})
    if is_loaded(task) and not any(map(is_loaded, nodes)):
        raise ArgumentError(f"give --task {LOAD_TASK} to the node whose outputs are saved")
    names = asked[0] or set().union(*asked) or {"accuracy"}
    return tuple(name for name in TASKS if name in names)


def _plugins(task: Command) -> tuple[str, ...]:
    if "plugin_path" in task.values or task.name not in ALIASES:
        return tuple(task.values.get("plugin_path", ()))
    beside = sorted(map(str, Path(task.required("case")).parent.glob("function_*.py")))
    if len(beside) > 1:
        raise ArgumentError(f"{' and '.join(beside[:2])} lie beside the cases; choose with -p")
    for plugin in beside:
        warn(f"loading {plugin}, which lies beside the cases")
    return tuple(beside)


def _strided_share(task: Command) -> float:
    share = task.real("slice_input_ratio", 1, 0, 1)
    if task.choice("slice_input", ("non_contiguous", "contiguous")) == "non_contiguous":
        return share
    if "slice_input_ratio" in task.values:
        warn("--slice_input_ratio is ignored without --slice_input non_contiguous")
    return 0


def _saved_items(task: Command) -> tuple[SavedItem, ...]:
    items = set()
    for text in task.items("save_data"):
        item, _, form = text.lower().partition(":")
        if item not in (*SAVED_ITEMS, "profile", "db") or form not in ("", "pt", "bin", "txt"):
            raise ArgumentError(f"--save_data is {text!r}; allowed: {', '.join(SAVED_ITEMS)}")
        if item not in SAVED_ITEMS:
            warn(f"--save_data {item} is ignored: timings and results are in the reports")
        elif form in ("bin", "txt"):
            warn(f"--save_data {text}: :{form} is ignored, and the files are those of torch.save")
        items.add(item)
    return tuple(item for item in SAVED_ITEMS if item in items)


def _with_call_counts(job: Job, task: Command) -> Job:
    if "performance_data" not in task.values:
        return job
    words = task.required("performance_data").replace(",", " ").split()
    counts = [int(word) for word in words if word.isdecimal() and len(word) < 10]
    if len(counts) != len(words) or len(counts) not in (2, 3) or not counts[1]:
        raise task.wrong("performance_data", "warm-up calls, then timed calls, as in 10,20")
    if len(counts) == 3:
        warn("the third number of --performance_data is ignored")
    return replace(job, warm_up_calls=counts[0], timed_calls=counts[1])


def _require_sound(job: Job) -> None:
    """ATK also measures a node that stands alone."""
    measured = [name for name in job.tasks if name in ("performance", "memory")]
    if measured and len(job.nodes) == 1 and job.nodes[0].runs:
        warn(f"there is no reference, so {' and '.join(measured)} will be measured but not judged")
        job = replace(job, tasks=tuple(name for name in job.tasks if name not in measured))
    try:
        pipeline.require_sound(job)
    except ArgumentError as error:
        raise ArgumentError(str(error).replace("ref=cpu", "`node -b cpu`")) from None


def _with_saved_data_found(job: Job) -> Job:
    """Before anything runs, and before this run's own folders can be taken for them."""
    nodes = list(job.nodes)
    for index, node in enumerate(nodes):
        if node.saved_timings is not None:
            find_timings(job, node)
        if node.saved_outputs is not None:
            folder = find_outputs(job, node.saved_outputs, node.name)
            if not Path(node.saved_outputs).resolve().is_relative_to(folder.parent):
                print(f"{node.name} is read from {folder}")
            nodes[index] = replace(node, saved_outputs=str(folder))
    if job.benchmark_outputs is not None:
        job = replace(job, benchmark_outputs=str(find_outputs(job, job.benchmark_outputs, None)))
    if job.input_folder is not None:
        job = replace(job, input_folder=str(find_inputs(job, job.input_folder)))
    return replace(job, nodes=tuple(nodes))


def _id_ranges(task: Command, name: str) -> list[str]:
    """In the form of `plait test --id`, whose ranges include their end."""
    text = (task.text(name) or "").strip()
    wrong = task.wrong(name, "ids and half-open pairs of them, as in [1,[4,6]]")
    try:
        items = json.loads(text if text.startswith("[") else f"[{text}]")
    except (ValueError, RecursionError):
        raise wrong from None
    ranges = []
    for item in items:
        match item:
            case int() if item >= 0 and not isinstance(item, bool):
                ranges.append(str(item))
            case [int(start), int(stop)] if 0 <= start < stop:
                ranges.append(f"{start:d}-{stop - 1}")
            case _:
                raise wrong
    return ranges
