"""The algorithms that SCCL's and msccl-tools' solvers save as JSON; see docs/checker/sccl.md."""

from collections import Counter
from collections.abc import Iterable, Iterator

from plait._formats.sccl.document import Algorithm, decode
from plait._formats.sccl.lowering import Lowering
from plait._formats.sccl.purpose import purpose_of
from plait._formats.schedule import Case, Claim, Schedule, Source
from plait._util.text import counted
from plait.errors import PlanError
from plait.plan.collective import CUSTOM
from plait.plan.finding import few_of_each_kind


def read(source: Source, claim: Claim) -> Iterable[Schedule]:
    algorithm = decode(source.text)
    purpose = purpose_of(algorithm)
    stated = purpose.collective
    if claim.collective not in (None, stated.name) or claim.root not in (None, stated.root):
        root = "" if stated.root is None else f" with root {stated.root}"
        raise PlanError(f"the algorithm's chunks state that it is for {stated.name}{root}")
    lowering = Lowering(algorithm, purpose, source.path)
    warnings, notes = list(_overloads(algorithm))[:1], []
    if lowering.replacements:
        warnings.append(
            "a rank receives a sum that includes what it holds, and Plait keeps just one of the "
            f"two; `msccl ncclize` would add them; at {lowering.replacements[0]}"
        )
    if stated.name == CUSTOM:
        notes.append("the collective is none of Plait's, so the reader checks its postconditions")
    return [
        Schedule(
            (Case(lowering.plan),),
            sum(len(step.sends) for step in algorithm.steps),
            findings=few_of_each_kind(lowering.unmet() if stated.name == CUSTOM else ()),
            warnings=tuple(warnings),
            notes=tuple(notes),
        )
    ]


def _overloads(algorithm: Algorithm) -> Iterator[str]:
    """Steps that ask more of the file's own topology than it has."""
    links, switches = algorithm.topology.links, algorithm.topology.switches
    loads = [Counter((send[1], send[2]) for send in step.sends) for step in algorithm.steps]
    if period := algorithm.instance.pipeline:  # Steps that lie a period apart run at once.
        for index in reversed(range(len(loads) - period)):
            loads[index] += loads[index + period]
    for number, (step, load) in enumerate(zip(algorithm.steps, loads, strict=True), 1):
        uses = [
            (f"the link from rank {sender} to rank {receiver}", count, links[receiver][sender])
            for (sender, receiver), count in load.items()
        ]
        for senders, receivers, bandwidth, name in switches:
            total = sum(
                n for pair, n in load.items() if pair[0] in senders and pair[1] in receivers
            )
            uses.append((f"switch {name[:40]!r}", total, bandwidth))
        for what, count, bandwidth in uses:
            if count > bandwidth * step.rounds:
                yield (
                    f"step {number} sends {counted(count, 'chunk')} through {what}, which takes "
                    f"{bandwidth * step.rounds:g} in {counted(step.rounds, 'round')}"
                )
