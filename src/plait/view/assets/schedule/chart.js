// What the canvas shows: which lanes, which stretch of the axis, and what is highlighted.
"use strict";

const RULER = 24;
const RANK_NAME = 82;
const MARGIN = 14;
const ROW_HEIGHTS = { least: 11, most: 64 };
const FEW_RANKS = 16;
const READABLE_TASK = 22; // pixels

class Chart {
  showsArrows = true;
  showsCritical = true;

  /** `onPaint` is given each frame. */
  constructor(scroller, canvas, onPaint) {
    Object.assign(this, { scroller, canvas, onPaint, palette: readPalette() });
    scroller.addEventListener("scroll", () => this.repaint());
    new ResizeObserver(() => this.plan && this.arrange()).observe(scroller);
  }

  show(plan, axis, blamed) {
    Object.assign(this, { plan, blamed, focus: null, selected: NO_TASK, hovered: NO_TASK });
    if (!plan) return;
    this.lanes = new Lanes(plan, plan.axes[axis]);
    this.scroller.scrollTop = 0;
    this.fit();
  }

  setAxis(axis) {
    this.lanes.setAxis(this.plan.axes[axis]);
    this.fit();
  }

  fit() {
    [this.from, this.span] = [0, this.lanes.axis.length];
    this.arrange();
  }

  /** After a change of the lanes or of the window's size. */
  arrange() {
    const { canvas, scroller, lanes } = this;
    lanes.stack();
    this.height = scroller.clientHeight;
    const share = Math.floor((this.height - RULER) / lanes.rows.length);
    this.rowHeight = Math.max(ROW_HEIGHTS.least, Math.min(ROW_HEIGHTS.most, share));
    const extent = Math.max(this.height, RULER + lanes.rows.length * this.rowHeight);
    canvas.parentElement.style.height = `${extent}px`;
    canvas.style.height = `${this.height}px`;
    this.width = scroller.clientWidth;
    canvas.style.width = `${this.width}px`;
    const longest = lanes.rows.reduce((most, { name }) => Math.max(most, name.length), 0);
    this.gutter = Math.min(RANK_NAME + 10 + 7 * longest, Math.round(this.width / 3));
    this.look(this.from, this.span);
  }

  /** Shows a stretch of the axis, as far as there is one. */
  look(from, span) {
    const { length } = this.lanes.axis;
    this.span = this.allowed(span);
    this.from = Math.max(0, Math.min(from, length - this.span));
    this.scale = Math.max(1, this.width - this.gutter - 2 * MARGIN) / this.span;
    this.repaint();
  }

  allowed(span) {
    const { length, leastSpan } = this.lanes.axis;
    return Math.max(Math.min(span, length), leastSpan);
  }

  x(position) {
    return this.gutter + MARGIN + (position - this.from) * this.scale;
  }

  y(row) {
    return RULER + row * this.rowHeight - this.scrollTop;
  }

  positionAt(x) {
    return this.from + (x - this.gutter - MARGIN) / this.scale;
  }

  rowAt(y) {
    return y < RULER ? -1 : Math.floor((y - this.y(0)) / this.rowHeight);
  }

  /** In pixels of the canvas; null if the task's rank is filtered out. */
  boxOf(task) {
    const row = this.lanes.rowOf(task);
    if (row < 0) return null;
    const { start, end } = this.lanes.axis;
    const full = (end[task] - start[task]) * this.scale;
    const gap = Math.min(1.5, full / 12);
    const height = this.rowHeight * (this.plan.tasks.kind[task] >= SIGNAL && this.rowHeight > 24 ? 0.44 : 0.62);
    const y = this.y(row + 0.5) - height / 2;
    return { x: this.x(start[task]) + gap, y, width: Math.max(1, full - 2 * gap), height };
  }

  taskAt(x, y) {
    const { task, distance } = this.lanes.nearest(this.rowAt(y), this.positionAt(x));
    return x > this.gutter && distance * this.scale <= 4 ? task : NO_TASK;
  }

  /** Keeps what is at `x` in its place: by default the chosen task, or else the middle. */
  zoom(factor, x) {
    const box = this.selected === NO_TASK ? null : this.boxOf(this.selected);
    const isInView = box && box.x > this.gutter && box.x < this.width;
    x ??= isInView ? box.x + box.width / 2 : (this.gutter + this.width) / 2;
    const [pivot, span] = [this.positionAt(x), this.allowed(this.span / factor)];
    this.look(pivot - ((pivot - this.from) * span) / this.span, span);
  }

  pan(right, down) {
    this.scroller.scrollTop += down;
    this.look(this.from + right / this.scale, this.span);
  }

  toggle(rank) {
    const { collapsed, byRank } = this.lanes;
    if (!collapsed.delete(rank) && byRank[rank].open.length > 1) collapsed.add(rank);
    this.arrange();
  }

  /** Brings tasks into view. If a few ranks lie too far apart for that, only they are shown. */
  reveal(tasks) {
    if (!tasks.length) return;
    const { lanes } = this;
    const ranks = new Set(tasks.map((task) => this.plan.rankOf(task)));
    const areFew = ranks.size <= FEW_RANKS;
    for (const rank of ranks) {
      (lanes.spotlight ?? lanes.filter)?.add(rank);
      if (areFew) lanes.collapsed.delete(rank);
    }
    this.arrange();
    if (!this.scrollTo(tasks)) {
      if (areFew) lanes.spotlight = ranks;
      this.arrange();
      if (!this.scrollTo(tasks)) this.scrollTo(tasks.slice(0, 1));
    }
    this.zoomTo(tasks);
  }

  /** Collapses all ranks, if the lanes of these tasks do not fit in the window otherwise. */
  condense(tasks) {
    if (!tasks.length || this.scrollTo(tasks)) return;
    Object.assign(this.lanes, { collapsed: new Set(this.lanes.foldable()), spotlight: null });
    this.arrange();
    this.scrollTo(tasks);
  }

  /** False if their lanes do not fit in the window together. */
  scrollTo(tasks) {
    const [top, last] = extremes(tasks.map((task) => this.lanes.rowOf(task)));
    const room = this.height - RULER;
    if ((last + 1 - top) * this.rowHeight > room) return false;
    if (this.y(top) < RULER || this.y(last + 1) > this.height) {
      this.scroller.scrollTop = ((top + last + 1) * this.rowHeight - room) / 2;
    }
    return true;
  }

  /** Moves only if the tasks are tiny or out of view. */
  zoomTo(tasks) {
    const { start, end } = this.lanes.axis;
    const [from, to] = extremes(tasks.flatMap((task) => [start[task], end[task]]));
    const [, longest] = extremes(tasks.map((task) => end[task] - start[task]));
    const readable = (longest * this.span * this.scale) / READABLE_TASK;
    const span = this.allowed(Math.max(1.2 * (to - from), Math.min(this.span, readable)));
    const stays = span === this.span && from >= this.from && to <= this.from + span;
    this.look(stays ? this.from : (from + to - span) / 2, span);
  }

  repaint() {
    this.scrollTop = this.scroller.scrollTop; // read once, as it makes the browser lay out the page
    this.request ??= requestAnimationFrame(() => {
      this.request = null;
      if (!this.plan) return;
      this.canvas.width = this.width * devicePixelRatio;
      this.canvas.height = this.height * devicePixelRatio;
      this.onPaint(new Frame(this).paint());
    });
  }
}

function extremes(numbers) {
  return [Math.min, Math.max].map((choose) => numbers.reduce((a, b) => choose(a, b)));
}
