"""The arena drawn with time against offset: in characters, and on a page."""

from pathlib import Path

import numpy as np

from plait._util.sizes import rounded_size
from plait.graph import description
from plait.graph.interface import LANES
from plait.graph.planner import GraphPlan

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
    for block in description.blocks(plan):
        heights = np.diff(offsets.clip(block.offset, block.offset + block.reserved_bytes))
        # Rounded, or the error in a column's edge would count as cover.
        area = np.outer(heights, np.diff(times.clip(block.lower, block.upper)).round(9))
        letters[area > covered] = block.lane[0].upper() if block.spec else block.lane[0]
        covered = np.maximum(covered, area)
        lanes.add(block.lane)
    labels = {0: "0", ROWS // 2 - 1: rounded_size(top / 2)}
    labels[ROWS - 1] = rounded_size(top)
    lines = [f"{labels.get(row, ''):>{MARGIN - 1}} |{''.join(letters[row])}" for row in range(ROWS)]
    key = ", ".join(f"{lane[0].upper()} {lane}" for lane in LANES if lane in lanes)
    below = ["+" + "-" * columns, f" step 0{steps - 1:>{max(columns - 6, 2)}}"]
    below.append(f" {key}; lower case is workspace")
    return "\n".join([*reversed(lines), *(" " * MARGIN + line for line in below)])


def as_page(plan: GraphPlan, title: str) -> str:
    from plait.view.page import render_page

    blocks = list(description.blocks(plan))
    return render_page(
        ASSETS / "arena.html",
        title,
        styles=[ASSETS / "arena.css"],
        scripts=[ASSETS / "arena.js"],
        world=plan.world,
        sizes=description.size_lines(plan),
        inputs=description.input_lines(plan),
        lanes=[lane for lane in LANES if any(block.lane == lane for block in blocks)],
        headings=description.HEADINGS,
        numeric=description.NUMERIC,
        rows=list(map(description.cells, blocks)),
        arena=description.as_data(plan),
    )
