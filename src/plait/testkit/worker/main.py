"""The main loop of a worker process."""

import faulthandler
import os
import resource
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

import msgspec

from plait.testkit.pipeline import Assignment, StepRequest
from plait.testkit.store import InlineStore, OutboxStore, Store
from plait.testkit.worker.steps import StepRunner


def main(descriptor: int, output: int) -> NoReturn:
    """Serves the supervisor at the other end of `descriptor`, and prints into `output`."""
    os.set_inheritable(descriptor, False)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output, stream.fileno())
    faulthandler.enable(all_threads=False)
    connection = Connection(descriptor)
    assignment = msgspec.json.decode(connection.recv_bytes(), type=Assignment)
    _bound_memory(assignment.job.max_worker_bytes)
    store = _store(assignment)
    runner = StepRunner(assignment.job, assignment.worker_id, store)
    requests = msgspec.json.Decoder(StepRequest)
    while True:
        request, made = requests.decode(connection.recv_bytes()), dict[str, bytes]()
        if isinstance(store, InlineStore):
            store.received = {
                item: data for r in request.earlier for item, data in r.inline_items.items()
            }
            store.made = made
        step_result = runner.perform(request)
        step_result.inline_items = made
        connection.send_bytes(msgspec.json.encode(step_result))


def _bound_memory(limit: int | None) -> None:
    # When the machine runs out, the kernel is to kill this process and not the run.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    if limit is not None:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def _store(assignment: Assignment) -> Store:
    folder = Path(assignment.folder)
    if assignment.outbox is None:
        return InlineStore(folder)
    return OutboxStore(folder, Path(assignment.outbox))
