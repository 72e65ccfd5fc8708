"""What a worker agrees to load, and which worker a node gets."""

import os
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from plait.errors import ArgumentError
from plait.testkit.engines.celery.heartbeats import WorkerInfo, this_machine
from plait.testkit.engines.celery.placement import Placement, UnservedError
from plait.testkit.engines.celery.trust import Grant, PathPolicy, granted_folder
from plait.testkit.job import Job
from plait.testkit.options import parse_node

RUN = "0123456789abcdef"


def job(*nodes, **fields):
    nodes = nodes or ("dut=cpu,host=box", "ref=cpu,host=box")
    return Job(case_file="cases.json", nodes=tuple(map(parse_node, nodes)), **fields)


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("work/local.py", "ops/add.py", "ops/libadd.so", "other/mul.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "ops/link.py").symlink_to(tmp_path / "other/mul.py")
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path.resolve()


def test_a_grant_covers_one_job_of_one_live_run(home):
    asked = job("dut=cpu", "ref=cpu", plugins=("local.py",))
    with closing(Grant(RUN, asked)) as grant:
        assert granted_folder(RUN, grant.address, job(plugins=("local.py",))) == home / "work"
        assert granted_folder(RUN, grant.address, replace(asked, plugins=("other.py",))) is None
        assert granted_folder("f" * 16, grant.address, asked) is None
        copy = home / "copy"
        copy.write_bytes(Path("/proc/{}/fd/{}".format(*grant.address)).read_bytes())
        with copy.open() as file:
            assert granted_folder(RUN, (os.getpid(), file.fileno()), asked) is None
    assert granted_folder(RUN, grant.address, asked) is None


def test_a_worker_that_names_nothing_loads_code_only_with_a_grant(home):
    policy = PathPolicy([], [])
    admitted, _ = policy.admit(job(plugins=("add.py",)), "box", home / "ops")
    assert admitted.plugins == (str(home / "ops/add.py"),)
    for asked in (job(plugins=("local.py",)), job("dut=aclnn:../ops/libadd.so,host=box")):
        with pytest.raises(ArgumentError, match="may not load"):
            policy.admit(asked, "box", None)


@pytest.mark.parametrize("is_granted", [False, True])
@pytest.mark.parametrize("path", ["../other/mul.py", "../ops/../other/mul.py", "../ops/link.py"])
def test_a_worker_that_names_paths_loads_no_others(home, path, is_granted):
    policy, granted = PathPolicy([], [home / "ops"]), Path.cwd() if is_granted else None
    assert policy.admit(job(plugins=("../ops/add.py",)), "box", granted)[0].plugins
    with pytest.raises(ArgumentError, match="may not load"):
        policy.admit(job(plugins=(path,)), "box", granted)


def test_a_workers_own_plugin_stands_in_for_one_of_its_name_or_for_none(home):
    policy = PathPolicy([home / "ops/add.py", home / "other/mul.py"], [])
    admitted, [remark] = policy.admit(job(plugins=("/laptop/add.py",)), "box", None)
    assert admitted.plugins == (str(home / "ops/add.py"),)
    assert remark == f"box loads its own {home}/ops/add.py for /laptop/add.py"
    assert len(policy.admit(job(), "box", None)[0].plugins) == 2


def test_without_a_grant_data_stays_in_the_workers_folders(home):
    saving = job(save=("output",), save_folder="out")
    assert PathPolicy([], []).admit(saving, "box", None)[0].save_folder == str(home / "work/out")
    outside = replace(saving, save_folder="../other")
    assert PathPolicy([], [home / "other"]).admit(outside, "box", None)
    escaping = replace(saving, nodes=(replace(saving.nodes[0], name="../.."),))
    for asked in (outside, escaping, job("dut=cpu,host=box", "ref=saved:../other")):
        with pytest.raises(ArgumentError):
            PathPolicy([], []).admit(asked, "box", None)


def test_the_library_of_another_machine_is_not_this_ones_concern(home):
    asked = job("dut=aclnn:/opt/libadd.so,host=npu", "ref=cpu,host=box")
    assert PathPolicy([], []).admit(asked, "box", None)[0].nodes[0].library == os.devnull


LOW, HIGH = WorkerInfo("1", "box", "m1", (0, 1)), WorkerInfo("2", "box", "m1", (2, 3))
NEAR = WorkerInfo("3", "near", this_machine(), (0,))


def chosen(placement, turn=0, live=(LOW, HIGH, NEAR), busy=()):
    layout = placement.choose(turn, live, Counter(busy))
    return [layout.workers[node.host] for node in layout.job.nodes]


def test_workers_of_one_host_share_out_its_devices():
    placement = Placement(job("dut=gpu,host=BOX,devices=1,2", "ref=cpu"))
    assert [chosen(placement, turn) for turn in (0, 1)] == [[LOW, LOW], [HIGH, HIGH]]
    with pytest.raises(UnservedError, match="--devices 1,2"):
        chosen(Placement(job("dut=dist:gloo,devices=1,2", "ref=cpu")))


def test_namesakes_count_as_two_machines():
    placement = Placement(job("dut=gpu,host=box,devices=0", "ref=gpu,host=box,devices=2"))
    assert placement.choose(0, [LOW, HIGH], Counter()).workers == {"box": LOW, "box#2": HIGH}


def test_a_worker_that_refused_a_node_is_passed_over_while_another_is_left():
    placement = Placement(job("dut=gpu", "ref=cpu"))
    placement.exclude(LOW, "dut", "no GPU")
    assert chosen(placement, busy=[NEAR]) == [NEAR, NEAR]
    placement.exclude(NEAR, None, "no plugin")
    with pytest.raises(ArgumentError, match="no GPU"):
        chosen(placement)


def test_a_run_with_saved_files_keeps_to_one_machine_and_prefers_its_own():
    saving = job("dut=cpu", "ref=cpu", save=("output",))
    assert chosen(Placement(saving), busy=[NEAR]) == [NEAR, NEAR]
    placement = Placement(saving)
    placement.settle(placement.choose(0, [LOW], Counter()))
    assert chosen(placement, busy=[LOW]) == [HIGH, HIGH]
