"""A sample is left out whole, so that images and labels stay in step."""

import numpy as np
import pytest

import plait
from plait import graph as G

BAD, LATE, FILTERED = 100, 101, 102


@G.operator(lane="decode")
def decode(x):
    if x == BAD:
        raise G.InputError("the data is corrupt")
    return x


@G.operator
def centre(x, total):
    """A sample's step that needs the batch."""
    if x == LATE:
        raise G.InputError("it is an outlier")
    return x


@G.operator(infer=G.Spec((), "int64", optional=True))
def keep(x):
    return None if x == FILTERED else x


@G.operator
def paired(images, labels):
    assert images.tolist() == labels.tolist()
    return images


def labelled(labels_first, join=lambda batch: batch):
    g = G.Graph()
    files, labels = (g.inputs(name, 5, (), "int64") for name in ("file", "label"))
    y = join(G.stack(labels)) if labels_first else None
    decoded = [keep(decode(file)) for file in files]
    total = G.add_all(decoded)
    x = join(G.stack([centre(image, total) for image in decoded]))
    g.output("x", paired(x, y or join(G.stack(labels))))
    g.output("total", total)
    g.output("backwards", G.stack(labels[::-1]))
    g.output("first", labels[0] + 0)
    return g


def batches(seed):
    """Files and labels with faults in either, and the positions of the sound samples."""
    random = np.random.default_rng(seed)
    for _ in range(60):
        labels = random.permutation(50)[: random.integers(6)].tolist()
        files, kept = list(labels), []
        for at, fault in enumerate(random.integers(12, size=len(labels))):
            if fault < 4:
                files[at] = (BAD, LATE, FILTERED, None)[fault]
            elif fault < 6:
                labels[at] = (None, [1, 2])[fault - 4]
            else:
                kept.append(at)
        yield files, labels, kept


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("labels_first", [False, True])
def test_every_output_holds_just_the_sound_samples(labels_first, threads):
    program = labelled(labels_first).compile(on_error="skip", threads=threads)
    for files, labels, kept in batches(0):
        results, expected = program(file=files, label=labels), [labels[at] for at in kept]
        assert results["x"].tolist() == results["backwards"].tolist()[::-1] == expected
        assert results["total"] == sum(expected)
        assert results["first"] == (labels[0] if 0 in kept else None)
        assert results.kept == {"file": kept, "label": kept}
        named = [each.inputs[0] for each in results.skipped]
        assert len(named) == len(set(named))
        assert {f"file[{at}]" for at, file in enumerate(files) if file in (BAD, FILTERED)} <= {
            *named
        }


def on_ranks(comm):
    for labels_first, threads in ((False, 1), (True, 1), (True, 3)):
        graph = labelled(labels_first, G.all_gather)
        program = graph.compile(comm, on_error="skip", threads=threads)
        for by_rank in zip(batches(0), batches(1), strict=True):
            files, labels, _ = by_rank[comm.rank]
            expected = [labels[at] for _, labels, kept in by_rank for at in kept]
            assert program(file=files, label=labels)["x"].tolist() == expected

    g = G.Graph()
    g.output("y", G.all_gather(g.input("label", (), "int64")))
    g.output("x", G.all_gather(G.stack([decode(g.input("file", (), "int64"))])))
    results = g.compile(comm, on_error="skip")(file=[BAD, 1][comm.rank], label=comm.rank)
    assert results["x"].tolist() == results["y"].tolist() == [1]

    g = G.Graph()
    g.output("y", G.all_gather(G.stack(g.inputs("label", 2, (), "int64"))))
    g.output("x", G.all_gather(G.stack(g.inputs("image", 2, (G.Dim(2),), "int64"))))
    program, labels = g.compile(comm, on_error="skip"), [2 * comm.rank, 2 * comm.rank + 1]
    results = program(image=[[[0], [1, 1]], [[2], [3]]][comm.rank], label=labels)
    assert results["x"].ravel().tolist() == results["y"].tolist() == [2, 3]
    assert len(results.skipped) == (comm.rank == 0)
    with pytest.raises(plait.ArgumentError, match="image has 1 item, but label has 2"):
        program(image=[[0], [1]][comm.rank :], label=labels)


@pytest.mark.usefixtures("forked_ranks")
def test_ranks_stay_in_step():
    plait.spawn(on_ranks, 2)


def test_none_leaves_a_sample_out_under_either_policy():
    results = labelled(True).compile()(file=[1, None, 3, FILTERED], label=[1, 2, 3, 4])
    assert results["x"].tolist() == [1, 3]
    assert [each.inputs for each in results.skipped] == [("file[3]",)]


def test_stacks_of_single_inputs_pair_up_by_row():
    g = G.Graph()
    g.output("y", G.stack([g.input(name, (), "int64") for name in "pq"]))
    scale = g.input("scale", (), "int64")
    g.output("x", G.stack([decode(g.input(name, (), "int64")) * scale for name in "ab"]) * scale)
    results = g.compile(on_error="skip")(a=BAD, b=2, p=1, q=2, scale=1)
    assert results["x"].tolist() == results["y"].tolist() == [2]


def test_a_sample_whose_gap_is_filled_stays():
    fill = G.operator(lambda x: np.int64(0) if x is None else x, takes_missing=True)
    g = G.Graph()
    g.output("x", G.stack([fill(decode(x)) for x in g.inputs("file", 2, (), "int64")]))
    g.output("y", G.stack(g.inputs("label", 2, (), "int64")))
    results = g.compile(on_error="skip")(file=[BAD, 2], label=[1, 2])
    assert (results["x"].tolist(), results["y"].tolist()) == ([0, 2], [1, 2])


def test_rows_that_mix_samples_stay_in_step():
    g = G.Graph()
    files, labels = (g.inputs(name, 4, (), "int64") for name in ("file", "label"))
    g.output("y", G.stack(labels))
    g.output("x", G.stack([decode(files[at]) + 0 * decode(files[at - 1]) for at in range(4)]))
    results = g.compile(on_error="skip")(file=[0, BAD, 2, 3], label=[0, 1, 2, 3])
    assert results["x"].tolist() == results["y"].tolist() == [0, 3]


@pytest.mark.parametrize("policy", ["raise", "skip"])
def test_only_lists_of_the_same_samples_must_be_equally_long(policy):
    g = G.Graph()
    counts = {"file": 4, "label": 4, "shift": 3, "gallery": 2, "roots": 1}
    lists = {name: g.inputs(name, count, (), "int64") for name, count in counts.items()}
    g.output("x", G.stack([a + b for a, b in zip(lists["file"], lists["shift"], strict=False)]))
    g.output("y", G.stack(lists["label"]))
    g.output("gallery", G.stack(lists["gallery"]))
    g.output("roots", G.broadcast(lists["roots"][0], 0))
    program = g.compile(on_error=policy)
    given = {"file": [1, None], "label": [1, 2], "shift": [0, 0], "gallery": [5, 6], "roots": []}
    assert program(**given)["gallery"].tolist() == [5, 6]
    assert program(**given | {"gallery": []})["y"].tolist() == [1]
    for name in ("file", "label", "shift"):
        with pytest.raises(plait.ArgumentError, match="lists of equal length"):
            program(**given | {name: [1]})
