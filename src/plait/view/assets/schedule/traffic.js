// The panels that say how much each rank sends to each, and what that puts on a topology's links.
"use strict";

const MATRIX = { side: 340, margin: 20, largestCell: 40 }; // pixels

class Traffic {
  constructor(viewer) {
    this.viewer = viewer;
    this.canvas = byId("matrix");
    this.canvas.onpointermove = (event) => this.describe(this.cellAt(event));
    this.canvas.onpointerleave = () => this.describe(this.chosen);
    this.canvas.onclick = (event) => this.choose(this.pairAt(this.cellAt(event)));
  }

  load({ traffic, ranks }) {
    Object.assign(this, traffic, { ranks });
    this.byCell = new Map(this.pairs.map((pair) => [pair[0] * ranks + pair[1], pair]));
    this.cell = Math.min((MATRIX.side - MATRIX.margin) / ranks, MATRIX.largestCell);
    this.canvas.hidden = byId("pairs-panel").hidden = !this.pairs.length;
    const link = (pair) => element("button", { className: "link", onclick: () => this.choose(pair) }, this.words(pair));
    fill(byId("pairs"), [pagedList(this.pairs, link, { className: "chain" })]);
    this.chosen = null;
    this.paint();
  }

  reset() {
    if (!this.chosen) return;
    this.chosen = null;
    this.paint();
  }

  cellAt({ offsetX, offsetY }) {
    const cell = [offsetY, offsetX].map((at) => Math.floor((at - MATRIX.margin) / this.cell));
    return cell.every((rank) => rank >= 0 && rank < this.ranks) ? cell : null;
  }

  pairAt(cell) {
    return cell && this.byCell.get(cell[0] * this.ranks + cell[1]);
  }

  words(cell) {
    return `rank ${cell[0]} → rank ${cell[1]}: ${this.pairAt(cell)?.[3] ?? "nothing"}`;
  }

  describe(cell) {
    const whole = this.pairs.length ? `${this.total} in all. Rows send to columns.` : "No data passes between ranks.";
    byId("matrix-cell").textContent = cell ? this.words(cell) : whole;
  }

  choose(pair) {
    const isNew = pair && pair !== this.chosen;
    this.viewer.highlight(isNew ? { colour: "traced", tasks: new Set(pair[4]), links: [] } : null);
    this.chosen = isNew ? pair : null;
    this.paint();
  }

  paint() {
    const { canvas, cell, ranks, pairs, chosen } = this;
    const { palette } = this.viewer.chart;
    const at = (rank) => MATRIX.margin + rank * cell;
    const side = Math.ceil(at(ranks)) + 1;
    canvas.style.width = canvas.style.height = `${side}px`;
    canvas.width = canvas.height = side * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "10px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
    pen.fillStyle = palette.muted;
    const stride = 2 ** Math.max(0, Math.ceil(Math.log2((7 * String(ranks).length + 4) / cell)));
    for (let rank = 0; rank < ranks; rank += stride) {
      pen.fillText(rank, at(rank + 0.5), MATRIX.margin / 2);
      pen.fillText(rank, MATRIX.margin / 2, at(rank + 0.5), MATRIX.margin - 2);
    }
    pen.fillStyle = palette.page;
    pen.fillRect(at(0), at(0), ranks * cell, ranks * cell);

    const size = Math.max(1, cell > 6 ? cell - 1 : cell);
    const most = pairs[0]?.[2];
    const hasNumbers = this.viewer.plan.hasWholeUnits && 6 * String(most).length < cell;
    for (const [sender, receiver, units] of pairs) {
      const strength = 0.15 + (0.85 * units) / most;
      Object.assign(pen, { fillStyle: palette.accent, globalAlpha: strength });
      pen.fillRect(at(receiver), at(sender), size, size);
      Object.assign(pen, { fillStyle: strength > 0.7 ? palette.page : palette.text, globalAlpha: 1 });
      if (hasNumbers) pen.fillText(units, at(receiver) + size / 2, at(sender) + size / 2 + 0.5);
    }
    pen.strokeStyle = palette.line;
    pen.strokeRect(at(0) - 0.5, at(0) - 0.5, ranks * cell + 1, ranks * cell + 1);
    Object.assign(pen, { strokeStyle: palette.text, lineWidth: 2 });
    if (chosen) pen.strokeRect(at(chosen[1]), at(chosen[0]), size, size);
    this.describe(chosen);
  }
}

function linkDetails({ facts, links }) {
  const row = ({ name, load, bandwidth, busy }) => [
    element("code", {}, name),
    element("progress", { value: busy, ariaLabel: `Busy share of ${name}`, className: busy === 1 ? "busiest" : "" }),
    element("span", {}, `${Math.floor(100 * busy + 1e-9)}%`),
    element("span", { className: "muted" }, `${load} at ${bandwidth}`),
  ];
  return [
    element("p", {}, facts),
    pagedList(links, row, { className: "chain loads" }),
    remark("A bar is the share of the time for which the link is busy. After it come its load and its bandwidth."),
  ];
}
