"""`plait synth`: find the best schedule for a topology, prove it and save it."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plait._util.files import require_writable
from plait._util.text import counted, printable
from plait.errors import ArgumentError

if TYPE_CHECKING:
    from plait.synthesis import Synthesis, Topology

TOPOLOGY_HELP = "A topology's file, or a name such as dgx1 or torus:4x4."
TopologyOption = Annotated[str | None, typer.Option("--topology", metavar="T", help=TOPOLOGY_HELP)]


def synth(
    topology: Annotated[str, typer.Argument(metavar="TOPOLOGY", help=TOPOLOGY_HELP)],
    collective: Annotated[
        str, typer.Option(help="all_gather, reduce_scatter, all_reduce, broadcast or reduce.")
    ] = "all_gather",
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", help="Save it: MSCCL XML for .xml, JSON for .json, else text."
        ),
    ] = None,
    root: Annotated[
        int | None, typer.Option(help="Of a broadcast or reduce; 0 if not given.")
    ] = None,
    max_chunks: Annotated[
        int | None, typer.Option(min=1, help="Cut each rank's block into at most so many chunks.")
    ] = None,
    failed: Annotated[
        list[str] | None,
        typer.Option("--without", metavar="A-B", help="A link that has failed. Repeatable."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON.")] = False,
) -> None:
    """Find the schedule with the most bandwidth on a topology."""
    from plait import save_plan
    from plait.cli.scores import cut_lines, score_fields, score_lines
    from plait.synthesis import load_topology, synthesize

    if output:
        require_writable("-o", output, sources=[topology])
    chosen = _without(load_topology(topology), failed or [])
    found = synthesize(chosen, collective, root=root, max_chunks=max_chunks)
    warnings = save_plan(found.plan, output) if output else []
    plan = found.plan
    if as_json:
        fields = {
            "collective": plan.collective.name,
            "ranks": plan.ranks,
            "root": plan.collective.root,
        }
        fields |= {
            "verdict": "ok",
            "chunks": found.chunks,
            "loss": str(found.loss),
            **score_fields(found.score),
        }
        typer.echo(json.dumps({**fields, "output": output and str(output), "warnings": warnings}))
        return
    blocks = "for each rank" if plan.collective.root is None else "in all"
    facts = f"{counted(plan.ranks, 'rank')}, {counted(found.chunks, 'chunk')} {blocks}"
    details = [*score_lines(found.score), *_loss(found), *cut_lines(found.score, chosen)]
    details += [f"warning: {warning}" for warning in warnings]
    details += [f"saved as {output}"] if output else []
    title = f"{chosen.name}: proved ({plan.collective.name}, {facts})"
    typer.echo(printable("\n  ".join([title, *details])))


def _without(topology: "Topology", failed: list[str]) -> "Topology":
    nodes = {str(node): node for node in topology.nodes}
    pairs = []
    for text in failed:
        # A switch's name may have a hyphen too.
        splits = [
            (text[: it.start()].strip(), text[it.end() :].strip())
            for it in re.finditer("[-,:]", text)
        ]
        ends = [(nodes[one], nodes[other]) for one, other in splits if {one, other} <= nodes.keys()]
        if len(ends) != 1:
            raise ArgumentError(f"--without is {text!r}; allowed: two nodes, as in 0-1 or 3-net")
        pairs += ends
    return topology.without(*pairs) if pairs else topology


def _loss(found: "Synthesis") -> list[str]:
    if not found.loss:
        return []
    return [
        f"the limit of {counted(found.max_chunks, 'chunk')} loses {float(found.loss):.2%} of the "
        "bandwidth; --max-chunks sets it"
    ]
