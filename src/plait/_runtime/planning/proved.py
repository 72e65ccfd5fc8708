"""A proved plan, and the cutting of it into each rank's share."""

import numpy as np

from plait._runtime.planning import geometry
from plait._runtime.planning.share import ProgramStep, Share, Traits
from plait.algorithms.catalog import PAIRWISE
from plait.algorithms.timeline import order_table, synchronises
from plait.check import prove
from plait.check.slices import symbol_lookup
from plait.errors import PlanError
from plait.plan import Buffer, Plan, TaskKind
from plait.plan.grouping import by_first_appearance, earlier_alike, expanded
from plait.plan.lowering import remote_arrays, task_ranks, with_barrier
from plait.plan.model import Column

MAX_STEPS = 1 << 20  # per rank and round; a task has one for each of its units

# NumPy takes many times as long to compare a column with a member of an enum.
_REDUCE, _SIGNAL, _WAIT = TaskKind.REDUCE.value, TaskKind.SIGNAL.value, TaskKind.WAIT.value
_INPUT, _SCRATCH = Buffer.INPUT.value, Buffer.SCRATCH.value


class ProvedPlan:
    """The only source of shares. Making one proves the plan."""

    def __init__(self, plan: Plan) -> None:
        # The reuse of scratch and the check of signatures both rest on a plan that synchronises.
        # The prover decides that. The first test only spares it a plan that will not run.
        may_synchronise = synchronises(order_table(plan), task_ranks(plan), plan.ranks)
        if not (may_synchronise and (report := prove(plan)).synchronises):
            plan = with_barrier(plan)
            report = prove(plan)
        if report.partial_waits:
            raise PlanError(f"plan {plan.name} cannot run until its counters are split")
        self.plan, tasks = plan, plan.tasks
        self._actors, self._symbols = task_ranks(plan), symbol_lookup(plan)
        self._signallers, self._waiters = map(self._channel_ends, (_SIGNAL, _WAIT))
        self._flags = earlier_alike(self._waiters)
        self.flags = int(self._flags[self._waiters >= 0].max(initial=-1)) + 1

        self._moves = tasks.sources.nonzero()[0]
        self._step_counts = np.ones(len(plan), np.int64)
        self._step_counts[self._moves] = plan.slices.length[plan.slice_offsets[self._moves]]
        if np.bincount(self._actors, self._step_counts, 1).max() > MAX_STEPS:
            raise PlanError(
                f"plan {plan.name} cannot run: a rank moves more than {MAX_STEPS} units"
            )
        self._order = self._by_rank_and_stream()
        self._bounds = self._actors[self._order].searchsorted(np.arange(plan.ranks + 1))

        reduces = tasks.kind == _REDUCE
        self._completes = reduces & (report.contributions == plan.ranks)
        self.mixed_reductions = set((reduces & (report.contributions < 0)).nonzero()[0].tolist())
        is_written = ~plan.slice_is_source()
        self.traits = Traits(
            plan.name,
            plan.digest,
            slots=int(plan.scratch_sizes.max()),
            remote_arrays=sorted(remote_arrays(plan)),
            writes_input=_INPUT in plan.slices.buffer[is_written],
            stores_partial_sums=bool((reduces != self._completes).any()),
            has_mixed_reductions=bool(self.mixed_reductions),
            ranks_only_trade=plan.ranks == 2 and self._only_trade(is_written.nonzero()[0]),
            is_pairwise=self._is_pairwise(),
        )

    def share(self, rank: int) -> Share:
        plan, tasks = self.plan, self.plan.tasks
        own = self._order[self._bounds[rank] : self._bounds[rank + 1]]
        counts, streams = self._step_counts[own], tasks.stream[own].tolist()
        # Of each stream's running totals the last one stays.
        stream_ends = dict(zip(streams, counts.cumsum().tolist(), strict=True)).values()
        indices, units = expanded(counts)
        rows = own[indices]
        steps = np.zeros((len(rows), len(ProgramStep._fields)), np.int64)
        column = dict(zip(ProgramStep._fields, steps.T, strict=True))
        column["kind"][:], column["completes"][:] = tasks.kind[rows], self._completes[rows]
        column["sources"][:] = tasks.sources[rows]
        column["destinations"][:] = tasks.destinations[rows]

        uses = (column["sources"] == 0).nonzero()[0]
        channels, waits = tasks.channel[rows[uses]], column["kind"][uses] == _WAIT
        peers = np.where(waits, self._signallers[channels], self._waiters[channels])
        column["peer"][uses] = np.where(peers < 0, rank, peers)
        column["flag"][uses] = self._flags[channels]
        column["counter"][uses] = by_first_appearance(2 * channels + waits)[0]
        column["initial"][uses] = np.minimum(plan.channels.initial[channels], MAX_STEPS)

        moves = column["sources"].nonzero()[0]
        firsts, units = plan.slice_offsets[rows[moves]], units[moves]
        chunks = geometry.chunks_per_block(plan.collective)
        blocks, column["chunk"][moves] = np.divmod(self._symbols(firsts, units), chunks)
        column["block"][moves], first_uses = by_first_appearance(blocks)
        counts = (column["sources"] + column["destinations"])[moves]
        column["first_operand"][moves] = counts.cumsum() - counts
        owners, offsets = expanded(counts)
        operands, places = self._operands(firsts[owners] + offsets, units[owners], chunks)
        ends = np.array(list(stream_ends), np.int64)
        return Share(
            rank, plan.collective, self.traits, steps, ends, operands, places, blocks[first_uses]
        )

    def _operands(self, rows: Column, units: Column, chunks: int) -> tuple[Column, Column]:
        """These units of these slices, and the places that they lie in."""
        slices = self.plan.slices
        ranks, buffers, indices = slices.rank[rows], slices.buffer[rows], slices.start[rows] + units
        in_arrays = (buffers != _SCRATCH).nonzero()[0]
        sides, positions = buffers[in_arrays], indices[in_arrays] // chunks
        places = (positions * self.plan.ranks + ranks[in_arrays]) * 2 + sides
        indices[in_arrays], firsts = by_first_appearance(places)
        return np.array([ranks, buffers, indices]).T, np.array([sides, positions]).T[firsts]

    def _by_rank_and_stream(self) -> Column:
        """A rank's streams that only signal go first, as peers wait for them."""
        streams = self.plan.tasks.stream
        moves_data = np.zeros(len(self.plan.stream_ranks), np.int64)
        moves_data[streams[self._moves]] = 1
        groups = 2 * self._actors + moves_data[streams]
        return (groups * len(moves_data) + by_first_appearance(streams)[0]).argsort(kind="stable")

    def _channel_ends(self, kind: int) -> Column:
        """The rank that signals each channel, or that waits on it; -1 if there is none."""
        chosen = self.plan.tasks.kind == kind
        channels, ranks = self.plan.tasks.channel[chosen], self._actors[chosen]
        ends = np.full(len(self.plan.channels), -1)
        ends[channels] = ranks
        if len(shared := channels[ends[channels] != ranks]):
            raise PlanError(
                f"plan {self.plan.name} cannot run: several ranks {TaskKind(kind).name.lower()} "
                f"on channel {shared[0]}; allowed: one rank at each end, unless it starts at 0"
            )
        return ends

    def _only_trade(self, written: Column) -> bool:
        """Whether each of two ranks writes the other's scratch and not its own."""
        slices = self.plan.slices
        fills = written[slices.buffer[written] == _SCRATCH]
        actors = self._actors[self.plan.slice_tasks()[fills]]
        pairs = zip(actors.tolist(), slices.rank[fills].tolist(), strict=True)
        return set(pairs) == {(0, 1), (1, 0)}

    def _is_pairwise(self) -> bool:
        """Whether each block concerns only its two ranks, and its receiver hears from its sender.

        Then nobody else needs to know a block's size, and the pair can compare it in a signal.
        """
        plan, collective = self.plan, self.plan.collective
        if collective.name not in PAIRWISE:
            return False
        if collective.lengths != "uneven" or plan.channels.initial.any():
            return False
        senders, receivers = np.empty((2, collective.blocks), np.int64)
        for rank in range(plan.ranks):
            for owners, side in zip((senders, receivers), geometry.SIDES, strict=True):
                blocks = collective.blocks_in(rank, side)
                owners[blocks.start : blocks.stop : blocks.step] = rank
        # Without initial counts, a channel of a proved plan has both ends or neither.
        heard = set((self._signallers * plan.ranks + self._waiters).tolist())
        if not heard.issuperset((senders * plan.ranks + receivers)[senders != receivers].tolist()):
            return False
        indices, units = expanded(self._step_counts[self._moves])
        rows = self._moves[indices]
        moved = self._symbols(plan.slice_offsets[rows], units) // collective.chunks
        actors = self._actors[rows]
        return bool(((actors == senders[moved]) | (actors == receivers[moved])).all())
