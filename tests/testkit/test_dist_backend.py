import json
from pathlib import Path

import pytest
import torch
from executing import attr, case, numbered, tensor

from plait.errors import PlaitError
from plait.testkit.job import Job, Node
from plait.testkit.worker.backends import open_backend

EXAMPLE = Path(__file__).parents[2] / "examples/testkit/collectives.json"
NODES = ("dut=dist:plait,ranks=3", "ref=dist:gloo,ranks=3")

PLUGIN = """
import os, time, torch
import torch.distributed as dist
from atk.tasks.api_execute import register
from atk.tasks.api_execute.base_api import BaseApi

torch.ones(1 << 20).exp()  # starts OpenMP's threads before the ranks are forked

@register("own")
class Own(BaseApi):
    def __call__(self, input_data, with_output=False):
        info = self.task_result.dist_task_info
        assert (info.rank, info.world_size) == (dist.get_rank(), dist.get_world_size())
        assert info.dist_backend == dist.get_backend()
        fault = self.api_name if (self.name, info.rank) == ("dut", 1) else None
        if fault == "crash":
            os.abort()
        if fault == "raise":
            raise ValueError("planted")
        if fault == "hang":
            time.sleep(600)
        if self.api_name == "threads":
            torch.set_num_threads(2)
            return torch.ones(1 << 20).exp()[:4]
        x = input_data.args[0] + info.rank
        dist.all_reduce(x)
        return x + (fault == "wrong") + (time.monotonic_ns() if fault == "unsteady" else 0)
"""


def own(name, **more):
    return case(name, tensor(dtype="int64"), dist_api_type="own", **more)


def test_plait_agrees_with_gloo(kit):
    cases = json.loads(EXAMPLE.read_text())
    zeros = tensor([2], "int32", values=[0, 0])
    cases += [
        case("torch.distributed.all_reduce", zeros, id=100),
        case("torch.distributed.all_to_all_single", zeros, id=101),
    ]
    result = kit(cases, "--save", "output", nodes=NODES)
    assert result.statuses == ["pass"] * len(cases)

    def saved(case_id, rank):
        [file] = Path("plait_output").glob(f"**/dut/*/{case_id}/rank_{rank}/output_0.pt")
        return torch.load(file, weights_only=True).tolist()

    assert saved(100, 2) == [0 + 1 + 2] * 2
    assert saved(101, 1) == [[1, 1], [4, 4], [7, 7]]


def test_a_bad_rank_costs_one_case(kit):
    cases = numbered(
        *map(own, ("crash", "threads", "raise", "wrong", "hang", "fine")),
        own("raise", expected_error_msg="planted"),
        case("torch.distributed.init_process_group", attr("gloo")),
    )
    nodes = ("dut=dist:gloo", "ref=dist:plait")
    result = kit(cases, "--timeout", 8, nodes=nodes, plugin=PLUGIN)
    assert result.statuses == ["crash", "pass", "error", "fail", "timeout", "pass", "pass", "error"]
    assert "rank 1 was killed by SIGABRT" in result.cases[0]["message"]
    assert "rank 1: ValueError: planted" in result.cases[2]["message"]
    assert "rank_1/output_0" in result.cases[3]["message"]
    assert "is no collective" in result.cases[7]["message"]


def test_ranks_repeat_and_measure_in_step(kit):
    options = ("--task", "determinism,performance,memory", "--warm-up", 3, "--repeats", 4)
    result = kit(numbered(own("fine"), own("unsteady")), *options, nodes=NODES, plugin=PLUGIN)
    fine, unsteady = (result.cases[number]["runs"][0] for number in (0, 1))
    assert fine["unrepeatable"] == ""
    assert unsteady["unrepeatable"].startswith("rank 1: repeat 2 of 4 differs")
    assert fine["timing"]["wall"] > 0 and fine["peak_bytes"] >= 3 * 4 * 8


def test_an_unknown_group_is_refused_at_the_start():
    node = Node(name="dut", backend="dist", group="glue", devices=(0, 1))
    with pytest.raises(PlaitError, match=r"no process-group backend 'glue'; known: .*gloo"):
        open_backend(Job(case_file="cases.json", nodes=(node,)), node, 0)
