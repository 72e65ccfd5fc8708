"""`plait graph run` on real ranks. Pillow says what each file holds."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from in_process import exit_status

from plait.graph.folder.files import distribute, walk

Image = pytest.importorskip("PIL.Image")
pytest.importorskip("simplejpeg")
pytestmark = pytest.mark.usefixtures("forked_ranks")

GRAPHS = """
import os, time
from plait import graph as G

BYTES = (G.Dim(max=4096),), "uint8"

def crop(jpeg):
    return G.center_crop(G.decode(jpeg, max_size=(16, 16)), 8)

def gathered(rank):
    g = G.Graph()
    images = [crop(jpeg) for jpeg in g.inputs("jpeg", 2, *BYTES)]
    g.output("all", G.cast(G.all_gather(G.stack(images)), "int32"))
    g.output("../backwards", G.stack(images[::-1]))
    g.output("total", G.all_reduce(G.sum(G.cast(G.stack(images), "int32"), 0)))
    return g

def single():
    g = G.Graph()
    image = crop(g.input("jpeg", *BYTES))
    g.output("image", image)
    g.output("all", G.all_gather(G.stack([image])))
    return g

def alone(operator=None):
    g = G.Graph()
    image = crop(g.input("jpeg", *BYTES))
    g.output("image", G.apply(operator, image) if operator else image)
    return g

def uneven(rank):
    g = G.Graph()
    g.output("own", G.stack([crop(jpeg) for jpeg in g.inputs("jpeg", 1 + 2 * rank, *BYTES)]))
    return g

class Calling(G.Operator):
    name = "calling"
    def __init__(self, function): self.function = function
    def infer(self, operands, world): return operands[0]
    def run(self, context, image): self.function()

def wait():
    open(f"{os.getpid()}.pid", "w").close()
    time.sleep(100)

def waiting(): return alone(Calling(wait))
def faulty(): return alone(Calling(lambda: 1 / 0))
def dying(): return alone(Calling(lambda: os._exit(3)))

def two_inputs():
    g = alone()
    g.input("scale", (), "float32")
    return g

def floats():
    g = G.Graph()
    g.output("x", G.cast(g.input("x", (3,), "float32"), "int32"))
    return g
