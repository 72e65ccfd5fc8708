"""A mistake that would spoil every case stops a worker's start, and so the run."""

from pathlib import Path

import pytest

from plait.testkit.job import Job
from plait.testkit.options import parse_node
from plait.testkit.pipeline import PipelineStep, StepRequest, WorkerId
from plait.testkit.worker.steps import StepRunner


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    Path("empty").mkdir()


def start(reference, host=None, **fields):
    job = Job(case_file="add.json", nodes=(parse_node("a=cpu"), parse_node(reference)), **fields)
    worker_id = WorkerId(host)
    return (
        StepRunner(job, worker_id, None).perform(StepRequest(PipelineStep("start", worker_id))).run
    )


@pytest.mark.parametrize(
    ("reference", "fields", "complaint"),
    [
        ("b=saved:gone", {}, "gone is no folder"),
        ("b=saved:empty", {}, "holds no saved outputs"),
        ("b=timings:gone", {"tasks": ("performance",)}, "gone is no file"),
        ("b=cpu", {"input_folder": "gone"}, "gone is no folder"),
        ("b=cpu", {"benchmark_outputs": "gone"}, "gone is no folder"),
        ("b=cpu", {"standard": "exakt"}, "the nearest is exact"),
        ("b=cpu", {"standard": "default", "standard_options": {"rtoll": 1}}, "the nearest is rtol"),
        ("b=cpu", {"standard_map": {"random_bm": "exakt"}}, "the nearest is exact"),
        ("b=cpu", {"save": ("output",), "save_folder": "file/below"}, "no writable folder"),
    ],
)
def test_refused(reference, fields, complaint):
    run = start(reference, **fields)
    assert run.outcome == "error" and complaint in run.message


@pytest.mark.parametrize(
    ("reference", "fields"),
    [
        ("b=cpu", {"save": ("output",), "save_folder": "new/below"}),
        ("b=cpu", {"standard_map": {"random_bm": "exact"}, "standard_options": {"rtol": 1}}),
        ("b=cpu", {"standard": "random_bm", "standard_map": {"random_bm": "exact"}}),
        ("b=saved:gone", {"tasks": ("determinism",)}),
        ("b=cpu,host=far", {"host": "far", "benchmark_outputs": "on_the_main_machine"}),
    ],
)
def test_accepted(reference, fields):
    assert start(reference, **fields).outcome == "ok"
