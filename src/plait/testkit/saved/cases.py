"""Saves a case's inputs and outputs as ATK does, and loads those that either tool saved."""

import json
import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import torch

from plait._util.files import replacing, write_atomically
from plait.errors import PlaitError
from plait.testkit import sources
from plait.testkit.cases.inputs import InputDataset
from plait.testkit.cases.model import CaseConfig, elements
from plait.testkit.job import Job, Node
from plait.testkit.results import Run, Timing
from plait.testkit.saved import folders
from plait.testkit.saved.tensors import load_raw_file, load_torch_file
from plait.testkit.saved.timings import find_timings
from plait.testkit.values import Outputs

ARGUMENTS, METHOD_ARGUMENTS, RECEIVER = folders.INPUT_FILES


class _Info(msgspec.Struct):
    dtype: str
    shape: list[int]
    name: str | None = None  # ATK's have none, and go by position


class _Changes(msgspec.Struct):
    version: Literal[1]
    changed_inputs: list[str]


def save_inputs(job: Job, case: CaseConfig, inputs: InputDataset) -> None:
    _save_inputs(folders.destination(job, "input"), case, inputs)


def save_final_inputs(job: Job, case: CaseConfig, run: Run, inputs: InputDataset) -> None:
    _save_inputs(folders.destination(job, "input_final", _label(job, run)), case, inputs)


def save_outputs(job: Job, case: CaseConfig, run: Run, outputs: Outputs) -> None:
    infos = [
        {"name": name, "dtype": str(x.dtype), "shape": x.shape, "stride": x.stride()}
        for name, x in outputs.items()
    ]
    with _new_case(folders.destination(job, "output", _label(job, run)), case) as folder:
        for name, tensor in outputs.items():
            _save(folder / f"{name}.pt", tensor)
        write_atomically(folder / folders.OUTPUT_INFO, json.dumps(infos).encode())
        if run.changed_inputs is not None:
            changes = msgspec.json.encode(_Changes(1, run.changed_inputs))
            write_atomically(folder / folders.CHANGED_INPUTS, changes)


def load_inputs(job: Job, case: CaseConfig) -> InputDataset:
    folder = folders.find_inputs(job, str(job.input_folder)) / str(case.id)
    inputs = InputDataset(require_grad=bool(case.backward))
    if case.inputs:
        inputs.args, inputs.kwargs = _load_arguments(folder / ARGUMENTS, case.inputs)
    if case.method_inputs:
        arguments = _load_arguments(folder / METHOD_ARGUMENTS, case.method_inputs)
        inputs.method_args, inputs.method_kwargs = arguments
    if case.tensor_input:
        receiver = load_torch_file(_existing(folder / RECEIVER))
        is_wrapped = isinstance(receiver, list) and len(receiver) == 1
        inputs.tensor_args = receiver[0] if is_wrapped else receiver
    return inputs


def load_outputs(job: Job, case: CaseConfig, node: Node) -> Outputs:
    if node.saved_outputs is None:
        raise PlaitError(f"node {node.name} has saved timings only, and no outputs")
    return _load_outputs(folders.find_outputs(job, node.saved_outputs, node.name) / str(case.id))


def load_changed_inputs(job: Job, case: CaseConfig, node: Node) -> list[str] | None:
    """None if the run that saved the outputs did not record them."""
    folder = folders.find_outputs(job, str(node.saved_outputs), node.name) / str(case.id)
    if not (path := folder / folders.CHANGED_INPUTS).exists():
        return None
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Changes).changed_inputs
    except msgspec.DecodeError as error:
        raise PlaitError(f"{path} is not a list of changed inputs: {error}") from None


def load_benchmark_outputs(job: Job, case: CaseConfig) -> Outputs:
    return _load_outputs(folders.find_outputs(job, str(job.benchmark_outputs), None) / str(case.id))


def load_timing(job: Job, case: CaseConfig, node: Node) -> Timing | None:
    """None only if the job has no use for it."""
    if not job.is_timed:
        return None
    if (timing := find_timings(job, node).get(case.id)) is None:
        raise PlaitError(f"{node.saved_timings} has no timing of case {case.id} for {node.name}")
    return timing


def _label(job: Job, run: Run) -> str:
    return folders.benchmark_label(job) if run.is_benchmark else run.node


@contextmanager
def _new_case(parent: Path, case: CaseConfig) -> Iterator[Path]:
    """A case's files appear together, and none of an earlier run stays among them."""
    temporary, target = parent / f".plait-{os.urandom(8).hex()}", parent / str(case.id)
    try:
        temporary.mkdir(parents=True)
        yield temporary
        if target.exists():
            shutil.rmtree(target)
        temporary.rename(target)
    except OSError as error:
        raise PlaitError(f"{target} cannot be saved: {error.strerror or error}") from None
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def _save(path: Path, value: object) -> None:
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as file:
        torch.save(_loadable(value), file)