"""
NAMES = ["a.JPG", "b/a.jpeg", "b/c/d.JpEg", "c é.jpg", "d.jpg", "e.jpg", "f.jpg"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("g.py").write_text(GRAPHS)
    Path("in").mkdir()

    def run(graph, *arguments, ranks=2):
        command = ["graph", "run", f"g.py:{graph}", "in", "-n", str(ranks), "-o", "out", *arguments]
        return exit_status(*command), *capsys.readouterr()

    return run


def make(names):
    for seed, name in enumerate(names):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
        Image.fromarray(noise).save(Path("in", name), "JPEG")


def pixels(names):
    return np.array([np.asarray(Image.open(Path("in", name))) for name in names]).reshape(
        -1, 8, 8, 3
    )


def saved(output):
    """The entries of the manifest, each checked against the files that it names."""
    manifest = json.loads(Path("out/manifest.json").read_text())
    entries = [each for batch in manifest["batches"] for each in batch["arrays"]]
    assert manifest["version"] == 1
    on_disk = {str(path.relative_to("out")) for path in Path("out").rglob("*")}
    assert on_disk == {"manifest.json", "arrays", *(each["path"] for each in entries)}
    for each in entries:
        expected = pixels(each["files"])
        assert each["by_row"] == (each["output"] not in ("total", "image"))
        expected = expected if each["by_row"] else expected.sum(0)
        np.testing.assert_array_equal(np.load(Path("out", each["path"])), expected)
    return [each for each in entries if each["output"] == output]


def files_of(output, rank=None):
    return [
        name for each in saved(output) if rank in (None, each["rank"]) for name in each["files"]
    ]


@pytest.mark.parametrize(("count", "ranks"), [(7, 2), (2, 3)])
def test_every_file_makes_one_row_in_order(run, count, ranks):
    make(NAMES[:count])
    Path("in/notes.txt").touch()
    Path("in/._a.jpg").touch()
    status, out, err = run("gathered", ranks=ranks)
    assert status == 0 and f"{count}/{count}" in err
    assert f"{count} images in" in out and "per second; 1 other file ignored" in out
    assert files_of("all", rank=ranks - 1) == files_of("total") == NAMES[:count]
    assert sorted(files_of("../backwards")) == NAMES[:count]


def test_images_are_taken_whatever_their_format_and_name(run):
    formats = {"a.PNG": "PNG", "b.jpg": "WEBP", "c": "JPEG", "d.dat": "BMP", "e.tif": "TIFF"}
    make(formats)
    for name, kind in formats.items():
        Image.open(Path("in", name)).copy().save(Path("in", name), kind)
    Path("in/cut.png").write_bytes(Path("in/a.PNG").read_bytes()[:60])
    Path("in/labels.csv").write_text("BMW,1\nP1 car,2\n" * 9)
    Path("in/model.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(99))
    os.mkfifo("in/pipe")
    status, out, err = run("gathered", "--on-error", "skip")
    assert status == 1 and "1 skipped; 3 other files ignored" in out and "cut.png" in err
    assert files_of("total") == list(formats)


@pytest.mark.parametrize(("graph", "output"), [("single", "all"), ("uneven", "own")])
def test_other_ways_to_batch_lose_no_file(run, graph, output):
    make(NAMES)
    assert run(graph)[0] == 0
    assert files_of(output) == NAMES


@pytest.mark.parametrize(("graph", "output"), [("gathered", "total"), ("alone", "image")])
def test_skipped_files_are_named_and_leave_no_row(run, graph, output):
    make(NAMES)
    Path("in/a.JPG").write_text("not a picture")
    os.truncate("in/d.jpg", 1 << 40)  # Sparse. Reading it would never end.
    Image.new("RGB", (17, 8)).save("in/f.jpg")
    os.mkfifo("in/g.jpg")
    Path("in/h.jpg").symlink_to("absent")
    status, out, err = run(graph, "--on-error", "Skip")
    assert status == 1 and "4 images in" in out and "5 skipped" in out
    assert files_of(output) == [*NAMES[1:4], "e.jpg"]
    batches = json.loads(Path("out/manifest.json").read_text())["batches"]
    reasons = {each["file"]: each["reason"] for batch in batches for each in batch["skipped"]}
    assert list(reasons) == ["a.JPG", "d.jpg", "f.jpg", "g.jpg", "h.jpg"]
    assert all(f"skipped in/{name}: {reason}\n" in err for name, reason in reasons.items())
    assert "at most 4096" in reasons["d.jpg"] and "17" in reasons["f.jpg"]


@pytest.mark.parametrize(("graph", "size"), [("gathered", 100), ("single", 1 << 40)])
def test_a_bad_file_stops_all_ranks_by_name_and_nothing_is_saved(run, graph, size):
    make(NAMES)
    os.truncate("in/c é.jpg", size)
    status, out, err = run(graph)
    assert (status, out) == (2, "") and err.splitlines()[-1].startswith("plait: in/c é.jpg: ")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["two_inputs"], 2, "are: jpeg, scale; allowed: one"),
        (["floats"], 2, "float32[3]; allowed: a file's bytes"),
        (["faulty", "--on-error", "skip"], 2, "in/a.JPG: g.py, line 47: ZeroDivisionError"),
        (["dying"], 1, "rank 0 exited with status 3"),
        (["gathered", "--max-bytes", "128"], 1, "max_bytes is 128"),
    ],
)
def test_a_graph_that_cannot_run_says_why(run, arguments, status, message):
    make(NAMES[:1])
    found, _, err = run(*arguments, ranks=1)
    assert found == status and message in err and not Path("out").exists()


def test_an_empty_folder_and_earlier_results_are_refused(run):
    assert run("alone") == (2, "", "plait: there is no image file in or below in\n")
    make(NAMES[:1])
    Path("out").mkdir()
    Path("out/manifest.json").write_text("earlier")
    assert "already holds manifest.json" in run("alone")[2]
    assert Path("out/manifest.json").read_text() == "earlier"


def test_ctrl_c_leaves_no_process_and_no_file(run, tmp_path):
    make(NAMES)
    Path("scratch").mkdir()
    command = [sys.executable, "-m", "plait", "graph", "run", "g.py:waiting", "in", "-n2", "-oout"]
    environment = os.environ | {"TMPDIR": str(tmp_path / "scratch")}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        while len(ranks := list(tmp_path.glob("*.pid"))) < 2 and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        err = process.communicate()[1]
    assert process.returncode == 130 and err.endswith("plait: stopped by SIGINT\n")
    assert "Traceback" not in err and not Path("out").exists()
    assert not any(Path("scratch").iterdir())
    assert not any(Path("/proc", rank.stem).exists() for rank in ranks)


def test_links_are_followed_but_not_in_circles(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/x.jpg").touch()
    (tmp_path / "a/up").symlink_to(tmp_path)
    (tmp_path / "b").symlink_to("a")
    (tmp_path / "c").symlink_to("c")
    assert list(walk(tmp_path)) == ["a/x.jpg", "b/x.jpg", "c"]


def test_a_short_batch_is_spread_evenly():
    assert distribute("abcde", [4, 4]) == ["abc", "de"]
    assert distribute("abcde", [1, 4, 4]) == ["a", "bc", "de"]
    assert distribute("a", [1, 1]) == ["a", ""]
