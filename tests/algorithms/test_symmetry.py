"""A share that is relabelled for a new root is that of a plan which the prover accepts in full."""

from dataclasses import replace

import numpy as np
import pytest

from plait import build_plan, check_plan
from plait._runtime.lineage import layout_for
from plait._runtime.planning import fitting, proved
from plait._runtime.planning.planner import Planner, Query
from plait._runtime.planning.proved import ProvedPlan
from plait._runtime.planning.share import Share
from plait._runtime.planning.symmetry import relabelled, relabelling
from plait._runtime.settings import Settings
from plait.algorithms import ALGORITHMS
from plait.algorithms.catalog import IN_RANK_ORDER
from plait.algorithms.order import reduces_in_rank_order
from plait.algorithms.topology import Topology, numbered
from plait.plan import Buffer, Builder, Draft, Slice
from plait.plan.collective import ROOTED


def on(hosts, nodes=None):
    return Topology(tuple(hosts), numbered(zip(hosts, nodes or hosts, strict=True)))


TOPOLOGIES = [
    on([0, 0]),
    on([0] * 5, [0, 1, 0, 1, 2]),
    on([0, 1, 2, 0, 1, 2]),
    on([0, 0, 1, 1, 1, 2, 2]),
    on([0, 1, 1, 0, 0, 1, 2], [0, 0, 1, 0, 1, 1, 0]),
]


def renamed_plan(plan, players, in_rank_order):
    """Task by task, and with none of the code that relabels a share."""
    collective, chunks = plan.collective, plan.collective.chunks
    row = {"gather": Buffer.OUTPUT, "scatter": Buffer.INPUT}.get(collective.name)
    hosts = [plan.hosts[players.index(rank)] for rank in range(plan.ranks)]
    draft = Draft(plan.name, replace(collective, root=players[collective.root]), hosts)
    draft.stream_ranks = [players[rank] for rank in plan.stream_ranks]
    draft.channels = [plan.channel(index) for index in range(len(plan.channels))]

    def unit(number):
        return players[number // chunks] * chunks + number % chunks

    for role, player in enumerate(players):
        draft.scratch_sizes[player] = size = plan.size(role, Buffer.SCRATCH)
        for slot in range(size * (collective.lengths != "uniform")):
            symbol = plan.symbol(role, Buffer.SCRATCH, slot)
            has_block = row is not None and collective.lengths == "uneven"
            draft.scratch_symbols[player].append(unit(symbol) if has_block else symbol)

    def renamed(part):
        start = unit(part.start) if part.buffer == row else part.start
        return Slice(players[part.rank], part.buffer, start, part.length)

    for task in plan:
        sources = tuple(map(renamed, task.sources))
        if in_rank_order and len(sources) == plan.ranks:
            sources = tuple(sources[players.index(rank)] for rank in range(plan.ranks))
        destinations = tuple(map(renamed, task.destinations))
        draft.add_task(task._replace(sources=sources, destinations=destinations))
    return draft.build()


def contents(share):
    """With each place spelled out, as the numbers of places follow the order of the sources."""
    operands = [
        (rank, buffer, index if buffer == Buffer.SCRATCH else share.places[index].tolist())
        for rank, buffer, index in share.operands.tolist()
    ]
    tables = [table.tolist() for table in (share.steps, share.stream_ends, share.blocks)]
    return share.rank, share.collective, share.traits._replace(digest=""), operands, tables


def compare_with_a_full_proof(plan, players, in_rank_order=False):
    original = ProvedPlan(plan)
    renamed = renamed_plan(original.plan, players, in_rank_order)
    report = check_plan(renamed)
    assert report.ok and report.synchronises, report
    full = ProvedPlan(renamed)
    for role, player in enumerate(players):
        share = relabelled(
            Share.from_bytes(original.share(role).to_bytes()), players, in_rank_order
        )
        assert contents(share) == contents(full.share(player))
    return renamed


@pytest.mark.parametrize(
    ("collective", "algorithm"),
    [(name, each) for name in sorted(ROOTED) for each in ALGORITHMS[name]],
)
def test_relabelled_shares_are_those_of_a_fully_proved_plan(collective, algorithm):
    for topology in TOPOLOGIES:
        if algorithm == "direct" and topology.spans_hosts:
            continue
        for root in range(topology.ranks):
            proved_root, players = relabelling(topology, root)
            where = {"root": proved_root, "hosts": topology.hosts, "nodes": topology.nodes}
            plan = build_plan(collective, algorithm, topology.ranks, **where)
            renamed = compare_with_a_full_proof(plan, players, algorithm in IN_RANK_ORDER)
            assert renamed.collective.root == root
            assert numbered(renamed.hosts.tolist()) == topology.hosts
            if algorithm in IN_RANK_ORDER:
                assert reduces_in_rank_order(renamed)


@pytest.mark.parametrize("lengths", ["uneven", "even", "uniform"])
def test_blocks_of_several_chunks_move_whole(lengths):
    plan = Builder("gather", 3, chunks=2, root=0, lengths=lengths)
    for rank in plan.ranks:
        for chunk in range(2):
            part = plan.root.receive(rank.send(rank.input[chunk], to=plan.root))
            plan.root.copy(part, plan.root.output[2 * rank.rank + chunk])
    assert compare_with_a_full_proof(plan.build(), [2, 0, 1]).collective.root == 2


def test_a_relabelling_keeps_hosts_and_nodes_together():
    rng = np.random.default_rng(0)
    for _ in range(200):
        hosts, nodes = rng.integers([[4], [2]], size=(2, rng.integers(1, 14))).tolist()
        topology, root = on(numbered(hosts), nodes), rng.integers(len(hosts))
        proved_root, players = relabelling(topology, root)
        assert sorted(players) == list(range(topology.ranks))
        assert players[proved_root] == root
        assert topology.subset(tuple(players)) == topology


def test_a_renaming_that_parts_a_host_would_be_wrong():
    plan = build_plan("broadcast", "star", 4, hosts=[0, 0, 0, 1])
    renamed = renamed_plan(plan, [3, 0, 1, 2], False)
    assert not check_plan(replace(renamed, hosts=plan.hosts))


@pytest.mark.parametrize(
    ("hosts", "shapes"), [([0] * 6, 1), ([0, 1, 2] * 2, 1), ([0, 0, 0, 1, 1, 2, 2], 2)]
)
@pytest.mark.parametrize("collective", sorted(ROOTED))
def test_all_roots_take_one_proof_for_each_shape_of_host(monkeypatch, collective, hosts, shapes):
    plans, prove = [], proved.prove
    monkeypatch.setattr(proved, "prove", lambda plan: plans.append(plan) or prove(plan))
    fitting.remembered.cache_clear()
    topology, settings = on(hosts), Settings()
    planner = Planner(1, topology, settings, layout_for(1, topology, settings))
    for root in range(len(hosts)):
        planner.select(Query(collective, root, block_bytes=1000))
    assert len(plans) == shapes
