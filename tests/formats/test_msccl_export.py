"""Plans saved as MSCCL XML, and run on arrays by an interpreter of the tests' own."""

import random
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import own_plans
import pytest
from xml_on_arrays import Run
from xml_schedules import ring_all_gather, ring_all_reduce

import plait
from plait import Builder, PlanError
from plait._formats import msccl_export
from plait.algorithms import ALGORITHMS
from plait.plan import Buffer, Collective, Draft, Slice, Task, TaskKind, to_text
from plait.plan.collective import GATHERING, ROOTED
from plait.schedules import saving
from plait.schedules.verdict import check_file

ABSENT = ("barrier", "scan", "exscan")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "plan.xml"


def expected(collective, inputs):
    """By rank, for those that have an output."""
    ranks, root, total = collective.ranks, collective.root, np.sum(inputs, axis=0)
    match collective.name:
        case "all_reduce":
            return dict.fromkeys(range(ranks), total)
        case "reduce":
            return {root: total}
        case "broadcast":
            return dict.fromkeys(range(ranks), inputs[root])
        case "all_gather":
            return dict.fromkeys(range(ranks), inputs.ravel())
        case "gather":
            return {root: inputs.ravel()}
        case "reduce_scatter":
            return dict(enumerate(np.split(total, ranks)))
        case "scatter":
            return dict(enumerate(np.split(inputs[root], ranks)))
    return dict(enumerate(inputs.reshape(ranks, ranks, -1).swapaxes(0, 1).reshape(ranks, -1)))


def traffic_and_depth(plan):
    """Unit by unit, with every stream going as far as it can in turn."""
    streams, counts = {}, plan.channels.initial.tolist()
    for task in plan:
        streams.setdefault(task.stream, []).append(task)
    matrix, hops = np.zeros((plan.ranks, plan.ranks), int), Counter()

    def cell(part, unit):
        alias = plan.collective.layout == "aliased" and plan.collective.alias(part.rank)
        if alias and part.buffer != Buffer.SCRATCH:
            return part.rank, part.start + unit + alias[part.buffer]
        return part.rank, part.buffer, part.start + unit

    depth = 0
    while any(streams.values()):
        for stream, tasks in streams.items():
            rank = plan.stream_ranks[stream]
            while tasks and (tasks[0].kind != TaskKind.WAIT or counts[tasks[0].channel]):
                task = tasks.pop(0)
                if task.kind >= TaskKind.SIGNAL:
                    counts[task.channel] += 1 if task.kind == TaskKind.SIGNAL else -1
                    continue
                for part in task.sources:
                    matrix[part.rank, rank] += part.length
                for part in task.destinations:
                    matrix[rank, part.rank] += part.length
                for unit in range(task.sources[0].length):
                    read = max(hops[cell(it, unit)] + (it.rank != rank) for it in task.sources)
                    for part in task.destinations:
                        hops[cell(part, unit)] = read + (part.rank != rank)
                        depth = max(depth, hops[cell(part, unit)])
    np.fill_diagonal(matrix, 0)
    return matrix, depth


def run_everywhere(plan, path):
    """In each layout that the plan allows. Returns the last run."""
    collective, algo = plan.collective, ElementTree.parse(path).getroot()
    layouts = {
        "inplace": collective.layout != "separate",
        "outofplace": collective.layout != "aliased",
    }
    assert {name: algo.get(name) == "1" for name in layouts} == layouts
    chunks = int(algo.get("nchunksperloop")) // (plan.ranks if collective.name in GATHERING else 1)
    inputs = np.random.default_rng(1).integers(1 << 30, size=(plan.ranks, 2 * chunks)).astype(float)
    for seed, name in enumerate(filter(layouts.get, layouts)):
        run = Run(path, inputs, name == "inplace", seed)
        for rank, wanted in expected(collective, inputs).items():
            np.testing.assert_array_equal(run.outputs[rank], wanted)
    return run


def assert_faithful(plan, path):
    assert plait.save_plan(plan, path) == []
    run = run_everywhere(plan, path)
    matrix, depth = traffic_and_depth(plan)
    units = max(plan.size(rank, buffer) for rank in range(plan.ranks) for buffer in (0, 1))
    np.testing.assert_array_equal(run.traffic * units, matrix * run.chunks)
    assert run.depth == depth
    return run.algo


def types_in(algo):
    return Counter(step.get("type") for step in algo.iter("step"))


@pytest.mark.parametrize(
    ("collective", "algorithm"),
    [(name, each) for name in ALGORITHMS if name not in ABSENT for each in ALGORITHMS[name]],
)
def test_a_built_in_algorithm_keeps_its_results_traffic_and_depth(path, collective, algorithm):
    for hosts in ([0], [0] * 4, [0] * 5 if algorithm == "direct" else [0, 0, 0, 1, 1]):
        root = len(hosts) // 2 if collective in ROOTED else None
        plan = plait.build_plan(collective, algorithm, len(hosts), root=root, hosts=hosts)
        assert_faithful(plan, path)
    assert plait.load_plan(path).collective.root == root


