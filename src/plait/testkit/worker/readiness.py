"""Mistakes of a job that would spoil every case. They are looked for on the machine concerned."""

import os
from pathlib import Path

from msgspec.structs import replace

from plait.errors import ArgumentError
from plait.testkit import pipeline
from plait.testkit.job import Job
from plait.testkit.pipeline import WorkerId
from plait.testkit.saved.folders import find_inputs, find_outputs
from plait.testkit.saved.timings import find_timings
from plait.testkit.standards import accuracy


def require_ready(job: Job, worker_id: WorkerId) -> None:
    """For a worker that makes data or compares, once plugins have registered their standards."""
    if any(node.runs and node.host == worker_id.host for node in job.nodes):
        if job.input_folder is not None:
            find_inputs(job, job.input_folder)
        if job.save:
            _require_room(Path(job.save_folder or "."))
    if worker_id == pipeline.main_worker_id(job):
        if "accuracy" in job.tasks:
            _require_standards(job)
            _require_outputs(job)
        for node in job.nodes:
            if job.is_timed and node.saved_timings is not None:
                find_timings(job, node)


def _require_room(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise ArgumentError(f"nothing can be saved in {folder}: {nearest} is no writable folder")


def _require_standards(job: Job) -> None:
    if job.standard is not None:
        accuracy.require_known(job, None)
    # Options are left out: they may be meant for the standards of other cases.
    unmapped = replace(job, standard=None, standard_options={}, standard_map={})
    for name in job.standard_map.values():
        accuracy.require_known(unmapped, name)


def _require_outputs(job: Job) -> None:
    for node in job.nodes:
        if node.saved_outputs is not None and (node.compares or node is job.nodes[0]):
            find_outputs(job, node.saved_outputs, node.name)
    if job.benchmark_outputs is not None:
        find_outputs(job, job.benchmark_outputs, None)
