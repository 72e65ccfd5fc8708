"""Files of version 1 open whole, and the JSON that Plait only writes keeps all its fields."""

import json
import shutil
from pathlib import Path

import pytest
from in_process import exit_status

import plait
from plait._runtime.planning.tuning_table import load_table, store_choices
from plait.algorithms.topology import Topology
from plait.plan import to_json, to_text

V1 = Path(__file__).parent / "fixtures/v1"
# Of the plans that the first release read from these files.
DIGESTS = {
    "plan.txt": "86f5831edf1ba6512d504fbe5055baea",
    "plan.json": "86f5831edf1ba6512d504fbe5055baea",
    "plan_with_counts.json": "e9d0c47f4d74c445b2698965bafca991",
    "plan_with_counts.txt": "e9d0c47f4d74c445b2698965bafca991",
    "halo.batch": "68ab4b06cc83dcd9d394d42b3c26179e",
    "ccu_all_reduce.json": "eaaf9d60e02e33b0d795d92a91e5a684",
}


def stored(name):
    return json.loads((V1 / name).read_text())


def fields(data, path=""):
    """The path and the type of every value in a JSON document."""
    if isinstance(data, dict):
        return {each for key in data for each in fields(data[key], f"{path}.{key}")}
    if isinstance(data, list):
        return {(path, list)} | {each for item in data for each in fields(item, f"{path}[]")}
    return {(path, type(data))}


@pytest.mark.parametrize("name", DIGESTS)
def test_a_schedule_gives_the_same_plan(name):
    assert plait.load_plan(V1 / name).digest == DIGESTS[name]


@pytest.mark.parametrize("name", ["plan", "plan_with_counts"])
def test_a_plan_keeps_its_name_and_origins(name):
    plan = plait.load_plan(V1 / f"{name}.json")
    assert json.loads(to_json(plan)).items() >= stored(f"{name}.json").items()
    assert to_text(plan) == (V1 / f"{name}.txt").read_text()
    assert plait.load_plan(V1 / f"{name}.txt").name == plan.name


def test_schedules_get_the_same_verdicts(monkeypatch, capsys):
    monkeypatch.chdir(V1)
    assert exit_status("check", "--json", *DIGESTS) == 0
    old, new = Path("verdicts.jsonl").read_text(), capsys.readouterr().out
    for before, now in zip(old.splitlines(), new.splitlines(), strict=True):
        assert json.loads(now).items() >= json.loads(before).items()


def test_a_tuning_table_is_read_and_survives_an_update(tmp_path):
    table = Path(shutil.copy(V1 / "tuning.json", tmp_path))
    tuned = Topology((0, 0), (0, 0), crowding=1.0, cache_bytes=1 << 20, threads=1)
    choices = {"all_reduce": [(0, "rhd")], "broadcast": [(0, "star"), (2896, "chunked_star")]}
    assert load_table(table).choices_for(tuned) == choices
    store_choices(table, Topology.one_host(3), {"all_reduce": [(0, "ring")]})
    assert load_table(table).choices_for(tuned) == choices


def test_the_bench_report_has_all_its_fields(tmp_path):
    options = ["--sizes", "8", "--iters", "2", "-N", "1", "--json", tmp_path / "bench.json"]
    assert not exit_status("bench", "all_reduce", *options)
    assert fields(json.loads((tmp_path / "bench.json").read_text())) >= fields(stored("bench.json"))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("graph_plan.json", ["plan", V1 / "graph.py", "-n", "2"]),
        ("graph_bench.json", ["bench", "--rounds", "2"]),
    ],
)
def test_a_graph_command_prints_all_its_fields(name, arguments, capsys):
    pytest.importorskip("simplejpeg")
    assert not exit_status("graph", *arguments, "--json")
    assert fields(json.loads(capsys.readouterr().out)) >= fields(stored(name))


def test_the_manifest_of_a_graph_run_has_all_its_fields(tmp_path):
    pytest.importorskip("simplejpeg")
    images, out = tmp_path / "images", tmp_path / "out"
    images.mkdir()
    pytest.importorskip("PIL.Image").new("RGB", (8, 8)).save(images / "a.jpg")
    (images / "b.jpg").write_bytes(b"corrupt")
    options = ["-n", "2", "-o", out, "--on-error", "skip"]
    assert exit_status("graph", "run", V1 / "graph.py", images, *options) == 1
    manifest = json.loads((out / "manifest.json").read_text())
    assert fields(manifest) >= fields(stored("graph_manifest.json"))
