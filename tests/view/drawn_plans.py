"""Plans for the viewer's tests."""

from plait import check_plan
from plait.cli.show import _drawings
from plait.plan import Buffer, Builder, Collective, Draft, Slice, Task, TaskKind
from plait.schedules.verdict import check_file
from plait.view.schedule import Drawing


def drawing(plan):
    return Drawing(plan.name, plan, check_plan(plan).findings)


def racing(ranks=2):
    """The last rank reads its message before it waits for it. The others are in order."""
    plan = Builder("broadcast", ranks, root=0, name="racing")
    for rank in plan.ranks[1:]:
        slot = rank.scratch(plan.root.input)
        plan.root.copy(plan.root.input, slot)
        plan.root.signal(rank)
        if rank is plan.ranks[-1]:
            rank.copy(slot, rank.output)
            rank.wait(plan.root)
        else:
            rank.wait(plan.root)
            rank.copy(slot, rank.output)
    return plan.build()


def circular_wait():
    """Tasks 2r and 2r + 1 are the wait and the signal of rank r."""
    plan = Builder("barrier", 3, name="circular")
    for rank in plan.ranks:
        rank.wait(rank.peer(-1))
        rank.signal(rank.peer(1))
    return plan.build()


def full_channels():
    """Each rank signals twice before it waits, on a channel that holds one signal."""
    plan = Builder("barrier", 2, name="full")
    channels = [plan.channel(capacity=1) for _ in plan.ranks]
    for rank, out, back in zip(plan.ranks, channels, channels[::-1], strict=True):
        rank.signal(out), rank.signal(out), rank.wait(back), rank.wait(back)
    return plan.build()


def full_fifos(path):
    """Drawings of a file whose ranks send three chunks into a FIFO for two, and then receive."""

    def step(number, kind, offset):
        return (
            f'<step s="{number}" type="{kind}" srcbuf="i" srcoff="{offset}" dstbuf="o" '
            f'dstoff="{offset}" cnt="1" depid="-1" deps="-1" hasdep="0"/>'
        )

    lines = [
        '<algo proto="Simple" nchannels="1" nchunksperloop="3" ngpus="2" coll="custom" '
        'inplace="1" outofplace="1">'
    ]
    for rank in range(2):
        lines += [
            f'<gpu id="{rank}" i_chunks="3" o_chunks="3" s_chunks="0">',
            f'<tb id="0" send="{1 - rank}" recv="{1 - rank}" chan="0">',
            *(step(number, kind, number % 3) for number, kind in enumerate("sssrrr")),
            "</tb></gpu>",
        ]
    path.write_text("\n".join([*lines, "</algo>"]))
    (verdict,) = check_file(path)
    return _drawings(path.name, verdict)


def transfers(count, *, in_turn):
    """One rank copies 1,000 bytes at a time, each on a stream of its own."""
    sizes = (1000 * count,) * 2
    draft = Draft("transfers", Collective("custom", 1, 1, None, "uniform", "separate", sizes))
    main = draft.add_stream(0)
    for start in range(0, 1000 * count, 1000):
        stream = draft.add_stream(0)
        go, done = draft.add_channel(), draft.add_channel()
        ends = [(Slice(0, buffer, start, 1000),) for buffer in (Buffer.INPUT, Buffer.OUTPUT)]
        if in_turn:
            draft.add_task(Task(TaskKind.SIGNAL, main, channel=go))
            draft.add_task(Task(TaskKind.WAIT, stream, channel=go))
        draft.add_task(Task(TaskKind.COPY, stream, *ends))
        if in_turn:
            draft.add_task(Task(TaskKind.SIGNAL, stream, channel=done))
            draft.add_task(Task(TaskKind.WAIT, main, channel=done))
    return draft.build()
