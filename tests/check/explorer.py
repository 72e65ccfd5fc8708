"""A brute-force judge of small plans, which shares no logic with the prover.

It has no clocks and no intervals. It visits every reachable state of the streams, channels and
links, and calls two accesses a race if they can be under way in the same state. It then computes
values unit by unit along some of those paths, once for every mix of in-place and separate ranks.
"""

import random
from collections import Counter, namedtuple
from dataclasses import dataclass, field
from itertools import combinations, product

INPUT, OUTPUT, SCRATCH = range(3)
COPY, REDUCE, SIGNAL, WAIT = range(4)
NOTHING = ("nothing",)

Whole = namedtuple("Whole", "rank buffer start length")


@dataclass
class Verdict:
    # From "malformed", "stuck", "race", "uninitialized" and "wrong".
    faults: set = field(default_factory=set)
    depends_on_layout: bool = False  # some task reads other values in another mix
    synchronises: bool = True
    same_bits: bool = True
    contributions: dict = field(default_factory=dict)


def blocks(collective, rank):
    """The blocks of a rank's input and output, from the definition of each collective."""
    everyone, is_root = list(range(collective.ranks)), rank == collective.root
    return {
        "barrier": ([], []),
        "all_reduce": ([0], [0]),
        "reduce": ([0], [0] * is_root),
        "scan": ([0], [0]),
        "exscan": ([0], [0] * (rank > 0)),
        "broadcast": ([0] * is_root, [0] * (not is_root)),
        "all_gather": ([rank], everyone),
        "gather": ([rank], everyone * is_root),
        "reduce_scatter": (everyone, [rank]),
        "scatter": (everyone * is_root, [rank]),
        "all_to_all": (
            [rank * collective.ranks + peer for peer in everyone],
            [peer * collective.ranks + rank for peer in everyone],
        ),
    }[collective.name]


def labels(collective, rank, buffer):
    """A (block, place in the block) for each unit of an input or output."""
    return [
        (block, place)
        for block in blocks(collective, rank)[buffer]
        for place in range(collective.counts[block] if collective.counts else collective.chunks)
    ]


def leaves(tree):
    return [leaf for part in tree[1:] for leaf in leaves(part)] if tree[0] == "+" else [tree]


