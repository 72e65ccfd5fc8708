import json

import msgspec
import pytest
import torch

from plait.errors import PlaitError
from plait.testkit.cases.model import parse_case
from plait.testkit.job import Job, Node
from plait.testkit.plugins.registries import ACCURACY_REGISTRY
from plait.testkit.results import CaseResult, Run, Timing
from plait.testkit.standards.plugin import AccuracyConfig, BaseAccuracyCompare
from plait.testkit.worker.judge import Evidence, judge, require_judgeable

ONE = torch.ones(3)
RAISED = {"outcome": "error", "message": "ValueError: bad size (3", "is_operator_error": True}


def ran(node, outputs=None, **fields):
    return Evidence(
        Run(node=node, **fields), lambda: {"output_0": ONE} if outputs is None else outputs
    )


def verdict(*evidence, case=None, silent=(), backend="cpu", **settings):
    names = [each.run.node for each in evidence if not each.run.is_benchmark]
    nodes = tuple(Node(name=name, backend=backend, compares=name not in silent) for name in names)
    job = Job(case_file="cases.json", nodes=nodes, **settings)
    parsed = parse_case(
        json.dumps({"id": 7, "name": "torch.abs", "inputs": []} | (case or {})), job
    )
    require_judgeable(job, parsed)
    result = judge(job, parsed, list(reversed(evidence)))
    return msgspec.json.decode(msgspec.json.encode(result), type=CaseResult)


def test_every_reference_must_agree():
    result = verdict(ran("dut"), ran("a"), ran("b", {"output_0": ONE * 2}))
    assert [each.passed for each in result.comparisons] == [True, False]
    assert (result.id, result.status) == (7, "fail")
    assert result.message.startswith("accuracy against b: output_0")


@pytest.mark.parametrize("outcome", ["error", "crash", "timeout"])
def test_a_broken_node_is_named_and_that_under_test_comes_first(outcome):
    broken = ran("ref", outcome=outcome, message="gone")
    for tested in (ran("dut"), ran("dut", outcome="skipped")):
        result = verdict(tested, broken)
        assert (result.status, result.message) == (outcome, "ref: gone")
    assert verdict(ran("dut", outcome="crash", message="SEGV"), broken).message == "dut: SEGV"
    benchmark = ran("ref", outcome=outcome, is_benchmark=True)
    runs = ran("dut"), ran("ref"), benchmark
    assert "benchmark run" in verdict(*runs, standard="double_benchmark").message
    assert verdict(*runs).status == "pass"  # The default standard can do without.


def test_a_node_without_a_verdict_decides_nothing_but_is_mentioned():
    others = ran("wrong", {"output_0": -ONE}), ran("dead", outcome="crash", message="SEGV")
    result = verdict(ran("dut"), ran("ref"), *others, silent=["wrong", "dead"])
    assert (result.status, result.message) == ("pass", "dead, which gets no verdict: SEGV")


def test_a_fault_fails_a_case_whose_outputs_are_right():
    result = verdict(ran("dut", faults=["wrote past output_0"]), ran("ref"))
    assert (result.status, result.message) == ("fail", "dut: wrote past output_0")


@pytest.mark.parametrize(
    ("expected", "tested", "status"),
    [
        ("size (3", RAISED, "pass"),
        (r"^bad \w+", RAISED, "pass"),
        ("", RAISED, "pass"),
        ("size (4", RAISED, "fail"),
        ("", {}, "fail"),
        ("", RAISED | {"faults": ["overrun"]}, "fail"),
        ("", RAISED | {"is_operator_error": False}, "error"),
        ("", {"outcome": "skipped"}, "error"),
        ("", {"outcome": "crash"}, "crash"),
    ],
)
def test_expected_errors(expected, tested, status):
    for reference in (ran("ref"), ran("ref", **RAISED)):
        result = verdict(ran("dut", **tested), reference, case={"expected_error_msg": expected})
        assert (result.status, result.matched_error) == (status, status == "pass")


