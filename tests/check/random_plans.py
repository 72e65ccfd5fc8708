"""Small plans from a seed, and the mutations of a plan."""

from dataclasses import replace
from itertools import pairwise

from plait.plan import (
    COLLECTIVES,
    Buffer,
    Builder,
    Channel,
    Collective,
    Draft,
    Slice,
    Task,
    TaskKind,
)
from plait.plan.collective import ROOTED

LAYOUTS = ("either", "either", "separate", "aliased")
WITH_DATA = [name for name in COLLECTIVES if name != "barrier"]


def data_task(stream, sources, destinations):
    kind = TaskKind.COPY if len(sources) == 1 else TaskKind.REDUCE
    return Task(kind, stream, tuple(sources), tuple(destinations))


def with_tasks(plan, tasks):
    draft = Draft.without_tasks(plan)
    for task in tasks:
        draft.add_task(task)
    return draft.build()


def mutations(plan):
    """Task lists with one task dropped, swapped with its stream's next, or shifted by one."""
    tasks = list(plan)
    for index, task in enumerate(tasks):
        before, after = tasks[:index], tasks[index + 1 :]
        yield before + after
        for later, other in enumerate(after):
            if other.stream == task.stream:
                yield [*before, other, *after[:later], task, *after[later + 1 :]]
                break
        if task.kind >= TaskKind.SIGNAL:
            yield [*before, task._replace(channel=(task.channel + 1) % len(plan.channels)), *after]
        for side in ("sources", "destinations"):
            parts = getattr(task, side)
            for place, part in enumerate(parts):
                for moved in (
                    replace(part, start=part.start + 1),
                    replace(part, start=part.start - 1),
                    replace(part, rank=(part.rank + 1) % plan.ranks),
                ):
                    shifted = (*parts[:place], moved, *parts[place + 1 :])
                    yield [*before, task._replace(**{side: shifted}), *after]


def random_channel(chance):
    initial = chance.choice([0, 0, 0, 0, 1, 1, 2])
    capacity = chance.choice([0, 0, 0, max(initial, 1), 2])
    return Channel(initial, initial < 2 and chance.random() < 0.15, capacity)


