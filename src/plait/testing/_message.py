"""The message of a failed check."""

import re
from pathlib import Path
from textwrap import indent
from typing import Any

from plait.testkit.reports import phrases
from plait.testkit.results import CaseResult

MAX_ELEMENTS, MAX_SHOWN_VALUES, MAX_DETAIL_LINES = 4, 64, 40
# Of a traceback, only the caller's frames are of interest.
OWN_FRAME = re.compile(rf'  File "{re.escape(str(Path(__file__).parents[1]))}/.*\n(    .*\n)*')
VERBS = {"fail": "differs from the reference", "crash": "crashed", "timeout": "timed out"}


def failure_lines(name: str, label: str, result: CaseResult) -> list[str]:
    troubled = {run.node for run in result.runs if run.outcome != "ok" and not run.is_benchmark}
    subject = "the reference" if troubled == {"reference"} else name
    verb = VERBS.get(result.status, "gave an error")
    lines = [f"{subject} {verb} in case {result.id} ({label})", indent(result.message, "  ")]
    lines += [f"  {key}: {text}" for key, text in phrases.facts(result, MAX_ELEMENTS)]
    for run in result.runs:
        if run.details and not run.is_benchmark:
            shown = "\n".join(
                OWN_FRAME.sub("", run.details).strip().split("\n")[-MAX_DETAIL_LINES:]
            )
            lines += [f"  from the {run.node}:", indent(shown, "    ")]
    return lines


def shrunk_lines(result: CaseResult, tensors: list[Any]) -> list[str]:
    lines = [f"  shrunk: {', '.join(str(list(tensor.shape)) for tensor in tensors)}"]
    for at, tensor in enumerate(tensors):
        if tensor.numel() <= MAX_SHOWN_VALUES:
            lines.append(f"    inputs[{at}] = {tensor.tolist()}")
    worst = list(phrases.worst_elements(result))[:MAX_ELEMENTS]
    return lines + [indent(text, "    ") for text in worst or [result.message]]
