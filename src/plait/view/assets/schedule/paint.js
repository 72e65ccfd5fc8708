// Paints one frame of a chart: only what is in view, and no more boxes than there are pixels.
"use strict";

const MAX_ARROWS = 2500;
const DIMMED = 0.4;
const COLOURS = [...KINDS, ..."page panel line text muted accent bad arrow critical traced".split(" ")];

/** The page's colours as a canvas takes them, and the hatching of tasks that never run. */
function readPalette() {
  const probe = document.body.appendChild(element("i", { hidden: true }));
  const palette = {};
  for (const name of COLOURS) {
    probe.style.color = `var(--${name})`;
    palette[name] = getComputedStyle(probe).color;
  }
  probe.remove();
  const pen = element("canvas", { width: 6, height: 6 }).getContext("2d");
  pen.strokeStyle = palette.muted;
  pen.globalAlpha = 0.7;
  pen.stroke(new Path2D("M-1 7L7 -1"));
  return { ...palette, hatching: pen.createPattern(pen.canvas, "repeat") };
}

class Frame {
  constructor(chart) {
    const { plan, lanes, palette, rowHeight, height, scroller } = chart;
    Object.assign(this, { chart, plan, lanes, palette, pen: chart.canvas.getContext("2d") });
    const first = Math.floor(scroller.scrollTop / rowHeight);
    const shown = lanes.rows.slice(first, first + Math.ceil(height / rowHeight) + 1);
    this.rows = shown.map((lane, index) => ({ ...lane, row: first + index }));
    this.opacity = chart.focus ? DIMMED : 1;
  }

  paint() {
    const { pen, chart } = this;
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.textBaseline = "middle";
    this.rectangle("page", 0, 0, chart.width, chart.height);
    this.bands(0, chart.width);
    for (const tick of this.ticks()) this.rectangle("line", chart.x(tick), 0, 0.5, chart.height);
    pen.globalAlpha = this.opacity;
    if (chart.showsCritical && !chart.focus?.hidesSignals) this.criticalPath();
    for (const lane of this.rows) this.lane(lane);
    this.areArrowsHidden = chart.showsArrows && !chart.focus?.hidesSignals && !this.signals();
    pen.globalAlpha = 1;
    for (const task of chart.blamed) if (!chart.focus) this.outline(task, "bad", 1.5);
    if (chart.focus) this.focus(chart.focus);
    if (chart.hovered !== NO_TASK) this.choice(chart.hovered, "muted");
    if (chart.selected !== NO_TASK) this.choice(chart.selected, "text");
    this.names();
    this.ruler();
    return this;
  }

  rectangle(colour, x, y, width, height) {
    this.pen.fillStyle = this.palette[colour];
    this.pen.fillRect(x, y, width, height);
  }

  text(text, colour, x, y, width, weight = 400) {
    const { pen } = this;
    pen.font = `${weight} ${this.chart.rowHeight < 16 ? 10 : 12}px system-ui, sans-serif`;
    pen.fillStyle = this.palette[colour];
    let shown = text.slice(0, Math.max(1, width / 3));
    while (shown.length > 1 && pen.measureText(shown).width > width) shown = `${shown.slice(0, -2)}…`;
    pen.fillText(shown, x, y);
  }

  startsRank({ row, rank }) {
    return this.lanes.rows[row - 1]?.rank !== rank;
  }

  bands(x, width) {
    for (const lane of this.rows) {
      const y = this.chart.y(lane.row);
      this.rectangle(lane.rank % 2 ? "panel" : "page", x, y, width, this.chart.rowHeight);
      if (this.startsRank(lane)) this.rectangle("line", x, y, width, 0.5);
    }
  }

  isInView({ x, y, width, height }) {
    const { chart } = this;
    return x + width >= chart.gutter && x <= chart.width && y + height >= 0 && y <= chart.height;
  }

  lane({ tasks, row }) {
    const { chart, plan } = this;
    const { start, end } = this.lanes.axis;
    const middle = chart.y(row + 0.5);
    const paintedTo = KINDS.map(() => -Infinity);
    for (const task of tasks) {
      const [kind, previous] = [plan.tasks.kind[task], plan.previous[task]];
      const right = chart.x(end[task]);
      if (right < chart.gutter || right < paintedTo[kind] + 1) continue;
      const idleFrom = chart.x(previous === NO_TASK ? start[task] : end[previous]);
      if (idleFrom > chart.width) continue;
      const idle = Math.min(chart.x(start[task]), chart.width) - Math.max(idleFrom, 0);
      if (idle > 1) this.rectangle("wait", Math.max(idleFrom, 0), middle - 1, idle, 2);
      this.task(task);
      paintedTo[kind] = right;
    }
  }