class Author:
    """Writes a correct sequential program, spreads it over streams, and mostly synchronises it."""

    def __init__(self, chance):
        self.chance = chance
        name, ranks = chance.choice(WITH_DATA), chance.choice([1, 2, 2, 2, 3])
        lengths = chance.choice(["uneven", "even", "uniform", "uniform"])
        chunks = chance.randint(1, 4 if lengths == "uniform" else 2)
        root = chance.randrange(ranks) if name in ROOTED else None
        collective = Collective(name, ranks, chunks, root, lengths, chance.choice(LAYOUTS))
        if lengths == "uniform" and chance.random() < 0.5:
            collective = replace(
                collective, counts=tuple(chance.randint(0, 4) for _ in range(collective.blocks))
            )
        spread = chance.choice([1, 1, 2, 3])
        self.draft = Draft("random", collective, [chance.randrange(spread) for _ in range(ranks)])
        for rank in [*range(ranks), *chance.choices(range(ranks), k=chance.randint(0, 4 - ranks))]:
            self.draft.add_stream(rank)
        self.owners, self.hosts = self.draft.stream_ranks, self.draft.hosts
        self.channels, self.history = {}, []
        self.known = [set() for _ in self.owners]  # what each stream is ordered after
        self.care = chance.choice([1, 1, 1, 0.9])

    def write(self):
        collective, chance, finishing = self.draft.collective, self.chance, []
        for rank in range(collective.ranks):
            for start, length, contributors, source in collective.requirements(rank):
                cuts = sorted({0, length, chance.choice([0, 0, chance.randint(0, length)])})
                for low, high in pairwise(cuts):
                    parts = [
                        self.bring(Slice(peer, Buffer.INPUT, source + low, high - low), rank)
                        for peer in contributors
                    ]
                    finishing.append((parts, Slice(rank, Buffer.OUTPUT, start + low, high - low)))
        chance.shuffle(finishing)
        for parts, output in finishing:
            chance.shuffle(parts)
            if len(parts) > 1 and chance.random() < 0.3:
                partial = chance.choice([output, self.draft.add_scratch(output.rank, output)])
                self.move(self.stream_near(output.rank), parts[:2], [partial])
                parts = [partial, *parts[2:]]
            self.move(self.stream_near(output.rank), parts, [output])
        for number, (stream, reads, writes) in enumerate(self.history):
            for part in reads + writes:
                if part.buffer != Buffer.SCRATCH and part.rank != self.owners[stream]:
                    self.order(number, stream, part.rank)
        return self.draft.build()

    def stream_near(self, rank):
        near = [s for s, owner in enumerate(self.owners) if self.hosts[owner] == self.hosts[rank]]
        return self.chance.choice([rank, rank, self.chance.choice(near)])

    def bring(self, part, rank):
        if self.hosts[part.rank] == self.hosts[rank] and self.chance.random() < 0.5:
            return part
        slot = self.draft.add_scratch(rank, part)
        if self.draft.collective.lengths == "uniform" and slot.start and self.chance.random() < 0.1:
            slot = replace(slot, start=slot.start - 1)
        self.move(self.stream_near(part.rank), [part], [slot])
        return slot

    def move(self, stream, reads, writes):
        def touch(parts, others):
            return any(
                one.rank == other.rank
                and (one.buffer == Buffer.SCRATCH) == (other.buffer == Buffer.SCRATCH)
                and (one.buffer != Buffer.SCRATCH or abs(one.start - other.start) < one.length)
                for one in parts
                for other in others
            )

        for number, (other, its_reads, its_writes) in reversed(list(enumerate(self.history))):
            if touch(reads + writes, its_writes) or touch(writes, its_reads):
                self.order(number, other, stream)
        for part in reads + writes:
            if part.buffer != Buffer.SCRATCH and part.rank != self.owners[stream]:
                self.order(("entry", part.rank), part.rank, stream)
        self.known[stream].add(len(self.history))
        self.history.append((stream, reads, writes))
        self.draft.add_task(data_task(stream, reads, writes))

    def order(self, event, signaller, waiter):
        if event in self.known[waiter] or self.chance.random() > self.care:
            return
        self.known[waiter] |= self.known[signaller] | {event}
        pair = (self.owners[signaller], self.owners[waiter], "ranks")
        pair = pair if self.chance.random() < 0.2 else (signaller, waiter)
        if pair not in self.channels:
            channel = random_channel(self.chance)
            self.channels[pair] = self.draft.add_channel(channel)
            for _ in range(channel.initial):
                self.draft.add_task(Task(TaskKind.WAIT, waiter, channel=self.channels[pair]))
        self.draft.add_task(Task(TaskKind.SIGNAL, signaller, channel=self.channels[pair]))
        self.draft.add_task(Task(TaskKind.WAIT, waiter, channel=self.channels[pair]))


def nearly_correct(chance):
    plan = Author(chance).write()
    if len(plan) and chance.random() < 0.3:
        return with_tasks(plan, chance.choice(list(mutations(plan))))
    return plan


def nearly_a_scan(chance):
    """Each rank reduces its prefix of the ranks in any order, or else a list close to that."""
    name, ranks = chance.choice(["scan", "exscan"]), chance.choice([2, 3, 3])
    plan = Builder(name, ranks, chunks=2, lengths="uniform", layout=chance.choice(LAYOUTS))
    parts = {}
    for rank in plan.ranks:
        senders = list(range(rank.rank + (name == "scan")))
        if senders and chance.random() < 0.15:
            senders.pop(chance.randrange(len(senders)))
        if rank.output.length and chance.random() < 0.2:
            senders.append(chance.randrange(ranks))
        chance.shuffle(senders)
        sources = [(plan.ranks[sender], int(chance.random() < 0.05)) for sender in senders]
        parts[rank] = [
            [sender.send(sender.input[unit ^ shift], to=rank) for sender, shift in sources]
            for unit in range(2)
        ]
    for rank in plan.ranks:
        for unit, messages in enumerate(parts[rank]):
            terms = [rank.receive(message) for message in messages]
            if len(terms) > 2 and chance.random() < 0.5:
                rank.reduce(terms[:2], terms[1])
                del terms[0]
            if terms:
                rank.reduce(terms, rank.output[unit])
    return plan.build()