@pytest.mark.parametrize(
    "plan",
    [
        own_plans.pulling_all_gather(4),
        own_plans.hub_all_reduce(4, "separate"),
        own_plans.hub_all_reduce(4, "aliased"),
        own_plans.own_first_all_reduce(4),
        own_plans.two_rings(5),
    ],
)
def test_a_users_plan_keeps_them_too(path, plan):
    assert_faithful(plan, path)


@pytest.mark.parametrize("schedule", [ring_all_reduce, ring_all_gather])
def test_a_plan_from_xml_goes_back(path, schedule):
    path.write_text(schedule(4).text())
    assert_faithful(plait.load_plan(path), path)


def forest(collective, ranks, chunks, seed, layout="either"):
    """Random trees for random ranges, all ranks' own or a root's."""
    chance, root = random.Random(seed), seed % ranks if collective in ROOTED else None
    plan = Builder(collective, ranks, chunks=chunks, root=root, layout=layout)
    blocks = ranks if collective in ("all_gather", "reduce_scatter") else 1
    for block in range(blocks):
        cuts = sorted({0, chunks, *chance.choices(range(chunks), k=3)})
        for start, stop in pairwise(cuts):
            head = chance.randrange(ranks) if collective == "all_reduce" else root or block
            order = chance.sample(plan.ranks, ranks)
            order.sort(key=lambda rank: rank.rank != head)
            edges = [(chance.choice(order[:at]), order[at]) for at in range(1, ranks)]
            own, whole = slice(start, stop), slice(block * chunks + start, block * chunks + stop)
            top = order[0]
            if "reduce" in collective:
                parts = {rank: [rank.input[whole]] for rank in order}
                for parent, child in reversed(edges):
                    parts[parent].append(parent.receive(child.send(*parts[child], to=parent)))
                top.reduce(parts[top], top.output[own])
            elif collective == "all_gather":
                top.copy(top.input[own], top.output[whole])
            if collective in ("all_gather", "all_reduce", "broadcast"):
                for parent, child in edges:
                    held = parent.output if parent.output.length else parent.input
                    child.copy(
                        child.receive(parent.send(held[whole], to=child)), child.output[whole]
                    )
    return plan.build()


@pytest.mark.parametrize("layout", ["either", "separate", "aliased"])
@pytest.mark.parametrize(
    "collective", ["all_gather", "reduce_scatter", "all_reduce", "broadcast", "reduce"]
)
def test_a_forest_is_sent_without_staging(path, collective, layout):
    for seed, chunks in enumerate((1, 7, 200)):
        algo = assert_faithful(forest(collective, 6, chunks, seed, layout), path)
        copies = [step for step in algo.iter("step") if step.get("type") == "cpy"]
        assert all(step.get("dstbuf") == "o" for step in copies)
        if "reduce" not in collective:
            assert {gpu.get("s_chunks") for gpu in algo} == {"0"}


def test_a_ring_needs_only_sends_and_receives(path):
    algo = assert_faithful(plait.build_plan("all_reduce", "ring", 4), path)
    assert types_in(algo) == {"s": 24, "rrc": 12, "r": 12}


def test_a_message_from_several_origins_stays_whole(path):
    plan = Builder("all_gather", 8)
    for rank in plan.ranks:
        rank.copy(rank.input, rank.output[rank.rank])
    for size in (1, 2, 4):
        held = [slice(rank - rank % size, rank - rank % size + size) for rank in range(8)]
        sent = [
            it.send(it.output[held[it.rank]], to=plan.ranks[it.rank ^ size]) for it in plan.ranks
        ]
        for rank in plan.ranks:
            rank.copy(rank.receive(sent[rank.rank ^ size]), rank.output[held[rank.rank ^ size]])
    # Only a rank's own block lies apart, in the input, and so cuts a message at most twice.
    assert types_in(assert_faithful(plan.build(), path))["s"] == 8 * (1 + 2) + 4 * (2 + 3)


def test_sums_keep_their_order(path):
    plait.save_plan(own_plans.own_first_all_reduce(5), path)
    inputs = np.random.default_rng(0).normal(size=(5, 64))
    for rank, output in enumerate(Run(path, inputs, True).outputs):
        np.testing.assert_array_equal(output, sum(np.roll(inputs, -rank, axis=0)))


