"""The loader on one rank: its batches, its epochs, its memory and its threads."""

import gc
import io
import json
import signal
import subprocess
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest
from loader_data import BUG, GOOD, draw, listed, loader_threads, numbered, sample

from plait import graph as G
from plait.errors import ArgumentError
from plait.graph.loader import Loader


def labels_of(batches):
    return [labels.tolist() for _, labels in batches]


def draws_of(batches):
    return dict(pair for batch in listed(batches) for pair in batch)


@pytest.mark.parametrize(
    ("count", "drop_last", "expected"),
    [
        (5, False, [[0, 1], [2, 3], [4]]),
        (5, True, [[0, 1], [2, 3]]),
        (1, False, [[0]]),
        (1, True, []),
    ],
)
def test_batches_follow_the_data(count, drop_last, expected):
    loader = Loader(numbered(count), sample, batch_size=2, drop_last=drop_last)
    assert labels_of(loader) == expected
    assert len(loader) == len(expected)


def test_photographs_get_a_programs_pixels_from_paths_and_bytes(tmp_path):
    image_module = pytest.importorskip("PIL.Image")
    pytest.importorskip("simplejpeg")

    def prepared(file):
        image = G.center_crop(G.resize(G.decode(file, max_size=64), 20), 16)
        return G.normalize(G.to_tensor(image), 0.5, 0.25)

    files = []
    for number in range(4):
        noise = np.random.default_rng(number).integers(0, 256, (30 + number, 40, 3), np.uint8)
        image_module.fromarray(noise).save(file := io.BytesIO(), "JPEG")
        files.append(file.getvalue())
        (tmp_path / f"{number}.jpg").write_bytes(files[-1])
    g = G.Graph()
    g.output("x", prepared(g.input("file", (G.Dim(1 << 20),), "uint8")))
    program = g.compile()
    given = [tmp_path / "0.jpg", str(tmp_path / "1.jpg"), files[2], bytearray(files[3])]
    [images] = Loader([(each, 0) for each in given], lambda f, _: prepared(f), 4, threads=2)
    np.testing.assert_array_equal(images, [program(file=file)["x"] for file in files])


def test_the_data_is_indexed_by_one_thread_at_a_time():
    class Archive:
        def __len__(self):
            return 20

        def __getitem__(self, index):
            self.offset = index
            time.sleep(0.001)
            return GOOD, self.offset

    assert labels_of(Loader(Archive(), sample, 20, threads=4)) == [list(range(20))]


def test_draws_depend_on_seed_epoch_and_sample_alone():
    loader = Loader(numbered(50), sample, 7, seed=3)
    first, second = draws_of(loader), draws_of(loader)
    other = Loader(numbered(50), sample, 4, seed=3, threads=3, shuffle=True)
    assert [draws_of(other), draws_of(other)] == [first, second]
    reseeded = draws_of(Loader(numbered(50), sample, 7, seed=4))
    assert len({*first.values(), *second.values(), *reseeded.values()}) == 150


def test_each_pass_is_the_next_epoch_unless_one_is_set():
    loader = Loader(numbered(30), sample, 4, shuffle=True)
    epochs = [listed(loader) for _ in range(3)]
    orders = {tuple(label for batch in epoch for label, _ in batch) for epoch in epochs}
    assert [sorted(order) for order in orders] == [list(range(30))] * 3
    loader.set_epoch(0)
    assert listed([next(iter(loader))]) == epochs[0][:1]
    assert (loader.epoch, listed(loader), loader.epoch) == (0, epochs[1], 2)


@pytest.mark.parametrize("taken", [0, 2, 5])
def test_a_state_resumes_with_other_threads(taken):
    options = {"shuffle": True, "seed": 5, "on_error": "skip"}
    loader = Loader(numbered(19, {3, 7}), sample, 4, **options)
    list(loader)
    batches = iter(loader)
    for _ in range(taken):
        next(batches)
    state = json.loads(json.dumps(loader.state_dict()))
    resumed = Loader(numbered(19, {3, 7}), sample, 4, threads=3, **options)
    resumed.load_state_dict(state)
    resumed.set_epoch(1)
    assert [listed(resumed), listed(resumed)] == [listed(batches), listed(loader)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version is 2; allowed: 1"),
        ({"format": None}, "what Loader.state_dict returned"),
        ({"seed": 1}, "saved with seed=1, but this loader has seed=0"),
        ({"samples": 9}, "samples=9"),
        ({"position": 5}, "position is 5; allowed: 0 to 4"),
    ],
)
def test_a_foreign_state_is_refused(change, message):
    loader = Loader(numbered(4), sample)
    with pytest.raises(G.GraphError, match=message):
        loader.load_state_dict(loader.state_dict() | change)


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [
        ([1, np.int32(2), np.array(3)], "int64"),
        ([1, 2.5], "float64"),
        (list(np.eye(3, dtype="float32")), "float32"),
        ([[1, 2], (3, 4)], "int64"),
    ],
)
def test_labels_keep_their_numbers(labels, dtype):
    [batch] = Loader([(GOOD, label) for label in labels], lambda _, label: label, 4)
    np.testing.assert_array_equal(batch, np.array(labels, dtype), strict=True)


def test_a_batch_has_the_form_that_the_function_returns():
    def named(file, label):
        return {"twice": (twice := label * 2), "again": twice, "more": twice + 1}

    [batch] = Loader(numbered(2), named, 2)
    assert {k: v.tolist() for k, v in batch.items()} == {
        "twice": [0, 2],
        "again": [0, 2],
        "more": [1, 3],
    }


