"""ATK's nodes, from `node` commands, a nodes.yaml or an alias."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from plait.errors import ArgumentError
from plait.testkit.atk_cli.options import TESTED_NODE
from plait.testkit.atk_cli.parsing import ALIASES, Command, warn
from plait.testkit.job import BACKENDS, Node
from plait.testkit.options import parse_devices
from plait.testkit.yaml_file import YamlFile

LOAD_TASK = "accuracy_load"
REFUSED_BACKENDS = ("triton", "kernel", "fusion")
THIS_MACHINE = ("localhost", "127.0.0.1", "0.0.0.0", "::1")
DEFAULT_GROUPS = {"cpu": "gloo", "compile": "gloo", "gpu": "nccl"}


def node_commands(commands: list[Command]) -> list[Command]:
    *chained, task = commands
    if (file := task.text("nodes")) is not None:
        if chained or task.name in ALIASES:
            raise ArgumentError(f"the nodes are given twice: by -n {file}, and on the command line")
        return _read(Path(file))
    if task.name in ALIASES:
        tested = {o.name: task.values[o.name] for o in TESTED_NODE if o.name in task.values}
        return [
            Command("node", task.place, {"backend": [ALIASES[task.name]], **tested}),
            Command("node", task.place, {"backend": ["cpu"]}),
        ]
    if not chained:
        raise ArgumentError("there is no node; put `node -b BACKEND` before task, or add -n FILE")
    return chained


def make_nodes(commands: list[Command], has_broker: bool) -> tuple[Node, ...]:
    numbers: Counter[str] = Counter()
    nodes = []
    for command in commands:
        backend = command.required("backend").strip().lower()
        if backend in REFUSED_BACKENDS:
            raise ArgumentError(
                f"{command.place}: the backend {backend} is not supported; "
                "call the kernel from an executor plugin on a gpu or npu node"
            )
        command.choice("backend", [*BACKENDS, "pyaclnn"])
        nodes.append(_node(command, backend, numbers[backend], has_broker))
        numbers[backend] += not command.text("name")
    return tuple(nodes)


def is_loaded(command: Command) -> bool:
    return LOAD_TASK in map(str.lower, command.items("task"))


def _node(command: Command, backend: str, number: int, has_broker: bool) -> Node:
    name = command.text("name") or str(number)
    if not re.fullmatch(r"[\w.+-]{1,64}", name) or name == "benchmark":
        raise command.wrong("name", "a plain word other than benchmark, as it names a folder")
    fields: dict[str, Any] = {"backend": "aclnn" if backend == "pyaclnn" else backend}
    for setting in ("library", "header"):
        fields[setting] = command.text(setting)
        if fields[setting] is not None and fields["backend"] != "aclnn":
            raise ArgumentError(f"{command.place}: --{setting} is for pyaclnn and aclnn nodes")
    try:
        devices = parse_devices(",".join(command.values.get("devices", ["0"])).strip("[]"))
    except ArgumentError as error:
        raise ArgumentError(f"{command.place}: {error}") from None
    if backend == "dist" or command.switch("is_dist"):
        fields["group"] = command.text("dist_backend") or DEFAULT_GROUPS.get(backend, "hccl")
    elif "dist_backend" in command.values:
        warn(f"{command.place}: --dist_backend is ignored without --is_dist true")
    return Node(
        name=f"{backend}_{name}",
        plugin_name=name,
        host=_host(command, has_broker),
        devices=devices,
        compares=command.switch("is_compare", True),
        is_baseline=command.switch("is_bm"),
        saved_outputs=command.required("output_path") if is_loaded(command) else None,
        saved_timings=command.text("bm_file"),
        **fields,
    )


def _host(command: Command, has_broker: bool) -> str | None:
    host = command.text("host")
    if host in THIS_MACHINE or is_loaded(command) or "bm_file" in command.values:
        return None
    if host is not None and not has_broker:
        raise ArgumentError(
            f"{command.place} is on {host}, and Plait does not talk to `atk server`: start "
            f"`plait worker --broker URL --host {host} --plugin PLUGIN` there, "
            "and add --broker URL to task"
        )
    return host


def _read(path: Path) -> list[Command]:
    match YamlFile(path).data:
        case {"nodes": [_, *_] as entries, **others}:
            for key in others:
                warn(f"{path}: {key} is ignored; only nodes is read")
            return [_entry(each, f"{path}, node {i}") for i, each in enumerate(entries, 1)]
    raise ArgumentError(f"{path} must hold `nodes:`, with a list of nodes under it")


def _entry(entry: object, place: str) -> Command:
    if not isinstance(entry, dict):
        raise ArgumentError(f"{place}: expected keys and values, such as `backend: cpu`")
    command = Command("node", place)
    for key, value in entry.items():
        option = command.option(f"--{str(key).lower()}")
        items = value if isinstance(value, list) else [value]
        is_list_allowed = option.name in ("devices", "task")
        if any(isinstance(x, list | dict) for x in items) or (items[1:] and not is_list_allowed):
            allowed = "a flat list" if is_list_allowed else "one value"
            raise ArgumentError(f"{place}: {key} must be {allowed}")
        if value not in (None, "", []):
            command.add(option, str(key), ",".join(map(str, items)))
    return command
