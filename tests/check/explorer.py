"""A brute-force judge of small plans, which shares no logic with the prover.

It has no clocks and no intervals. It visits every reachable state of the streams, channels and
links, and calls two accesses a race if they can be under way in the same state. It then computes
values unit by unit along some of those paths, once for every mix of in-place and separate ranks.

A race is harmless if the results come from the same tasks and inputs along all paths.
"""

import random
from collections import Counter, namedtuple
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import combinations, product

INPUT, OUTPUT, SCRATCH = range(3)
COPY, REDUCE, SIGNAL, WAIT = range(4)
NOTHING, VARIES = ("nothing",), ("varies",)

Whole = namedtuple("Whole", "rank buffer start length")


@dataclass
class Verdict:
    # From "malformed", "stuck", "race", "uninitialized" and "wrong".
    faults: set = field(default_factory=set)
    depends_on_layout: bool = False  # some task reads other values in another mix
    has_dead_data: bool = False  # a race or an unwritten read reaches no result
    acts_between_waits: bool = False  # on a channel whose signals arrive in no fixed order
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
        self.contested = set()  # channels whose signals can arrive in either order

    def judge(self):
        faults = self.verdict.faults
        if not all(map(self.is_well_formed, self.tasks)):
            return Verdict({"malformed"})
        if any(channel.capacity for channel in self.channels):
            self.explore(bounded=True)
        graph, together = self.explore(bounded=False)
        choices = {"separate": [False], "aliased": [True], "either": [False, True]}
        mixes = list(product(choices[self.collective.layout], repeat=len(self.ranks)))
        if not all(map(self.is_counter, self.contested)):
            faults.add("race")
        self.verdict.acts_between_waits = not all(map(self.is_awaited_at_once, self.contested))
        for mix in mixes:
            if any(self.overlaps_itself(task, mix) for task in self.tasks) or any(
                self.conflict(*pair, mix) for pair in together
            ):
                self.verdict.has_dead_data = True
                if faults or self.results_vary(graph, mix):
                    faults.add("race")
                    break
        if not faults:
            chance = random.Random(0)
            seen = [self.compute(graph, mix, chance) for mix in mixes for _ in range(2)]
            compared = [outputs for _, outputs in seen] if self.verdict.has_dead_data else seen
            assert compared[0::2] == compared[1::2], "two runs gave different values"
            self.verdict.depends_on_layout = any(reads != seen[0] for reads in seen)
            if self.collective.name == "barrier" and not self.verdict.synchronises:
                faults.add("wrong")
        return self.verdict

    def uses(self, kind, channel):
        return [task for task in self.tasks if (task.kind, task.channel) == (kind, channel)]

    def is_counter(self, channel):
        is_balanced = len(self.uses(SIGNAL, channel)) == len(self.uses(WAIT, channel))
        return is_balanced and not any(self.channels[channel])

    def is_awaited_at_once(self, channel):
        waits = self.uses(WAIT, channel)
        own = [task for task in self.tasks if waits and task.stream == waits[0].stream]
        return any(own[at : at + len(waits)] == waits for at in range(len(own)))

    def written(self, task, mix):
        """The destinations, but for those that a copy takes its data from."""
        source = self.cells(task.sources[0], mix) if task.kind == COPY else None
        return [part for part in task.destinations if self.cells(part, mix) != source]

    def result_cells(self, mix):
        """The outputs, and each input that its caller has not given up for the output."""
        return [
            cell
            for (rank, buffer), row in self.labels.items()
            for cell in self.cells(Whole(rank, buffer, 0, len(row)), mix)
            if buffer == OUTPUT or cell[1] == INPUT
        ]

    def results_vary(self, graph, mix):
        """Carries along every move where each cell's data came from, or that paths differ in it."""
        earlier = {state: [] for state in graph}
        for state, moves in graph.items():
            for move, after in moves:
                earlier[after].append((state, move))
        needs = {state: [before for before, _ in ways] for state, ways in earlier.items()}
        memories, results = {}, self.result_cells(mix)
        for state in TopologicalSorter(needs).static_order():
            ways = [self.after(memories[before], move, mix) for before, move in earlier[state]]
            first, *others = ways or [{}]
            memories[state] = memory = dict(first)
            for other in others:
                memory.update((key, VARIES) for key, _ in first.items() ^ other.items())
            if not graph[state] and any(memory.get(cell) == VARIES for cell in results):
                return True
        return False

    def after(self, memory, move, mix):
        """A cell that is not listed is as it began. A write on a link has the key (task, cell)."""
        event, subject = move
        if event == "enter" or (event == "run" and self.tasks[subject].kind >= SIGNAL):
            return memory
        memory = dict(memory)

        def in_flight(cell):
            return [key for key in memory if key[1:] == (cell,)]

        def store(cell, value, is_ordered=lambda number: False):
            memory[cell] = value
            memory.update((key, VARIES) for key in in_flight(cell) if not is_ordered(key[0]))

        if event == "land":
            batch = [number for _, number in subject]
            for (stream, rank), number in subject:
                for key in [key for key in memory if len(key) == 2 and key[0] == number]:
                    if key[1][0] == rank:
                        later = set(self.programs[stream]) - set(batch)
                        store(key[1], memory.pop(key), later.__contains__)
            return memory
        task = self.tasks[subject]
        rows = [
            [VARIES if in_flight(cell) else memory.get(cell, cell) for cell in self.cells(p, mix)]
            for p in task.sources
        ]
        is_torn = self.overlaps_itself(task, mix)
        values = [
            VARIES if is_torn or VARIES in row else (subject, *row)
            for row in zip(*rows, strict=True)
        ]
        for part in self.written(task, mix):
            for cell, value in zip(self.cells(part, mix), values, strict=True):
                if self.is_far(task, part.rank):
                    memory[subject, cell] = value
                else:
                    store(cell, value)
        return memory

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
        one, other = self.accesses(*one, mix), self.accesses(*other, mix)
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
            (one, other)
            for one, other in together
            if one[0] != other[0] or self.on_one_link(one, other)
        ]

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

    def accesses(self, stream, number, target, ahead, mix):
        """Pairs of a slice and whether it is written."""
        task = self.tasks[number]
        if target is not None:
            return [(part, True) for part in task.destinations if part.rank == target]
        return [(p, False) for p in task.sources] + [(p, True) for p in self.written(task, mix)]

    def on_one_link(self, one, other):
        """Writes on one link can land in either order unless a signal lies between them."""
        return one[1] != other[1] and one[3][0] in other[3]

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
        shared = {use for use in uses if uses.count(use) > 1}
        racy = any(kind == WAIT for kind, _ in shared)
        self.contested |= {channel for kind, channel in shared if kind == SIGNAL}
        for task in tasks:
            for part in task.sources + task.destinations:
                racy |= part.length > 0 and part.buffer != SCRATCH and part.rank not in inside
            if task.kind == SIGNAL:
                _, one_bit, capacity = self.channels[task.channel]
                racy |= one_bit and capacity != 1 and unconsumed[task.channel] > 0
                if any(
                    link[0] != task.stream and self.tasks[number].channel == task.channel
                    for link, number in links
                ):
                    self.contested.add(task.channel)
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
                if self.written(task, mix) and any(NOTHING in row for row in rows):
                    self.verdict.has_dead_data = True
                reads[subject] = rows
                sums = [("+", *operands) for operands in zip(*rows, strict=True)]
                written[subject] = rows[0] if task.kind == COPY else sums
                for part in self.written(task, mix):
                    if not self.is_far(task, part.rank):
                        store(subject, part)

        stored = [memory[cell] for cell in self.result_cells(mix) if cell in memory]
        if any(NOTHING in leaves(value) for value in stored):
            self.verdict.faults.add("uninitialized")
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
            writes = self.written(self.tasks[number], mix)
            sizes = {len(leaves(value)) for value in values if writes} or {0}
            self.verdict.contributions.setdefault(number, sizes.pop() if len(sizes) == 1 else -1)
        return reads, outputs
