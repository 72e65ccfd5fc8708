"""From steps to a plan. A rank is one stream, which in each step sends and then receives.

In SCCL a send gives the receiver all chunks that the sender has at an address, and having a chunk
twice is the same as having it once. With sums it is not. So what arrives is kept if it includes
all that the receiver holds, dropped if it brings nothing new, and otherwise added.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from plait._formats.sccl.document import Algorithm, Step
from plait._formats.sccl.purpose import Purpose
from plait._formats.terms import FileTerms
from plait.plan import Buffer, Draft, Slice, Task, TaskKind
from plait.plan.finding import Finding

Addresses = dict[tuple[int, Buffer], list[int]]  # of each unit, by rank and buffer


class Held(NamedTuple):
    """What a rank has at an address."""

    unit: Slice
    chunks: int  # a bit for each
    is_doubled: bool = False


class AddressTerms(FileTerms):
    unwritten_output = "uninitialized"

    def __init__(self, ranks: int, channels: Sequence[str], addresses: Addresses) -> None:
        super().__init__(["steps"] * ranks, channels, "chunk")
        self._addresses = addresses

    def range(self, part: Slice) -> str:
        addresses = self._addresses[part.rank, part.buffer][part.start : part.start + part.length]
        if not addresses:
            return str(part)
        which = f"address {addresses[0]}" + f" to {addresses[-1]}" * (len(addresses) > 1)
        return f"rank {part.rank} {part.buffer.name.lower()} {which}"


class Lowering:
    def __init__(self, algorithm: Algorithm, purpose: Purpose, path: Path) -> None:
        self.replacements: list[str] = []  # the places of sums that are not added
        self._purpose, self._file = purpose, path.name
        name = "".join(filter(str.isprintable, algorithm.name[:200])).strip()
        self._draft = draft = Draft(name or path.stem, purpose.collective)
        self._addresses: Addresses = defaultdict(list)
        self._held: dict[tuple[int, int], Held] = {}
        self._outputs: dict[tuple[int, int], Slice] = {}
        self._is_combining = any(bits > 1 for own in purpose.inputs for bits in own.values())
        channel_names: list[str] = []

        @cache
        def channel(sender: int, receiver: int) -> int:
            channel_names.append(f"the link from rank {sender} to rank {receiver}")
            return draft.add_channel()

        self._channel = channel
        for rank, (inputs, outputs) in enumerate(zip(purpose.inputs, purpose.outputs, strict=True)):
            draft.add_stream(rank)
            for address, chunks in inputs.items():
                self._held[rank, address] = Held(self._unit(rank, Buffer.INPUT, address), chunks)
            for address in outputs:
                self._outputs[rank, address] = self._unit(rank, Buffer.OUTPUT, address)
        for number, step in enumerate(algorithm.steps, 1):
            self._add_step(number, step)
        for (rank, address), output in self._outputs.items():
            if (held := self._held.get((rank, address))) and held.unit != output:
                origin = f"{self._file}: rank {rank}, own address {address}"
                self._move([held.unit], output, origin)
        self.plan = draft.build(AddressTerms(len(purpose.inputs), channel_names, self._addresses))

    def unmet(self) -> Iterator[Finding]:
        """For a collective that a plan cannot state."""
        for rank, outputs in enumerate(self._purpose.outputs):
            for address, wanted in outputs.items():
                held = self._held.get((rank, address))
                if not held or wanted & ~held.chunks:
                    problem = "lacks a chunk that its postcondition names"
                elif held.is_doubled or held.chunks != wanted:
                    problem = "counts a chunk twice, or one that its postcondition does not name"
                else:
                    continue
                message = f"rank {rank} output address {address} {problem}"
                yield Finding("wrong-result", message, (f"rank {rank}, exit",))

    def _add_step(self, number: int, step: Step) -> None:
        messages = []
        for address, sender, receiver in step.sends:
            origin = f"{self._file}: rank {sender}, step {number}, send of {address} to {receiver}"
            held = self._held.get((sender, address))
            held = held or Held(self._unit(sender, Buffer.SCRATCH, address), 0)
            messages.append(held._replace(unit=self._unit(receiver, Buffer.SCRATCH, address)))
            self._move([held.unit], messages[-1].unit, origin)
            channel = self._channel(sender, receiver)
            self._draft.add_task(Task(TaskKind.SIGNAL, sender, channel=channel, origin=origin))
        for (address, sender, receiver), message in zip(step.sends, messages, strict=True):
            origin = f"{self._file}: rank {receiver}, step {number}, {address} from {sender}"
            channel = self._channel(sender, receiver)
            self._draft.add_task(Task(TaskKind.WAIT, receiver, channel=channel, origin=origin))
            self._receive((receiver, address), message, origin)

    def _receive(self, place: tuple[int, int], message: Held, origin: str) -> None:
        held, sources = self._held.get(place), [message.unit]
        if held and held.chunks:
            shared = held.chunks & message.chunks
            if shared and shared in (held.chunks, message.chunks) and self._is_combining:
                self.replacements.append(origin)
            if shared == message.chunks:
                return
            if shared != held.chunks:
                sources.insert(0, held.unit)
                is_doubled = bool(shared) or held.is_doubled or message.is_doubled
                message = Held(message.unit, held.chunks | message.chunks, is_doubled)
        home = self._outputs.get(place, message.unit)
        if sources != [home]:
            self._move(sources, home, origin)
        self._held[place] = message._replace(unit=home)

    def _unit(self, rank: int, buffer: Buffer, address: int) -> Slice:
        """The buffer's next."""
        addresses = self._addresses[rank, buffer]
        addresses.append(address)
        self._draft.scratch_sizes[rank] += buffer == Buffer.SCRATCH
        return Slice(rank, buffer, len(addresses) - 1, 1)

    def _move(self, sources: list[Slice], destination: Slice, origin: str) -> None:
        kind = TaskKind.COPY if len(sources) == 1 else TaskKind.REDUCE
        stream = sources[0].rank
        self._draft.add_task(Task(kind, stream, tuple(sources), (destination,), origin=origin))