def test_views_and_tensors_of_batches_stay_valid():
    torch = pytest.importorskip("torch")
    views, tensors = [], []
    for _, labels in Loader(numbered(120), sample, 2, threads=2):
        if len(views) > len(tensors):
            tensors.append(torch.from_numpy(labels))
            assert tensors[-1].data_ptr() == labels.ctypes.data
        else:
            views.append(labels[1:].reshape(()))
    assert np.array(views).tolist() == list(range(1, 120, 4))
    assert torch.stack(tensors)[:, 0].tolist() == list(range(2, 120, 4))


def test_memory_stays_within_the_plan():
    wide = np.zeros(1 << 15)
    data = numbered(400, range(0, 400, 9))
    tracemalloc.start()
    try:
        loader = Loader(data, lambda f, _: draw(f) + wide, 4, threads=2, on_error="skip")
        count = sum(len(batch) for batch in loader)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 355
    assert peak < loader.planned_bytes + 2 * wide.nbytes
    with pytest.raises(G.GraphError, match=r"needs \d+ bytes, but max_bytes is 1048576"):
        Loader(data, lambda f, _: draw(f) + wide, 4, max_bytes="1MiB")


def test_the_threads_run_ahead_together_and_no_further_than_prefetch():
    seen, both = [], threading.Barrier(2, timeout=10)

    @G.operator
    def note(label):
        both.wait()
        seen.append(int(label))
        return label

    batches = iter(Loader(numbered(100), lambda _, label: note(label), 4, threads=2, prefetch=3))
    next(batches)
    deadline = time.monotonic() + 10
    while len(seen) < 16 and time.monotonic() < deadline:
        time.sleep(0.01)
    time.sleep(0.05)
    assert sorted(seen) == list(range(16))


def test_bad_files_are_named_or_skipped(tmp_path):
    (tmp_path / "large").write_bytes(bytes(9))
    data = [*numbered(4, {1}), (tmp_path / "absent", 4), (tmp_path / "large", 5), (GOOD, 6)]
    loader = Loader(data, sample, 2, on_error="skip", max_file_bytes=8)
    assert labels_of(loader) == [[0], [2, 3], [6]]
    paths = [(1, None), (4, str(tmp_path / "absent")), (5, str(tmp_path / "large"))]
    assert [each[:2] for each in loader.skipped] == paths
    assert "it is corrupt" in loader.skipped[0].reason
    batches = iter(Loader(data[2:], sample, 2))
    assert labels_of([next(batches)]) == [[2, 3]]
    with pytest.raises(G.InputError, match=r"absent \(sample 2\): it cannot be read"):
        next(batches)
    assert not loader_threads()


@pytest.mark.parametrize(
    ("item", "error", "message"),
    [
        ((BUG, 1), ZeroDivisionError, "in sample 1"),
        ((GOOD, "cat"), ArgumentError, "sample 1: its label is 'cat'"),
        ((GOOD, np.float32(0.5)), ArgumentError, "does not fit the first's int64"),
        ((None, 1), ArgumentError, "its file is None"),
        ("ab", ArgumentError, "a pair of a file and a label"),
    ],
)
def test_a_fault_of_the_program_is_never_skipped(item, error, message):
    with pytest.raises(error, match=message):
        list(Loader([(GOOD, 0), item], sample, on_error="skip"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sample": lambda f, _: f + 1}, r"test_loader.py:\d+\), is uint8\[0\.\..*need one shape"),
        ({"sample": lambda _, label: G.all_reduce(label)}, "cannot have a collective"),
        ({"sample": lambda f, _: None}, "returned None"),
        ({"sample": lambda f, label: (label, 3)}, "output 1 is 3"),
        ({"data": iter(numbered(2))}, "allowed: an ImageFolder, or a sequence"),
        ({"data": []}, "data is empty"),
        ({"data": [(GOOD, "cat")]}, "sample 0: its label is 'cat'"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"threads": 0}, "threads is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"on_error": "ignore"}, "allowed: raise, skip"),
        ({"comm": 2}, "allowed: a Communicator"),
    ],
)
def test_wrong_arguments_are_refused(changes, message):
    with pytest.raises(G.GraphError, match=message):
        Loader(**{"data": numbered(2), "sample": sample} | changes)


def test_threads_stop_however_a_pass_is_left():
    loader = Loader(numbered(100), sample, threads=2)
    for _ in loader:
        assert len(loader_threads()) == 2
        break
    assert not loader_threads()
    older, cycle = iter(loader), [iter(loader)]
    assert len(loader_threads()) == 2
    with pytest.raises(G.GraphError, match="pass over epoch 1 has ended"):
        next(older)
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert not loader_threads()
    with loader:
        held = iter(loader)
        next(held)
    assert not loader_threads()
    with pytest.raises(G.GraphError, match="closed"):
        iter(loader)


def test_ctrl_c_ends_the_wait_for_a_batch():
    @G.operator
    def slow(label):
        time.sleep(0.05)
        if label == 0:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return label

    batches = iter(Loader(numbered(1000), lambda _, label: slow(label), 1000))
    with pytest.raises(KeyboardInterrupt):
        next(batches)
    assert not loader_threads()


def test_a_process_exits_in_the_middle_of_a_pass():
    program = (
        "from plait.graph.loader import Loader\n"
        "batches = iter(Loader([(b'', 1)] * 10**6, lambda f, x: x + 1, 1000, threads=3))\n"
        "print(next(batches).sum())"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"2000\n", b"")