  task(task) {
    const { pen, plan } = this;
    const box = this.chart.boxOf(task);
    if (!box || !this.isInView(box)) return;
    const kind = KINDS[plan.tasks.kind[task]];
    for (const colour of plan.tasks.runs[task] ? [kind] : [kind, "hatching"]) {
      if (box.width < 6) {
        this.rectangle(colour, box.x, box.y, box.width, box.height);
      } else {
        pen.fillStyle = this.palette[colour];
        this.trace(box, 0);
        pen.fill();
      }
    }
    const left = Math.max(box.x, this.chart.gutter);
    const room = Math.min(box.x + box.width, this.chart.width) - left;
    if (room < 16 || box.height < 10) return;
    const label = room > 130 ? plan.summary(task) : room > 52 ? kind : kind[0].toUpperCase();
    pen.textAlign = "center";
    this.text(label, "text", left + room / 2, box.y + box.height / 2 + 0.5, room - 6);
    pen.textAlign = "left";
  }

  trace({ x, y, width, height }, margin) {
    this.pen.beginPath();
    this.pen.roundRect(x - margin, y - margin, width + 2 * margin, height + 2 * margin, 3);
  }

  outline(task, colour, lineWidth, gap = 0) {
    const box = this.chart.boxOf(task);
    if (!box || !this.isInView(box)) return;
    Object.assign(this.pen, { strokeStyle: this.palette[colour], lineWidth });
    this.trace(box, gap + lineWidth / 2);
    this.pen.stroke();
  }

  /** The ends of an arrow between two tasks, or null if it cannot be seen. */
  route(from, to) {
    const [a, b] = [this.chart.boxOf(from), this.chart.boxOf(to)];
    if (!a || !b) return null;
    const [x1, x2] = [a.x + a.width / 2, b.x + b.width / 2];
    const down = this.lanes.rowOf(to) - this.lanes.rowOf(from);
    const y1 = down > 0 ? a.y + a.height : a.y;
    const y2 = down < 0 ? b.y + b.height : b.y;
    const [x, y] = [Math.min(x1, x2), Math.min(y1, y2)];
    const bounds = { x, y, width: Math.abs(x2 - x1), height: Math.abs(y2 - y1) };
    return this.isInView(bounds) ? { x1, y1, x2, y2, isLevel: down === 0 } : null;
  }

  arrow(route, colour, lineWidth, headSize) {
    if (!route) return;
    const { pen, palette } = this;
    const { x1, y1, x2, y2, isLevel } = route;
    const [viaX, viaY] = [(x1 + x2) / 2, (y1 + y2) / 2 - (isLevel ? this.chart.rowHeight / 2 : 0)];
    Object.assign(pen, { strokeStyle: palette[colour], fillStyle: palette[colour], lineWidth });
    pen.beginPath();
    pen.moveTo(x1, y1);
    if (isLevel) pen.quadraticCurveTo(viaX, viaY, x2, y2);
    else pen.lineTo(x2, y2);
    pen.stroke();
    if (!headSize) return;
    const angle = Math.atan2(y2 - viaY, x2 - viaX);
    pen.beginPath();
    pen.moveTo(x2, y2);
    for (const side of [angle - 0.42, angle + 0.42]) {
      pen.lineTo(x2 - headSize * Math.cos(side), y2 - headSize * Math.sin(side));
    }
    pen.fill();
  }

  /** False if there are too many in view to tell apart. */
  signals() {
    const { pen, plan } = this;
    const arrows = [];
    const rows = new Set(this.rows.map(({ row }) => row));
    const isOnScreen = (task) => rows.has(this.lanes.rowOf(task));
    for (const wait of plan.waits) {
      if (!isOnScreen(wait) && !isOnScreen(plan.partner[wait])) continue;
      const route = this.route(plan.partner[wait], wait);
      if (route && arrows.push([route, plan.tasks.runs[wait]]) > MAX_ARROWS) return false;
    }
    const isCrowded = arrows.length > MAX_ARROWS / 8;
    pen.globalAlpha = this.opacity * (isCrowded ? 0.3 : 0.75);
    for (const [route, runs] of arrows) {
      pen.setLineDash(runs ? [] : [3, 3]);
      this.arrow(route, "arrow", 1, isCrowded ? 0 : 6);
    }
    pen.setLineDash([]);
    return true;
  }

