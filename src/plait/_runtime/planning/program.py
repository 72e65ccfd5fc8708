"""A share of a proved plan, in the form that the native executor runs."""

from plait import _core
from plait._runtime.planning import geometry
from plait._runtime.planning.share import ProgramStep, Share


class Program:
    """One rank's steps. Every share comes from a `ProvedPlan`, so nothing unproved can run."""

    def __init__(self, share: Share) -> None:
        rank, collective, self.traits = share.rank, share.collective, share.traits
        traits, steps = share.traits, share.steps.tolist()
        sources, peer = map(ProgramStep._fields.index, ("sources", "peer"))
        self.peers = frozenset(step[peer] for step in steps if not step[sources])
        self.is_uniform = collective.lengths == "uniform"
        self.chunks = geometry.chunks_per_block(collective)
        layout = geometry.Geometry(
            block_counts=geometry.count_numbers(collective, rank, share.blocks.tolist()),
            places=share.places.tolist(),
            own_counts=geometry.own_counts(collective, rank),
            alias_starts=geometry.alias_starts(collective, rank),
            pair_counts=geometry.pair_counts(collective, rank) if traits.is_pairwise else [[], []],
            slots=traits.slots,
            uniform_units=collective.chunks * self.is_uniform,
            layout=collective.layout,
            needs_equal_blocks=collective.lengths == "even",
            writes_input=traits.writes_input,
            stores_partial_sums=traits.stores_partial_sums,
            swaps_staging=traits.ranks_only_trade,
        )
        self.native = _core.Program(
            steps, share.operands.tolist(), share.stream_ends.tolist(), self.chunks, layout
        )
