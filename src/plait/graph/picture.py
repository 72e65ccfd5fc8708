"""The arena drawn with time against offset: in characters, and on a page."""

from pathlib import Path

import numpy as np

from plait._util.sizes import rounded_size
from plait.graph import graph_plan
from plait.graph.graph_plan import GraphPlan
from plait.graph.interface import LANES

ASSETS = Path(__file__).with_name("picture_assets")
ROWS = 12
MARGIN = 12
MOST_COLUMNS_PER_STEP = 8


def as_characters(plan: GraphPlan, width: int = 80) -> str:
    """A cell shows the buffer that covers most of it, so small ones may hide behind large ones."""
    steps, top = len(plan.steps), plan.arena_bytes
    if not top:
        return "The arena is empty."
    room = max(width - MARGIN - 2, 16)
    columns = min(room // steps, MOST_COLUMNS_PER_STEP) * steps or room
    times, offsets = np.linspace(0, steps, columns + 1), np.linspace(0, top, ROWS + 1)
    letters, covered = np.full((ROWS, columns), "."), np.zeros((ROWS, columns))
    lanes = set()
    for buffer in graph_plan.buffer_rows(plan):
        heights = np.diff(offsets.clip(buffer.offset, buffer.offset + buffer.reserved_bytes))
        # Rounded, or the error in a column's edge would count as cover.
        area = np.outer(heights, np.diff(times.clip(buffer.lower, buffer.upper)).round(9))
        letters[area > covered] = buffer.lane[0].upper() if buffer.spec else buffer.lane[0]
        covered = np.maximum(covered, area)
        lanes.add(buffer.lane)
    labels = {0: "0", ROWS // 2 - 1: rounded_size(top / 2)}
    labels[ROWS - 1] = rounded_size(top)
    lines = [f"{labels.get(row, ''):>{MARGIN - 1}} |{''.join(letters[row])}" for row in range(ROWS)]
    key = ", ".join(f"{lane[0].upper()} {lane}" for lane in LANES if lane in lanes)
    below = ["+" + "-" * columns, f" step 0{steps - 1:>{max(columns - 6, 2)}}"]
    below.append(f" {key}; lower case is workspace")
    return "\n".join([*reversed(lines), *(" " * MARGIN + line for line in below)])


def as_page(plan: GraphPlan, title: str) -> str:
    from plait.view.page import render_page

    buffers = list(graph_plan.buffer_rows(plan))
    return render_page(
        ASSETS / "arena.html",
        title,
        styles=[ASSETS / "arena.css"],
        scripts=[ASSETS / "arena.js"],
        world=plan.world,
        sizes=graph_plan.size_lines(plan),
        inputs=graph_plan.input_lines(plan),
        lanes=[lane for lane in LANES if any(buffer.lane == lane for buffer in buffers)],
        headings=graph_plan.HEADINGS,
        numeric=graph_plan.NUMERIC,
        rows=list(map(graph_plan.cells, buffers)),
        arena=graph_plan.as_data(plan),
    )