def signal_traffic(chance):
    """Balanced signals on shared channels, among writes to scratch that may cross hosts."""
    ranks = chance.randint(1, 3)
    collective = Collective("broadcast", ranks, root=0, lengths="uniform", counts=(1,))
    if chance.random() < 0.3:
        collective = Collective("barrier", ranks, lengths="uniform")
    draft = Draft("traffic", collective, [chance.randrange(2) for _ in range(ranks)])
    streams = [draft.add_stream(rank % ranks) for rank in range(chance.randint(ranks, 5))]
    draft.scratch_sizes = [1] * ranks
    for _ in range(chance.randint(1, 5)):
        draft.add_channel(random_channel(chance))
    stream = 0
    for _ in range(chance.randint(1, 6)):
        stream = stream if chance.random() < 0.7 else chance.choice(streams)
        rank, waiter = draft.stream_ranks[stream], chance.choice(streams)
        if collective.name == "broadcast" and chance.random() < 0.6:
            source = Slice(rank, Buffer.SCRATCH if rank else Buffer.INPUT, 0, 1)
            target = chance.choice([draft.stream_ranks[waiter]] * 3 + [chance.randrange(ranks)])
            draft.add_task(data_task(stream, [source], [Slice(target, Buffer.SCRATCH, 0, 1)]))
        channel = draft.stream_ranks[waiter] % len(draft.channels)
        if chance.random() < 0.5:
            channel = chance.choice([draft.add_channel(), chance.randrange(len(draft.channels))])
        pair = [Task(TaskKind.SIGNAL, stream, channel=channel)] * (chance.random() < 0.95)
        pair.append(Task(TaskKind.WAIT, waiter, channel=channel))
        for task in pair[:: chance.choice([1, 1, 1, -1])]:
            draft.add_task(task)
        stream = waiter
    return draft.build()


def shuffled_names(chance):
    """One stream moves ranges among input, output and scratch: a test of the layout rule."""
    name = chance.choice(["all_reduce", "all_reduce", "gather", "scatter"])
    ranks, units = (1, chance.randint(1, 3)) if name == "all_reduce" else (2, 1)
    root = None if name == "all_reduce" else 0
    collective = Collective(name, ranks, units, root, "uniform", chance.choice(LAYOUTS))
    draft = Draft("names", collective)
    streams = [draft.add_stream(rank) for rank in range(ranks)]
    draft.scratch_sizes[0] = units
    buffers = [
        Slice(r, b, 0, collective.size(r, b))
        for r in streams
        for b in (Buffer.INPUT, Buffer.OUTPUT)
    ]
    buffers = [part for part in buffers if part.length] + [Slice(0, Buffer.SCRATCH, 0, units)]
    tasks = [
        data_task(0, [Slice(peers[0], Buffer.INPUT, source, n)], [Slice(r, Buffer.OUTPUT, at, n)])
        for r in streams
        for at, n, peers, source in collective.requirements(r)
    ]
    for _ in range(chance.randint(0, 4)):
        length = chance.randint(1, units)
        parts = [
            replace(part, start=chance.randint(0, part.length - length), length=length)
            for part in chance.choices(buffers, k=chance.choice([2, 2, 2, 3]))
        ]
        split = chance.randrange(1, len(parts))
        tasks.insert(chance.randint(0, len(tasks)), data_task(0, parts[:split], parts[split:]))
    if chance.random() < 0.2:
        tasks.pop(chance.randrange(len(tasks)))
    if ranks == 2:
        come, leave = draft.add_channel(), draft.add_channel()
        tasks = [
            Task(TaskKind.SIGNAL, 1, channel=come),
            Task(TaskKind.WAIT, 0, channel=come),
            *tasks,
            Task(TaskKind.SIGNAL, 0, channel=leave),
            Task(TaskKind.WAIT, 1, channel=leave),
        ]
    return with_tasks(draft.build(), tasks)