def test_outputs_pair_by_rank_and_must_be_as_many():
    ranks = {"rank_0/output_0": ONE, "rank_1/output_0": ONE * 2}
    assert verdict(ran("dut", ranks), ran("ref", dict(reversed(ranks.items())))).status == "pass"
    assert "rank_1/output_0" in verdict(ran("dut", ranks), ran("ref")).message
    fewer = verdict(ran("dut", {"rank_0/output_0": ONE}), ran("ref", ranks))
    assert "outputs of rank_1 is 0" in fewer.message
    assert verdict(ran("dut", {}), ran("ref")).status == "fail"
    with pytest.raises(PlaitError, match="no outputs"):
        verdict(ran("dut", {}), ran("ref", {}))


def test_the_benchmark_is_the_truth():
    case = {"standard": {"acc": "cv_fused_double_benchmark"}}
    nodes = ran("dut", {"output_0": ONE + 0.1}), ran("ref", {"output_0": ONE - 0.1})
    assert verdict(*nodes, ran("ref", is_benchmark=True), case=case).status == "pass"
    nearer = ran("ref", {"output_0": ONE.double() - 0.09}, is_benchmark=True)
    assert verdict(*nodes, nearer, case=case).status == "fail"


@pytest.mark.parametrize(("found", "status"), [("", "pass"), ("call 3", "fail"), (None, "fail")])
def test_determinism(found, status):
    assert verdict(ran("dut", unrepeatable=found), tasks=("determinism",)).status == status


@pytest.mark.parametrize(
    ("timing", "settings", "problem"),
    [
        (Timing(wall=1.05), {}, ""),
        (Timing(wall=1.5), {}, "0.667, below 0.95"),
        (Timing(wall=1.5), {"case": {"standard": {"perf": {"key": [0.9, 0.6]}}}}, ""),
        (Timing(wall=1.5), {"standard_options": {"min_speed_ratio": "2**-1"}}, ""),
        (Timing(wall=1, device=2), {}, "device time"),
        (Timing(wall=0.1, is_stable=False), {}, "dut is unstable"),
        (Timing(wall=0.1), {"backend": "gpu"}, "dut has no device time"),
        (Timing(), {}, "dut has no timing"),
        (None, {}, "dut has no timing"),
    ],
)
def test_performance(timing, settings, problem):
    reference = ran("ref", timing=Timing(wall=1, device=1))
    result = verdict(ran("dut", timing=timing), reference, tasks=("performance",), **settings)
    assert result.status == ("fail" if problem else "pass")
    assert problem in result.message


@pytest.mark.parametrize(
    ("ours", "theirs", "status"),
    [(130, 100, "pass"), (131, 100, "fail"), (0, 0, "pass"), (1, 0, "fail"), (None, 9, "fail")],
)
def test_memory(ours, theirs, status):
    nodes = ran("dut", peak_bytes=ours), ran("ref", peak_bytes=theirs)
    assert verdict(*nodes, tasks=("memory",), case={"standard": {"mem": 1.3}}).status == status


def test_only_the_standards_of_the_tasks_are_required():
    case = {"standard": {"acc": "random_bm", "perf": "quick"}}
    assert verdict(ran("dut"), tasks=("run",), case=case).status == "pass"
    with pytest.raises(PlaitError, match="perf is 'quick'"):
        verdict(ran("dut"), tasks=("performance",), case=case)
    with pytest.raises(PlaitError, match="nearest is min_speed_ratio"):
        verdict(ran("dut"), tasks=("performance",), standard_options={"min_sped_ratio": "1"})


def test_a_plugin_standard_gets_its_options_and_gives_the_verdict(monkeypatch):
    monkeypatch.setattr(ACCURACY_REGISTRY, "_entries", {})

    @ACCURACY_REGISTRY.register("stand_quantize")
    class Near(BaseAccuracyCompare):
        def compute_accuracy_result(self, local_output, remote_output, data_file):
            distance = local_output.sub_(remote_output).abs().max()
            note = f"{data_file} of case {self.case_config.id}"
            is_near = distance <= self.options["most"]
            return AccuracyConfig(result=is_near, error_info=note, max_diff=distance)

    nodes = ran("dut", {"output_0": torch.tensor([1.0, 4, 1])}), ran("ref")
    case = {"standard": {"acc": {"stand_quantize": {"most": 2}}}}
    [check] = verdict(*nodes, case=case).comparisons[0].outputs
    assert (check.message, check.metrics) == ("output_0.pt of case 7", {"max_diff": 3})
    assert (check.worst.index, check.worst.actual) == ([1], "4.0")
    assert verdict(*nodes, case=case, standard_options={"most": "2**2"}).status == "pass"