def swap(chunks, layout="either"):
    """An all_to_all of two ranks, whose ranges do not divide into fewer chunks."""
    plan = Builder("all_to_all", 2, chunks=chunks, layout=layout)
    blocks = [slice(0, chunks), slice(chunks, 2 * chunks)]
    sent = [rank.send(rank.input[blocks[1 - rank.rank]], to=rank.peers) for rank in plan.ranks]
    for rank in plan.ranks:
        own, other = blocks[rank.rank], blocks[1 - rank.rank]
        rank.copy(rank.receive(sent[1 - rank.rank]), rank.output[other])
        for part in (slice(0, 1), slice(1, None)):
            rank.copy(rank.input[own][part], rank.output[own][part])
    return plan.build()


@pytest.mark.parametrize("layout", ["either", "aliased"])
def test_an_exchange_in_place_hangs_at_no_size(path, layout):
    assert_faithful(swap(9, layout), path)
    (verdict,) = check_file(path)
    assert (verdict.ok, verdict.schedule.warnings) == (True, ())


def assert_rccl_loads(algo):
    assert max(len(tb) for tb in algo.iter("tb")) <= 64
    assert max(len(gpu) for gpu in algo) <= 64
    assert max(int(step.get("cnt")) for step in algo.iter("step")) <= 71
    for gpu in algo:
        for end in ("send", "recv"):
            used = Counter(tb.get("chan") for tb in gpu if tb.get(end) != "-1")
            assert max(used.values()) <= 32


def test_long_ranges_spread_over_channels(path):
    algo = assert_faithful(swap(5000, "separate"), path)
    assert algo.get("nchannels") == "2"
    assert_rccl_loads(algo)


def test_many_peers_share_blocks(path):
    plan = Builder("all_gather", 36, layout="separate")
    sent = {
        rank: rank.send(rank.input, to=rank.peers, keep=rank.output[rank.rank])
        for rank in plan.ranks
    }
    for rank in plan.ranks:
        for peer in rank.peers:
            rank.copy(rank.receive(sent[peer]), rank.output[peer.rank])
    assert_rccl_loads(assert_faithful(plan.build(), path))


def test_a_file_beyond_a_limit_is_written_and_says_so(path):
    plan = swap(17_000, "separate")
    (broken,) = plait.save_plan(plan, path)
    assert "as an offset, above MSCCL's limit of 32767 and RCCL's limit of 32767" in broken
    run_everywhere(plan, path)


def test_the_text_suits_the_loaders_parsers(tmp_path):
    plan = replace(plait.build_plan("all_gather", "ring", 3), name='<"a&b">\t' + "é" * 9 + "x" * 99)
    plait.plan.save_plan(plan, tmp_path / "ring.XmL")
    text = (tmp_path / "ring.XmL").read_text("ascii")
    assert text.startswith('<algo name="_a_b_xx')
    assert not set(text) & set("\t&'?")
    algo = ElementTree.fromstring(text)
    assert len(algo.get("name")) == 63
    assert {"outofplace", "minBytes", "maxBytes"} <= set(algo.keys())


def test_data_that_reaches_no_output_is_left_out_and_cannot_mislead_about_the_root(path):
    plan = Builder("reduce", 3, root=1)
    parts = [plan.root.receive(rank.send(rank.input, to=plan.root)) for rank in plan.root.peers]
    plan.root.reduce([plan.root.input, *parts], plan.root.output)
    plan.ranks[2].receive(plan.root.send(plan.root.output, to=plan.ranks[2]))
    plait.save_plan(plan.build(), path)
    assert run_everywhere(plan.build(), path).traffic.sum() == 2
    assert plait.load_plan(path).collective.root == 1


def test_a_slot_that_is_written_twice_is_sent_once(path):
    plait.save_plan(plan := own_plans.windowed_broadcast(3), path)
    assert run_everywhere(plan, path).traffic.sum() == 2


def local_copies(collective, *copies):
    draft = Draft("copies", collective)
    stream = draft.add_stream(0)
    draft.add_scratch(0, Slice(0, Buffer.SCRATCH, 0, 1))
    for source, destination in copies:
        draft.add_task(Task(TaskKind.COPY, stream, (source,), (destination,)))
    return draft.build()


def one_copy(size):
    collective = Collective("all_reduce", 1, lengths="uniform", counts=(size,))
    whole, result = (Slice(0, buffer, 0, size) for buffer in (Buffer.INPUT, Buffer.OUTPUT))
    return collective, whole, result


def test_bytes_become_as_few_chunks_as_the_ranges_allow(path):
    collective, whole, result = one_copy(4096)
    plan = local_copies(
        collective, *((whole[at], result[at]) for at in (np.s_[:1024], np.s_[1024:]))
    )
    assert assert_faithful(plan, path).get("nchunksperloop") == "4"


