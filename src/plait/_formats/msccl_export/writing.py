"""The text of the file. The loaders' own parsers take no declaration, tab or entity."""

import re
from collections.abc import Callable, Iterator
from functools import cache

from plait._formats.msccl_export.limits import channels_of
from plait._formats.msccl_export.operation import BUFFER_SPAN, Block
from plait._formats.msccl_export.shape import SPELLINGS, Shape
from plait.plan import Buffer

MAX_NAME = 63
# RCCL reads 0 as "no limit" and MSCCL as "never", so the file gives a size that no call reaches.
MAX_BYTES = 1 << 40
NOP = 'type="nop" srcbuf="i" srcoff="-1" dstbuf="o" dstoff="-1" cnt="0"'


def write(name: str, shape: Shape, gpus: list[list[Block]], scratch: list[int]) -> str:
    label = re.sub(r"[^A-Za-z0-9_.+-]+", "_", name)[:MAX_NAME] or "plan"
    lines = [
        f'<algo name="{label}" proto="Simple" nchannels="{channels_of(gpus)}" '
        f'nchunksperloop="{shape.chunks}" ngpus="{len(gpus)}" '
        f'coll="{SPELLINGS[shape.collective.name]}" inplace="{shape.in_place:d}" '
        f'outofplace="{shape.out_of_place:d}" minBytes="0" maxBytes="{MAX_BYTES}">'
    ]

    @cache
    def ranges(source: int, destination: int) -> str:
        return f"{_range('src', source)} {_range('dst', destination)}"

    for rank, blocks in enumerate(gpus):
        lines.append(
            f'  <gpu id="{rank}" i_chunks="{shape.declared(Buffer.INPUT)}" '
            f'o_chunks="{shape.declared(Buffer.OUTPUT)}" s_chunks="{scratch[rank]}">'
        )
        for block in blocks:
            lines.append(
                f'    <tb id="{block.id}" send="{block.send}" recv="{block.recv}" '
                f'chan="{block.channel}">'
            )
            lines += _steps(block, ranges)
            lines.append("    </tb>")
        lines.append("  </gpu>")
    return "\n".join([*lines, "</algo>\n"])


def _range(side: str, address: int) -> str:
    buffer, offset = divmod(address, BUFFER_SPAN)
    return f'{side}buf="{"ios"[buffer]}" {side}off="{offset}"'


def _steps(block: Block, ranges: Callable[[int, int], str]) -> Iterator[str]:
    for step in block.steps:
        operation = step.operation
        waits = [f'depid="{each.block.id}" deps="{each.number}"' for each in step.waits]
        last = waits.pop() if waits else 'depid="-1" deps="-1"'
        for number, wait in enumerate(waits, step.number - len(waits)):
            yield f'      <step s="{number}" {NOP} {wait} hasdep="0"/>'
        # An address that a step does not use repeats the other, so it is within bounds too.
        if step.is_send:
            action = f'type="s" {ranges(operation.sent, operation.sent)}'
        else:
            action = f'type="{operation.type}" {ranges(operation.source, operation.destination)}'
        yield (
            f'      <step s="{step.number}" {action} cnt="{operation.count}" {last} '
            f'hasdep="{step.publishes:d}"/>'
        )