def with_stray_tasks(chance):
    """A nearly correct plan with more copies and reductions, most of which touch spare scratch."""
    author = Author(chance)
    while author.draft.collective.lengths != "uniform" or len(author.owners) > 3:
        author = Author(chance)
    plan, draft = author.write(), author.draft
    spares = [draft.add_scratch(r, Slice(r, Buffer.SCRATCH, 0, 2)) for r in range(plan.ranks)]
    tasks = list(plan)
    for _ in range(chance.randint(1, 4)):
        stream, length = chance.randrange(len(author.owners)), chance.choice([1, 1, 2])
        rank = author.owners[stream]
        places = [spare for spare in spares if author.hosts[spare.rank] == author.hosts[rank]] * 4
        places += [Slice(rank, buffer, 0, plan.size(rank, buffer)) for buffer in Buffer]
        *sources, destination = (
            replace(part, start=part.start + chance.randint(0, part.length - length), length=length)
            for part in chance.choices(
                [part for part in places if part.length >= length], k=chance.choice([2, 2, 3])
            )
        )
        if chance.random() < 0.2:
            sources = [destination]
        elif chance.random() < 0.15:
            destination = chance.choice(spares)[:length]
        tasks.insert(chance.randint(0, len(tasks)), data_task(stream, sources, [destination]))
    return with_tasks(draft.build(), tasks)


def crowded_scratch(chance):
    """Three streams of one rank pass its data through two cells, with a few signals between."""
    draft = Draft("crowd", Collective("all_reduce", 1, 1, None, "uniform", chance.choice(LAYOUTS)))
    streams = [draft.add_stream(0) for _ in range(3)]
    draft.scratch_sizes[0] = 2
    source, output = Slice(0, Buffer.INPUT, 0, 1), Slice(0, Buffer.OUTPUT, 0, 1)
    cells = [Slice(0, Buffer.SCRATCH, start, 1) for start in range(2)]
    moves = [(source, cells[0]), (cells[0], output)]
    for _ in range(chance.randint(1, 4)):
        move = chance.choice([*cells, source, output]), chance.choice([*cells * 4, source, output])
        moves.insert(chance.randint(0, len(moves)), move)
    stream = 0
    for read, written in moves:
        last, stream = stream, chance.choice(streams)
        if last != stream and chance.random() < 0.7:
            channel = draft.add_channel()
            draft.add_task(Task(TaskKind.SIGNAL, last, channel=channel))
            draft.add_task(Task(TaskKind.WAIT, stream, channel=channel))
        draft.add_task(data_task(stream, [read], [written]))
    return draft.build()


def counted_gather(chance):
    """Two ranks announce their blocks on one counter, which the root may not await in full."""
    hosts = [0, chance.randrange(2), chance.randrange(2)]
    plan = Builder("gather", 3, root=0, chunks=2, hosts=hosts, layout="separate")
    root, counter = plan.root, plan.channel()
    root.copy(root.input, root.output[:2])
    for part in chance.choice([[slice(0, 2)], [slice(0, 1), slice(1, 2)]]):
        slots = {rank: root.scratch(rank.input[part]) for rank in root.peers}
        for rank, slot in slots.items():
            if part.start and chance.random() < 0.8:
                root.signal(rank)
                rank.wait(root)
            rank.copy(rank.input[part], slot)
            rank.signal(counter)
        steps = [None, None, *slots]
        if chance.random() < 0.2:
            chance.shuffle(steps)
        for rank in steps:
            if rank is None:
                root.wait(counter)
            else:
                root.copy(slots[rank], root.output[2 * rank.rank :][part])
    return plan.build()