def test_gaps_in_scratch_do_not_make_chunks_smaller(path):
    plan = Builder("all_reduce", 1, chunks=100, lengths="uniform")
    (rank,) = plan.ranks
    rank.scratch(rank.input[:3])
    rank.copy(rank.input, spare := rank.scratch(rank.input))
    rank.copy(spare, rank.output)
    assert assert_faithful(plan.build(), path).get("nchunksperloop") == "1"


def test_a_custom_plan_may_permute_its_array(path):
    array, spare = Slice(0, Buffer.OUTPUT, 0, 2), Slice(0, Buffer.SCRATCH, 0, 1)
    collective = Collective("custom", 1, 2, lengths="uniform", layout="aliased")
    plan = local_copies(collective, (array[0], spare), (array[1], array[0]), (spare, array[1]))
    plait.save_plan(plan, path)
    assert Run(path, np.array([[1.0, 2.0]]), True).outputs[0].tolist() == [2.0, 1.0]


def random_program(seed, layout):
    """Tasks on any ranges of any ranks, one after another; and its inputs and outputs."""
    chance, size = random.Random(seed), 160 if seed % 8 == 0 else 6
    plan = Builder("custom", 3, chunks=size, lengths="uniform", layout=layout)
    inputs = np.random.default_rng(seed).integers(1000, size=(3, size)).astype(float)
    arrays = {}
    for rank in plan.ranks:
        spare = rank.scratch(rank.input)
        rank.copy(rank.input, spare, *([rank.output] if layout == "separate" else []))
        arrays |= {part: inputs[rank.rank].copy() for part in (rank.output, spare)}
        rank.signal_peers()
    for rank in plan.ranks:
        rank.wait_for_peers()
    actor = plan.ranks[0]
    for _ in range(12):
        length = chance.randint(1, size)
        starts = chance.choices([0, size - length, chance.randint(0, size - length)], k=4)
        parts = zip(chance.sample(list(arrays), chance.randint(2, 4)), starts, strict=False)
        (target, at), *sources = ((part, slice(start, start + length)) for part, start in parts)
        sources += [(target, at)] * (chance.random() < 0.3)
        actor.reduce([part[units] for part, units in sources], target[at])
        arrays[target][at] = sum(arrays[part][units] for part, units in sources)
        successor = chance.choice(actor.peers)
        actor.signal(successor), successor.wait(actor)
        actor = successor
    for rank in actor.peers:
        actor.signal(rank), rank.wait(actor)
    return plan.build(), inputs, [arrays[rank.output] for rank in plan.ranks]


@pytest.mark.parametrize("layout", ["separate", "aliased"])
def test_a_random_program_computes_the_same(path, layout):
    """A custom collective states no result, so here the proof would not notice a wrong one."""
    for seed in range(25):
        plan, inputs, outputs = random_program(seed, layout)
        plait.save_plan(plan, path)
        run = Run(path, inputs, layout == "aliased", seed)
        np.testing.assert_array_equal(run.outputs, outputs)
        matrix, depth = traffic_and_depth(plan)
        assert run.depth <= depth
        assert (run.traffic * inputs.shape[1] <= matrix * run.chunks).all()


def refused_plans():
    for name in ABSENT:
        yield plait.build_plan(name, next(iter(ALGORITHMS[name])), 2), f"MSCCL XML has no {name}"
    yield Builder("all_reduce", 2).build(), "is not a correct all_reduce"
    collective, whole, result = one_copy(1 << 25)
    yield local_copies(collective, (whole[0], result[0]), (whole[1:], result[1:])), "equal chunks"
    yield local_copies(one_copy(0)[0]), "its blocks are empty"
    uneven = Collective("gather", 2, root=0, lengths="uniform", counts=(8, 0))
    yield local_copies(uneven, one_copy(8)[1:]), "its blocks have 0 and 8 units"


@pytest.mark.parametrize(("plan", "reason"), list(refused_plans()))
def test_a_plan_without_xml_is_refused_with_the_reason(path, plan, reason):
    path.write_text("older")
    with pytest.raises(PlanError, match=f"plan.xml is not written: .*{reason}"):
        plait.save_plan(plan, path)
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "older")


def test_the_writer_is_not_trusted(path, monkeypatch):
    def export(plan, order):
        written = msccl_export.export(plan, order)
        return written._replace(text=written.text.replace('"rrc"', '"r"', 1))

    monkeypatch.setattr(saving, "export", export)
    with pytest.raises(PlanError, match="could not be proved when it was read back"):
        plait.save_plan(plait.build_plan("all_reduce", "ring", 3), path)
    assert not path.exists()


def test_plaits_text_under_an_xml_name_still_opens(path):
    path.write_text(to_text(plan := plait.build_plan("all_reduce", "ring", 3)))
    assert plait.load_plan(path).digest == plan.digest
