import shlex

import pytest

from plait.errors import ArgumentError
from plait.testkit.atk_cli.jobs import make_job, make_selection
from plait.testkit.atk_cli.nodes import node_commands
from plait.testkit.atk_cli.parsing import parse
from plait.testkit.job import Node

PAIR = "node -b npu node -b cpu task -c a.json"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(line):
    commands = parse(shlex.split(line))
    job = make_job(commands[-1], node_commands(commands))
    return job, make_selection(commands[-1], job)


def test_a_chain_of_nodes():
    job, _ = read(
        "node -b pyaclnn --devices 2,3 --name task node --backend=GPU -h far -p 9090 "
        "node -b cpu --is_dist true --devices 0,1 --is_bm node -b cpu --is_compare False "
        "task -c node --broker redis://broker"
    )
    assert job.case_file == "node"
    assert job.nodes == (
        Node(name="pyaclnn_task", plugin_name="task", backend="aclnn", devices=(2, 3)),
        Node(name="gpu_0", plugin_name="0", backend="gpu", host="far"),
        Node(
            name="cpu_0",
            plugin_name="0",
            backend="cpu",
            devices=(0, 1),
            group="gloo",
            is_baseline=True,
        ),
        Node(name="cpu_1", plugin_name="1", backend="cpu", compares=False),
    )


def test_the_options_of_a_task():
    job, selection = read(
        f"{PAIR} -tk accuracy_dc,performance_e2e -to 9 -bd gpu -sd output -sd input:bin -p x.py "
        "--slice_input non_contiguous --slice_input_ratio .5 --dc_loop_nums 7 "
        "--performance_data 0,4,1 -wl [1,[4,6]] -bl [5] -s 1 -e 8 -rn 2 -bf no_boundary"
    )
    assert (job.tasks, job.save) == (("determinism", "performance"), ("input", "output"))
    assert (job.timeout, job.benchmark_backend, job.plugins) == (9, "gpu", ("x.py",))
    assert (job.strided_share, job.repeats, job.warm_up_calls, job.timed_calls) == (0.5, 7, 0, 4)
    assert (selection.keep, selection.drop) == ([range(1, 2), range(4, 6)], [range(5, 6)])
    assert (selection.start, selection.end, selection.sample) == (1, 8, 2)
    assert selection.boundary is False


def test_a_nodes_file_means_the_same_as_a_chain(tmp_path):
    text = "nodes:\n- backend: npu\n  devices: [0, 1]\n  task: [run]\n- backend: cpu\n  name: 7\n"
    text += "  is_compare: false\n  host: 127.0.0.1\n  bm_file:\n"
    (tmp_path / "nodes.yaml").write_text(text, "utf-8-sig", newline="\r\n")
    chain = "node -b npu --devices 0,1 --task run node -b cpu --name 7 --is_compare false"
    assert read("task -n nodes.yaml -c a.json") == read(f"{chain} task -c a.json")


def test_a_nodes_file_loses_no_setting(tmp_path):
    text = "nodes:\n- backend: npu\n- backend: cpu\n"
    (tmp_path / "nodes.yaml").write_text(text, "utf-16")
    assert read("task -n nodes.yaml -c a.json") == read(PAIR)
    (tmp_path / "nodes.yaml").write_text(f"{text}  backend: gpu\n")  # a forgotten dash
    with pytest.raises(ArgumentError, match="line 4: the key 'backend' is given twice"):
        read("task -n nodes.yaml -c a.json")
    (tmp_path / "nodes.yaml").write_text(f"# é\n{text}", "latin-1")
    with pytest.raises(ArgumentError, match="not UTF-8"):
        read("task -n nodes.yaml -c a.json")


def test_aliases_find_a_lone_plugin(tmp_path):
    (tmp_path / "function_a.py").touch()
    assert read("pytorch a.json") == read(f"{PAIR} -p function_a.py")
    assert read("aclnn --devices 1 a.json -p x.py") == read(
        "node -b pyaclnn --devices 1 node -b cpu task -c a.json -p x.py"
    )


def test_harmless_options_are_named(capsys):
    assert read(f"{PAIR} -sp -mt 1 --gm_init_flag --save_data profile") == read(PAIR)
    warnings = capsys.readouterr().err
    for name in ("-sp", "-mt", "--gm_init_flag", "--save_data profile"):
        assert f"{name} is ignored" in warnings


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("server --devices 0", "`atk server` is not supported.*plait worker"),
        ("node -b cpu fuzz -f a.yaml", "`atk fuzz` is not supported"),
        ("node -b triton task -c a.json", "backend triton is not supported"),
        ("node -b tpu task -c a.json", "node 1: -b/--backend is 'tpu'"),
        ("node -b cpu", "must be followed by `task"),
        ("node -b cpu task -c a.json", "no reference"),
        ("node -b cpu --name ../x task -c a.json", "--name is '../x'"),
        ("node -b cpu node -b gpu -h far task -c a.json", "node 2 is on far.*--broker"),
        ("node -b cpu node -b cpu -tk accuracy_load -o gone task -c a.json", "gone is no folder"),
        ("node -b cpu node -b cpu task", "task needs -c/--case"),
        (f"{PAIR} --mssanitizer", "--mssanitizer is not supported"),
        (f"{PAIR} --save_date output", "--save_date is not supported; did you mean --save_data"),
        (f"{PAIR} -to -s 1", "-to needs a value"),
        (f"{PAIR} -to nan", "--timeout is 'nan'"),
        (f"{PAIR} -s -1", "--start is '-1'"),
        (f"{PAIR} -wl [[6,4]]", "half-open pairs"),
        (f"{PAIR} -tk speed", "--task is 'speed'"),
        (f"{PAIR} -n nodes.yaml", "given twice"),
    ],
)
def test_what_cannot_be_honoured_is_named(line, message):
    with pytest.raises(ArgumentError, match=message):
        read(line)
