"""Small algorithms, and a printer for each variant of the dump.

An algorithm maps (rank, queue) to tasks. A task is a name and its arguments, in variant A's
vocabulary; a slice is (buffer, offset, size).
"""

SIZE = 64


def handshake(peer, kind, link="SDMA"):
    return [("Post", peer, link, kind), ("Wait", peer, link, kind)]


def all_reduce(ranks=3):
    """Each rank stages its input, and a side queue sums everybody's into the output."""
    queues = {}
    staged, output = ("INPUT_CCL", 0, SIZE), ("OUTPUT", 0, SIZE)
    for rank in range(ranks):
        queues[rank, 0] = [
            ("LocalCopy", ("INPUT", 0, SIZE), staged),
            ("LocalCopy", ("INPUT", 0, SIZE), output),
            ("LocalPostTo", 1),
            ("LocalWaitFrom", 0),
        ]
        side = queues[rank, 1] = [("LocalWaitFrom", 1)]
        for peer in sorted(set(range(ranks)) - {rank}):
            side += handshake(peer, "READY")
            side += [("ReadReduce", peer, "SDMA", output, staged), *handshake(peer, "FIN")]
        side.append(("LocalPostTo", 0))
    return queues


def send(link, *afterwards):
    """Rank 0 writes from its staging buffer, and then does `afterwards`."""
    staged = ("INPUT_CCL", 0, SIZE)
    return {
        (0, 0): [
            ("LocalCopy", ("INPUT", 0, SIZE), staged),
            ("Wait", 1, link, "READY"),
            ("Write", 1, link, staged, ("OUTPUT", 0, SIZE)),
            ("Post", 1, link, "FIN"),
            *afterwards,
        ],
        (1, 0): [("Post", 0, link, "READY"), ("Wait", 0, link, "FIN")],
    }


def broadcast(ranks, root):
    data = ("INPUT", 0, SIZE)
    queues = {(rank, 0): [] for rank in range(ranks)}
    for rank in sorted(set(range(ranks)) - {root}):
        queues[root, 0] += [("Post", rank, "SDMA", "READY"), ("Wait", rank, "SDMA", "FIN")]
        queues[rank, 0] += [
            ("Wait", root, "SDMA", "READY"),
            ("Read", root, "SDMA", data, data),
            ("Post", root, "SDMA", "FIN"),
        ]
    return queues


def printed(queues, variant="A"):
    lines = []
    for (rank, queue), tasks in sorted(queues.items()):
        if variant == "A":
            lines += ["=" * 55, f"rank id is {rank}"] * (queue == 0)
            lines += ["-" * 55, f"stream/queue id is {queue}"]
        else:
            lines += [f"rankId is : {rank} "] * (queue == 0)
            word = "thread" if variant == "B" else "stream"
            lines.append(f"{word}Idx : {queue}, taskNum : {len(tasks)} ")
        for index, (name, *arguments) in enumerate(tasks):
            if variant == "V3":
                node = _node(rank, queue, name, arguments)
                lines.append(f"rankIdx:{rank}, taskIdx:{index}, {node}")
            elif variant == "B":
                fields = _fields(name, arguments, hex, "notifyId=3, ")
                lines.append(f"rankIdx:{rank}, threadIdx:{queue}, [{name}]:[{fields}]")
            else:
                fields = _fields(name, arguments, str, "")
                lines.append(f"[rankId:{rank}, queueId:{queue}, index:{index}] {name}[{fields}]")
    return "\n".join(lines) + "\n"


def in_test(name, dump):
    return f"[ RUN      ] {name}\n{dump}[       OK ] {name} (1 ms)\n"


def _fields(name, arguments, show, notify_id):
    def part(buffer, offset, size):
        return f"DataSlice[BufferType::{buffer}, offset={show(offset)}, size={show(size)}]"

    if name in ("LocalPostTo", "LocalWaitFrom"):
        return f"topicId={arguments[0]}"
    reduction = "dataType=4, reduceOp=0, " * name.endswith("Reduce")
    if name.startswith("Local"):
        return f"{reduction}srcSlice={part(*arguments[0])}, dstSlice={part(*arguments[1])}"
    peer, link = f"remoteRank={arguments[0]}", f"link=link prototyp=LinkProtoStub::{arguments[1]}"
    if name in ("Post", "Wait"):
        kind = f"notifyType=NotifyTypeStub::{arguments[2]}"
        return f"{peer}, {notify_id}{link}, {kind}, originated tag={name.upper()}"
    slices = f"localSlice={part(*arguments[2])}, remoteSlice={part(*arguments[3])}"
    return f"{peer}, {link}, {reduction}{slices}"


def _node(rank, queue, name, arguments):
    def part(owner, buffer, offset, size):
        return f"rank {owner}, {buffer.split('_')[-1]}, [{offset:#x},{offset + size:#x})"

    is_local = name.startswith("Local")
    peer, protocol = (rank, "INVALID") if is_local else arguments[:2]
    head = f"node=7, rank={rank}, stream={queue}, protocol={protocol}"
    if "Post" in name or "Wait" in name:
        node, ends = ("Record", (rank, peer)) if "Post" in name else ("Wait", (peer, rank))
        slot = arguments[0] if is_local else 2 + (arguments[2] == "FIN")
        notify = "recordRank={0}, waitRank={1}, notifyId={0}0{1}0{2}".format(*ends, slot)
        return f"[Task{node}AICPU] {head}, notify={{{notify}}}"
    source, destination = part(rank, *arguments[-2]), part(peer, *arguments[-1])
    if name.startswith("Read"):
        source, destination = destination, source
    if name.endswith("Reduce"):
        return f"[TaskReduce] {head}, dataType=4, reduceOp=0, src={source}, dst={destination}"
    return f"[TaskTransMem] {head}, src={source}, dst={destination}"