class Explorer:
    def __init__(self, plan):
        self.plan, self.collective, self.tasks = plan, plan.collective, list(plan)
        self.ranks = range(plan.ranks)
        self.hosts, self.owners = plan.hosts.tolist(), plan.stream_ranks.tolist()
        self.channels = [plan.channel(index) for index in range(len(plan.channels))]
        self.programs = [[] for _ in self.owners]
        self.receivers = [set() for _ in self.channels]
        for number, task in enumerate(self.tasks):
            self.programs[task.stream].append(number)
            if task.kind == WAIT:
                self.receivers[task.channel].add(self.owners[task.stream])
        self.labels = {
            (rank, buffer): labels(self.collective, rank, buffer)
            for rank in self.ranks
            for buffer in (INPUT, OUTPUT)
        }
        self.verdict = Verdict()

    def judge(self):
        faults = self.verdict.faults
        if not all(map(self.is_well_formed, self.tasks)):
            return Verdict({"malformed"})
        if any(channel.capacity for channel in self.channels):
            self.explore(bounded=True)
        graph, together = self.explore(bounded=False)
        choices = {"separate": [False], "aliased": [True], "either": [False, True]}
        mixes = list(product(choices[self.collective.layout], repeat=len(self.ranks)))
        for mix in mixes:
            if any(self.overlaps_itself(task, mix) for task in self.tasks) or any(
                self.conflict(*pair, mix) for pair in together
            ):
                faults.add("race")
                break
        if not faults:
            chance = random.Random(0)
            seen = [self.compute(graph, mix, chance) for mix in mixes for _ in range(2)]
            assert seen[0::2] == seen[1::2], "two runs without a race gave different values"
            self.verdict.depends_on_layout = any(reads != seen[0] for reads in seen)
            if self.collective.name == "barrier" and not self.verdict.synchronises:
                faults.add("wrong")
        return self.verdict

    def is_far(self, task, rank):
        return self.hosts[self.owners[task.stream]] != self.hosts[rank]

    def is_well_formed(self, task):
        if task.kind >= SIGNAL:
            receivers = self.receivers[task.channel]
            return len(receivers) < 2 or not any(self.is_far(task, rank) for rank in receivers)
        rows = [self.symbols(part) for part in task.sources + task.destinations]
        return (
            (len(task.sources) == 1 if task.kind == COPY else len(task.sources) > 1)
            and task.destinations
            and all(row is not None and row == rows[0] for row in rows)
            and not any(self.is_far(task, part.rank) for part in task.sources)
            and all(
                part.buffer == SCRATCH or not self.is_far(task, part.rank)
                for part in task.destinations
            )
        )

    def symbols(self, part):
        collective, sizes = self.collective, self.plan.scratch_sizes.tolist()
        if part.buffer == SCRATCH:
            row = self.plan.scratch_symbols.tolist()[sum(sizes[: part.rank]) :][: sizes[part.rank]]
            row = row or [0] * sizes[part.rank]
        else:
            row = [
                {"uniform": 0, "even": place, "uneven": block * collective.chunks + place}[
                    collective.lengths
                ]
                for block, place in self.labels[part.rank, part.buffer]
            ]
        if 0 <= part.start <= part.start + part.length <= len(row):
            return row[part.start : part.start + part.length]
        return None

    def cells(self, part, mix):
        """Where a slice's units lie. In place, the smaller buffer is a block of the larger."""
        rank, units = part.rank, range(part.start, part.start + part.length)
        if part.buffer == SCRATCH or not mix[rank] or not all(blocks(self.collective, rank)):
            return [(rank, part.buffer, unit) for unit in units]
        if self.collective.name == "all_to_all":
            return [(rank, "both", unit) for unit in units]
        return [(rank, "both", self.labels[rank, part.buffer][unit]) for unit in units]

    def overlaps_itself(self, task, mix):
        return any(
            written != other and set(written) & set(other)
            for written in (self.cells(part, mix) for part in task.destinations)
            for other in (self.cells(part, mix) for part in task.sources + task.destinations)
        )

    def conflict(self, one, other, mix):
        """Each side is a tuple of (slice, whether it is written)."""
        return any(
            (writes or also_writes)
            and part.rank == other_part.rank
            and set(self.cells(part, mix)) & set(self.cells(other_part, mix))
            for part, writes in one
            for other_part, also_writes in other
        )

    def explore(self, bounded):
        """A state is (ranks entered, place in each stream, channel counts, what is on each link).

        Returns every state's moves, and the pairs of accesses that can be under way together.
        """
        counts = tuple(channel.initial for channel in self.channels)
        self.start = (frozenset(), (0,) * len(self.programs), counts, ())
        graph, pending, together = {}, [self.start], set()
        while pending:
            if (state := pending.pop()) in graph:
                continue
            entered, places, counts, links = state
            fronts = [
                program[place]
                for program, place, rank in zip(self.programs, places, self.owners, strict=True)
                if place < len(program) and rank in entered
            ]
            unconsumed = Counter(
                self.tasks[number].channel for _, number in links if self.is_signal(number)
            )
            unconsumed.update(dict(enumerate(counts)))
            graph[state] = list(self.moves(state, fronts, unconsumed, bounded))
            pending += [after for _, after in graph[state]]
            if not graph[state] and (
                fronts or links or any(map(lambda n, c: n > c.initial, counts, self.channels))
            ):
                self.verdict.faults.add("stuck")
            if not bounded:
                self.inspect(state, fronts, unconsumed)
                together.update(combinations(self.under_way(fronts, links), 2))
        return graph, [
            (self.accesses(*one), self.accesses(*other))
            for one, other in together
            if one[0] != other[0]
        ] + [pair for one, other in together if (pair := self.on_one_stream(one, other))]

    def is_signal(self, number):
        return self.tasks[number].kind == SIGNAL

    def under_way(self, fronts, links):
        """(stream, task, the rank it travels to or None, {rank: signals ahead on that link})."""
        ahead = Counter()
        for link, number in links:
            if self.is_signal(number):
                ahead[link] += 1
            else:
                yield link[0], number, link[1], ((link[1], ahead[link]),)
        for number in fronts:
            if self.tasks[number].kind <= REDUCE:
                stream = self.tasks[number].stream
                yield stream, number, None, tuple((r, ahead[stream, r]) for r in self.ranks)

    def accesses(self, stream, number, target, ahead):
        task = self.tasks[number]
        if target is not None:
            return [(part, True) for part in task.destinations if part.rank == target]
        return [(p, False) for p in task.sources] + [(p, True) for p in task.destinations]

    def on_one_stream(self, one, other):
        """Writes on one link can land in either order unless a signal lies between them."""
        if one[0] == other[0] and one[1] != other[1] and one[3][0] in other[3]:
            return self.accesses(*one), self.accesses(*other)
        return None

    def moves(self, state, fronts, unconsumed, bounded):
        """Yields (what happens, the next state). A link delivers a signal and the writes before."""
        entered, places, counts, links = state

        def changed(numbers, index, by):
            return (*numbers[:index], numbers[index] + by, *numbers[index + 1 :])

        for rank in set(self.ranks) - entered:
            yield ("enter", rank), (entered | {rank}, places, counts, links)
        for link in {link for link, number in links if self.is_signal(number)}:
            queue = [item for item in links if item[0] == link]
            landed = queue[: [self.is_signal(number) for _, number in queue].index(True) + 1]
            raised = changed(counts, self.tasks[landed[-1][1]].channel, 1)
            rest = tuple(item for item in links if item not in landed)
            yield ("land", landed[:-1]), (entered, places, raised, rest)
        for number in fronts:
            task, after, targets = self.tasks[number], counts, set()
            if task.kind == WAIT:
                if not counts[task.channel]:
                    continue
                after = changed(counts, task.channel, -1)
            elif task.kind == SIGNAL:
                if bounded and 0 < self.channels[task.channel].capacity <= unconsumed[task.channel]:
                    continue
                targets = {rank for rank in self.receivers[task.channel] if self.is_far(task, rank)}
                after = counts if targets else changed(counts, task.channel, 1)
            else:
                targets = {
                    p.rank for p in task.destinations if p.length and self.is_far(task, p.rank)
                }
            sent = [((task.stream, rank), number) for rank in targets]
            queued = tuple(sorted([*links, *sent]))
            yield ("run", number), (entered, changed(places, task.stream, 1), after, queued)

    def inspect(self, state, fronts, unconsumed):
        """The races that need no second access: with a call's bounds, and on channels."""
        entered, _, _, links = state
        inside = {self.owners[self.tasks[number].stream] for number in fronts}
        if entered - inside and len(entered) < len(self.ranks):
            self.verdict.synchronises = False
        tasks = [self.tasks[number] for number in fronts]
        uses = [(task.kind, task.channel) for task in tasks if task.kind >= SIGNAL]
        racy = len(uses) != len(set(uses))
        for task in tasks:
            for part in task.sources + task.destinations:
                racy |= part.length > 0 and part.buffer != SCRATCH and part.rank not in inside
            if task.kind == SIGNAL:
                _, one_bit, capacity = self.channels[task.channel]
                racy |= one_bit and capacity != 1 and unconsumed[task.channel] > 0
                racy |= any(
                    link[0] != task.stream and self.tasks[number].channel == task.channel
                    for link, number in links
                )
        if racy:
            self.verdict.faults.add("race")

    def compute(self, graph, mix, chance):
        """Follows one path. Returns what every task read, and what the outputs hold."""
        whole = {key: Whole(*key, 0, len(row)) for key, row in self.labels.items()}
        memory, reads, written = {}, {}, {}
        for rank in self.ranks:
            values = [(rank, label) for label in self.labels[rank, INPUT]]
            memory.update(zip(self.cells(whole[rank, INPUT], mix), values, strict=True))

        def store(number, part):
            memory.update(zip(self.cells(part, mix), written[number], strict=True))

        state = self.start
        while graph[state]:
            (event, subject), state = chance.choice(graph[state])
            if event == "land":
                for (_, rank), number in subject:
                    for part in self.tasks[number].destinations:
                        if part.rank == rank:
                            store(number, part)
            elif event == "run" and (task := self.tasks[subject]).kind <= REDUCE:
                rows = [[memory.get(c, NOTHING) for c in self.cells(p, mix)] for p in task.sources]
                if any(NOTHING in row for row in rows):
                    self.verdict.faults.add("uninitialized")
                reads[subject] = rows
                sums = [("+", *operands) for operands in zip(*rows, strict=True)]
                written[subject] = rows[0] if task.kind == COPY else sums
                for part in task.destinations:
                    if not self.is_far(task, part.rank):
                        store(subject, part)

        outputs = [
            [memory.get(cell, NOTHING) for cell in self.cells(whole[rank, OUTPUT], mix)]
            for rank in self.ranks
        ]
        for rank, output in enumerate(outputs):
            prefixes = {"scan": range(rank + 1), "exscan": range(rank)}
            peers = prefixes.get(self.collective.name, self.ranks)
            for label, value in zip(self.labels[rank, OUTPUT], output, strict=True):
                wanted = [(peer, label) for peer in peers if label in self.labels[peer, INPUT]]
                if Counter(leaves(value)) != Counter(wanted):
                    self.verdict.faults.add("wrong")
        if self.collective.name == "all_reduce":
            self.verdict.same_bits = all(output == outputs[0] for output in outputs)
        for number, values in written.items():
            sizes = {len(leaves(value)) for value in values} or {0}
            self.verdict.contributions[number] = sizes.pop() if len(sizes) == 1 else -1
        return reads, outputs