def _loadable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value.copy())
    if isinstance(value, dict):
        return {key: _loadable(item) for key, item in value.items()}
    return type(value)(map(_loadable, value)) if type(value) in (list, tuple) else value


def _save_inputs(parent: Path, case: CaseConfig, inputs: InputDataset) -> None:
    with _new_case(parent, case) as folder:
        _save(folder / ARGUMENTS, _in_order(case.inputs, inputs.args, inputs.kwargs))
        if case.method_inputs:
            values = _in_order(case.method_inputs, inputs.method_args, inputs.method_kwargs)
            _save(folder / METHOD_ARGUMENTS, values)
        if case.tensor_input:
            _save(folder / RECEIVER, [inputs.tensor_args])


def _names(parameters: Any) -> list[str]:
    """Empty for a positional one."""
    return [elements(each)[0].name or "" for each in parameters or ()]


def _in_order(parameters: Any, args: list[Any], kwargs: dict[str, Any]) -> object:
    names, positional = _names(parameters), iter(args)
    if names.count("") != len(args) or set(names) - {""} != kwargs.keys():
        return {"args": args, "kwargs": kwargs}  # A plugin has added or removed some.
    return [kwargs[name] if name else next(positional) for name in names]


def _load_arguments(path: Path, parameters: Any) -> tuple[list[Any], dict[str, Any]]:
    names = _names(parameters)
    match load_torch_file(_existing(path)):
        case {"args": [*args], "kwargs": dict(kwargs)}:
            return args, kwargs
        case dict(kwargs) if kwargs.keys() == set(names):
            return [], {name: kwargs[name] for name in names}
        case torch.Tensor() as tensor if len(names) == 1:
            values = [tensor]
        case [*values] if len(values) == len(names):
            pass
        case other:
            held = f"{len(other)} values" if isinstance(other, list | tuple) else "something else"
            raise PlaitError(
                f"{path} should hold the case's {len(names)} inputs, as a list or by name, "
                f"but holds {held}"
            )
    pairs = list(zip(names, values, strict=True))
    return [x for name, x in pairs if not name], {name: x for name, x in pairs if name}


def _existing(path: Path) -> Path:
    sources.note([path], is_code=False)
    if not path.exists():
        raise PlaitError(f"{path} is missing from the saved data")
    return path


def _load_outputs(folder: Path) -> Outputs:
    infos = _load_infos(_existing(folder) / folders.OUTPUT_INFO)
    files = _output_files(folder)
    if not files and not (folder / folders.OUTPUT_INFO).exists():
        raise PlaitError(f"{folder} holds no saved output")
    described = {info.name or f"output_{i}": info for i, info in enumerate(infos)}
    is_short = len(files) < len(infos) and not any(info.name for info in infos)
    outputs: Outputs = {}
    for name, path in files.items():
        sources.note([path], is_code=False)
        if path.suffix == ".bin" and not zipfile.is_zipfile(path):
            if (info := described.get(name)) is None:
                raise PlaitError(f"{path} is raw data, and {folders.OUTPUT_INFO} lacks its shape")
            outputs[name] = load_raw_file(path, info.dtype, info.shape)
        elif isinstance(value := load_torch_file(path), torch.Tensor):
            outputs[name] = value.detach()
        else:
            raise PlaitError(f"{path} holds a {type(value).__name__}; expected a tensor")
    if is_short or any(info.name and info.name not in outputs for info in infos):
        missing = next(name for name in described if name not in outputs)
        raise PlaitError(f"{folder / missing}.pt is missing from the saved data")
    return outputs


def _output_files(folder: Path) -> dict[str, Path]:
    """By name, in the order of a run: rank by rank, outputs before gradients."""
    found = []
    for path in (*folder.glob("output_*"), *folder.glob("rank_*/output_*")):
        if match := folders.OUTPUT_FILE.fullmatch(path.name):
            rank = "" if path.parent == folder else path.parent.name
            found.append((len(rank), rank, bool(match[1]), int(match[2]), path))
    return {str(path.relative_to(folder).with_suffix("")): path for *_, path in sorted(found)}


def _load_infos(path: Path) -> list[_Info]:
    def flattened(item: object) -> list[object]:
        return [x for each in item for x in flattened(each)] if isinstance(item, list) else [item]

    if not path.exists():
        return []
    try:
        items = flattened(json.loads(path.read_bytes()))
        return msgspec.convert([item for item in items if item is not None], list[_Info])
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise PlaitError(f"{path} is not a list of dtypes and shapes: {error}") from None
