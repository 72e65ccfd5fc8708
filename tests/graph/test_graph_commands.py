"""`plait graph plan`, and how a graph is found in its file."""

import json
import os
import shutil
import sys
from itertools import combinations

import pytest
from in_process import exit_status

from plait.graph import World
from plait.graph.loading import GraphFile

CHAIN = """
from plait import graph as G

class Grow(G.Operator):
    name = "grow"
    def infer(self, operands, world):
        return G.Spec((G.Dim(max=2 * operands[0].max_elements),), "uint8")
    def workspace_bytes(self, operands, world):
        return 10 if operands[0].max_elements == 100 else 0
    def run(self, context, operand): ...

class Read(Grow):
    name, lane = "read", "decode"

def chain(ranks, rank, name="out"):
    print("building")
    graph = G.Graph()
    value = G.apply(Read(), graph.input("x", (G.Dim(max=100 * ranks + rank),), "uint8"))
    graph.output(name, G.apply(Grow(), G.apply(Grow(), value)))
    return graph
"""


@pytest.fixture
def plan(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])

    def plan(source, *arguments, graph="g.py"):
        (tmp_path / "g.py").write_bytes(source.encode())
        return exit_status("graph", "plan", graph, *arguments), *capsys.readouterr()

    return plan


def test_an_error_in_a_module_beside_the_graph_is_placed_in_both_files(plan, tmp_path):
    (tmp_path / "beside_the_graph.py").write_text("\n\n1 / 0")
    status, _, err = plan("\nimport beside_the_graph")
    assert status == 2 and err.startswith("plait: g.py, line 2: ZeroDivisionError")
    assert err.endswith("beside_the_graph.py, line 3)\n")


def test_a_message_cannot_steer_the_terminal(plan):
    assert plan("raise ValueError('\\x1b[2J')")[2] == "plait: g.py, line 1: ValueError: \\x1b[2J\n"


def test_json_has_the_sizes_and_a_placement_without_overlap(plan):
    status, out, err = plan(CHAIN, "--json")
    data = json.loads(out)
    assert (status, err, data["version"]) == (0, "building\n", 1)
    fields = ("kind", "bytes", "reserved_bytes", "lower", "upper", "lane")
    assert [tuple(map(each.get, fields)) for each in data["buffers"]] == [
        ("tensor", 200, 256, 0, 2, "decode"),
        ("workspace", 10, 128, 0, 1, "decode"),
        ("tensor", 400, 512, 1, 3, "pixel"),
        ("tensor", 800, 896, 2, 3, "pixel"),
    ]
    sizes = data["arena_bytes"], data["lower_bound"], data["bytes_without_reuse"]
    assert sizes == (1408, 1408, 1792)
    for low, high in combinations(sorted(data["buffers"], key=lambda each: each["offset"]), 2):
        if low["lower"] < high["upper"] and high["lower"] < low["upper"]:
            assert low["offset"] + low["reserved_bytes"] <= high["offset"]


def test_the_table_is_what_a_program_prints_and_the_picture_is_to_scale(plan):
    status, out, _ = plan(CHAIN)
    program = GraphFile.named("g.py").load(World()).compile()
    assert status == 0 and out.startswith(f"{program.plan}\n")
    [row] = [line.split() for line in out.splitlines() if "-> out" in line]
    offset = str(program.plan.steps[2].output.offset)
    assert row[4:] == ["g.py:19", "uint8[0..800]", "800", "896", offset, "2-2", "pixel"]
    assert "Without reuse: 1792 bytes; the arena is 78.6% of that" in out
    picture = [line.partition("|")[2] for line in out.splitlines() if "|" in line]
    first, *_, last = zip(*picture, strict=True)
    assert set(last) == {"P"} and set(first) == {"D", "d", "."}


def test_a_function_gets_the_rank_by_name(plan):
    data = json.loads(plan(CHAIN, "--json", "-n", "3", "--rank", "2")[1])
    assert data["inputs"][0]["max_shape"] == [302]


@pytest.mark.parametrize(
    ("source", "graph"),
    [
        (CHAIN + "g = chain(1, 0)", "g.py"),
        (CHAIN + "a, b = chain(2, 0), chain(1, 0)", "g.py:b"),
        (CHAIN + "def build(): return chain(1, 0)", "g.py"),
        (CHAIN + "def main(): 1 / 0\nif __name__ == '__main__': main()", "g.py"),
        ("\ufeff" + CHAIN.replace("\n", "\r\n"), "g.py"),
    ],
    ids=["a graph", "named", "build", "a script", "from Windows"],
)
def test_the_graph_is_found(plan, source, graph):
    assert json.loads(plan(source, "--json", graph=graph)[1])["arena_bytes"] == 1408


@pytest.mark.parametrize(
    ("source", "graph", "message"),
    [
        ("\n\nx = (", "g.py", "g.py, line 3: SyntaxError"),
        ("def f():\n    return 1 / 0", "g.py", "g.py, line 2: ZeroDivisionError"),
        ("import sys\nsys.exit(0)", "g.py", "g.py, line 2: SystemExit"),
        ("open('absent')", "g.py", "g.py, line 1: FileNotFoundError"),
        (CHAIN + "G.Graph().output('y', 3)", "g.py", "g.py, line 21: output y is 3"),
        (CHAIN.replace("2 * op", "2 * no"), "g.py", "g.py, line 7: NameError"),
        (CHAIN.replace("max=100 * ranks + rank", ""), "g.py", "(g.py:18): dim 0 is unbounded"),
        (CHAIN + "a, b = chain(2, 0), chain(1, 0)", "g.py", "defines a, b; say which"),
        (CHAIN, "g.py:other", "defines nothing named other"),
        ("def f(size): ...", "g.py", "only rank and ranks"),
        ("def f(): ...", "g.py", "f returned None"),
        ("", "g.py", "defines no Graph"),
        ("", "absent.py:f", "where the file exists"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_fault_in_the_file_is_one_message(plan, source, graph, message):
    status, out, err = plan(source, graph=graph)
    [line] = err.replace("building\n", "").splitlines()
    assert (status, out) == (2, "") and message in line


def test_options_are_checked(plan):
    assert plan(CHAIN, "--max-bytes", "1408")[0] == 0
    status, _, err = plan(CHAIN, "--max-bytes", "1K")
    assert status == 1 and "needs 1408 bytes" in err
    assert "--rank is 1" in plan(CHAIN, "--rank", "1")[2]
    assert "would replace an input" in plan(CHAIN, "-o", "g.py")[2]


def test_the_page_draws_to_scale_and_keeps_names_as_text(plan, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    name, complaints = "</script><b>", []
    data = json.loads(plan(CHAIN.replace('"out"', repr(name)), "--json", "-o", "arena.html")[1])
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        tab = browser.new_page()
        for event in ("console", "pageerror"):
            tab.on(event, lambda complaint: complaints.append(complaint))
        tab.goto((tmp_path / "arena.html").as_uri())
        result = tab.locator(".buffer", has_text=name)
        box, arena = result.bounding_box(), tab.locator("#arena").bounding_box()
        result.hover()
        details = tab.locator("#details dd").all_inner_texts()
    assert complaints == [] and f"grow -> {name}" in details and "896" in details
    above = 1408 - 896 - data["buffers"][-1]["offset"]
    assert box["height"] == pytest.approx(arena["height"] * 896 / 1408, abs=1)
    assert box["y"] - arena["y"] == pytest.approx(arena["height"] * above / 1408, abs=1)
    assert box["x"] - arena["x"] == pytest.approx(arena["width"] * 2 / 3, abs=1)
