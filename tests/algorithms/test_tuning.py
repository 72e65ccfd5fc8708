"""The tuned table: its file, its place among the other choices, and `plait tune`."""

import json
import subprocess
import sys

import pytest

import plait
from plait._bench.tune import Measurement, best_choices
from plait._runtime.lineage import layout_for
from plait._runtime.planning.planner import Planner, Query
from plait._runtime.planning.tuning import read_table, table_path, tuned_choices
from plait._runtime.planning.tuning_table import store_choices
from plait._runtime.settings import read_settings
from plait.algorithms.topology import Topology

TOPOLOGY = Topology.one_host(3)
CHOICES = {"all_reduce": [(0, "tree"), (1000, "ring")], "all_to_all": [(0, "pairwise")]}


@pytest.fixture
def table(tmp_path, monkeypatch):
    path = tmp_path / "new folder" / "table.json"
    monkeypatch.setenv("PLAIT_TUNING", str(path))
    return path


def choice(collective, count, topology=TOPOLOGY, asked=None, root=None, **settings):
    settings = read_settings(**settings)
    planner = Planner(0, topology, settings, layout_for(0, topology, settings), read_table())
    query = Query(collective, root, asked, "reduce" in collective, block_bytes=4 * count)
    return planner.select(query).reason


def tune(*arguments):
    command = [sys.executable, "-m", "plait", "tune", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_who_decides(table):
    assert "modelled cost" in choice("all_reduce", 249)
    store_choices(table, TOPOLOGY, CHOICES)
    assert choice("all_reduce", 249) == "tree (from the tuned table)"
    assert choice("all_reduce", 250) == "ring (from the tuned table)"
    assert choice("all_to_all", 250) == "pairwise (from the tuned table)"
    assert choice("all_reduce", 250, algorithm="nb") == "nb (from PLAIT_ALGORITHM)"
    assert choice("all_reduce", 250, asked="rhd", algorithm="nb").startswith("rhd (")
    assert "tuned" not in choice("all_reduce", 250, TOPOLOGY._replace(crowding=1.5))
    assert "tuned" not in choice("all_gather", 250)
    strict = choice("all_reduce", 250, algorithm="nb", deterministic="strict")
    assert strict.startswith(("one_shot", "star"))
    assert strict.count("gives way to strict determinism") == 2
    assert choice("scatter", 250, root=0, algorithm="nb").startswith("star (")


def test_an_update_keeps_the_rest(table):
    other = Topology((0, 1), (0, 1))
    store_choices(table, TOPOLOGY, CHOICES)
    store_choices(table, other, {"barrier": [(0, "star")]})
    store_choices(table, TOPOLOGY, {"all_reduce": [(0, "nhr")]})
    assert tuned_choices(read_table(), TOPOLOGY, True) == CHOICES | {"all_reduce": [(0, "nhr")]}
    assert tuned_choices(read_table(), other, True) == {"barrier": [(0, "star")]}


def test_a_table_saved_by_a_windows_editor(table):
    store_choices(table, TOPOLOGY, CHOICES)
    table.write_text(table.read_text().replace("tree", "Binomial"), "utf-8-sig", newline="\r\n")
    assert tuned_choices(read_table(), TOPOLOGY, True) == CHOICES


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:50], "truncated"),
        (lambda data: b'{"version": 2, "other": 1}', "its version is 2"),
        (lambda data: data.replace(b"tree", b"bush"), "'bush'; allowed for all_reduce"),
        (lambda data: data.replace(b"1000", b"-1"), "from_bytes"),
        (lambda data: b"\xff" + data, "decode"),
    ],
)
def test_a_faulty_table_is_named_ignored_and_not_replaced(table, damage, cause):
    store_choices(table, TOPOLOGY, CHOICES)
    table.write_bytes(damaged := damage(table.read_bytes()))
    with pytest.warns(RuntimeWarning, match=f"table.json: .*{cause}"):
        assert "modelled cost" in choice("all_reduce", 249)
    with pytest.raises(plait.ArgumentError, match=f"table.json cannot be updated: .*{cause}"):
        store_choices(table, TOPOLOGY, CHOICES)
    assert table.read_bytes() == damaged


def test_the_default_place(monkeypatch, tmp_path):
    monkeypatch.delenv("PLAIT_TUNING")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert table_path() == str(tmp_path / "plait" / "tuning.json")
    assert read_table() == ""


def test_choices_change_between_sizes_and_not_for_noise():
    measured = [
        Measurement("all_reduce", 100, {"star": 1.0, "ring": 2.0}),
        Measurement("all_reduce", 400, {"star": 2.0, "ring": 1.99}),
        Measurement("all_reduce", 1600, {"star": 8.0, "ring": 3.0}),
        Measurement("all_to_all", 100, {"mesh": 1.0, "pairwise": 3.0}),
        Measurement("all_to_all", 400, {"mesh": 20.0, "pairwise": 10.0}),
    ]
    expected = {"all_reduce": [(0, "star"), (800, "ring")], "all_to_all": [(0, "mesh")]}
    assert best_choices(measured) == expected


@pytest.mark.parametrize("hosts", [[], ["--simulate-hosts", "2"]])
def test_a_later_job_follows_what_tune_stored(table, tmp_path, monkeypatch, hosts):
    done = tune("-n", "3", *hosts, "--sizes", "64,16K", "--rounds", "1")
    assert done.returncode == 0, done.stderr
    (entry,) = json.loads(table.read_text())["topologies"]
    assert entry["hosts"] == [0, 0, 1 if hosts else 0]
    assert len(entry["choices"]) == 9

    script = tmp_path / "job.py"
    script.write_text("import plait\nplait.init().all_reduce(1.0)")
    monkeypatch.setenv("PLAIT_LOG", "info")
    command = [sys.executable, "-m", "plait", "run", "-n", "3", *hosts, script]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    fastest = entry["choices"]["all_reduce"][0]["algorithm"]
    assert log.count(f"{fastest} (from the tuned table)") == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give -n"),
        (["-n", "2", "gather"], "allowed: all_reduce"),
        (["-n", "2", "--sizes", "big"], "--sizes is 'big'; allowed: a number of bytes"),
        (["-n", "2", "--simulate-hosts", "3"], "--simulate-hosts is 3"),
    ],
)
def test_wrong_usage(table, arguments, message):
    done = tune(*arguments)
    assert (done.returncode, table.exists()) == (2, False)
    assert message in done.stderr