  criticalPath() {
    const { critical, previous } = this.plan;
    const lineWidth = this.chart.rowHeight < 16 ? 2 : 3;
    critical.forEach((task, index) => {
      const before = critical[index - 1] ?? previous[task];
      if (before !== previous[task]) this.arrow(this.route(before, task), "critical", lineWidth, 0);
      const box = this.chart.boxOf(task);
      if (!box || !this.isInView(box)) return;
      this.rectangle("critical", box.x - 1, box.y + box.height, box.width + 2, lineWidth);
    });
  }

  focus({ tasks, links, colour, isUnordered }) {
    const isFew = tasks.size < MAX_ARROWS;
    const painted = new Set();
    for (const task of tasks) {
      const box = this.chart.boxOf(task);
      if (!box || !this.isInView(box)) continue;
      const pixel = Math.round(box.y) * this.chart.width + Math.round(box.x);
      if (painted.has(pixel)) continue;
      painted.add(pixel);
      if (box.width < 4 && !isFew) {
        this.rectangle(colour, box.x, box.y, box.width, box.height);
      } else {
        this.task(task);
        this.outline(task, colour, 2);
      }
    }
    this.pen.setLineDash(isUnordered ? [6, 4] : []);
    const routes = links.map(([from, to]) => this.route(from, to)).filter(Boolean);
    for (const route of routes.slice(0, MAX_ARROWS)) {
      this.arrow(route, colour, isFew ? 2 : 1, isUnordered || !isFew ? 0 : 9);
    }
    this.pen.setLineDash([]);
  }

  choice(task, colour) {
    const { focus, blamed } = this.chart;
    const partner = this.plan.partner[task];
    this.task(task);
    this.outline(task, colour, 1.5, focus?.tasks.has(task) || blamed.has(task) ? 3 : 0);
    if (partner === NO_TASK || focus?.links.some((link) => link[1] === task)) return;
    const pair = this.plan.tasks.kind[task] === WAIT ? [partner, task] : [task, partner];
    this.arrow(this.route(...pair), colour, 1.5, 8);
  }

  names() {
    const { chart, lanes } = this;
    this.rectangle("page", 0, 0, chart.gutter, chart.height);
    this.bands(0, chart.gutter);
    // The name of a rank whose first lanes are scrolled away stays at the top.
    const top = this.rows.find(({ row }) => chart.y(row + 0.5) > RULER);
    for (const lane of this.rows) {
      const y = chart.y(lane.row + 0.5);
      if (this.startsRank(lane) || lane === top) {
        const mark = lanes.collapsed.has(lane.rank) ? "▸" : "▾";
        if (lanes.byRank[lane.rank].open.length > 1) this.text(mark, "muted", 5, y, 14);
        this.text(`rank ${lane.rank}`, "text", 17, y, RANK_NAME - 17, 600);
      }
      this.text(lane.name, "muted", RANK_NAME, y, chart.gutter - RANK_NAME - 6);
    }
    this.rectangle("line", chart.gutter - 1, 0, 1, chart.height);
  }

  ticks() {
    const { chart } = this;
    const least = Math.max(1, 90 / chart.scale);
    const power = 10 ** Math.floor(Math.log10(least));
    const gap = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
    const first = Math.max(0, Math.ceil(chart.positionAt(chart.gutter) / gap));
    const count = Math.floor(chart.positionAt(chart.width) / gap) - first + 1;
    return Array.from({ length: count }, (_, index) => (first + index) * gap);
  }

  ruler() {
    const { chart } = this;
    this.rectangle("page", 0, 0, chart.width, RULER);
    this.rectangle("line", 0, RULER - 1, chart.width, 1);
    for (const tick of this.ticks()) {
      this.rectangle("line", chart.x(tick), 6, 1, RULER - 6);
      this.text(this.lanes.axis.label(tick), "muted", chart.x(tick) + 4, RULER / 2, 84);
    }
  }
}
