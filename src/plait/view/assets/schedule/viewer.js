// Ties the controls, the chart and the panels together, and starts the page.
"use strict";

class Viewer {
  constructor() {
    this.chart = new Chart(byId("scroller"), byId("canvas"), (frame) => this.describe(frame));
    this.origins = new Origins(this);
    this.follower = new Follower(this);
    this.traffic = new Traffic(this);
    followPointer(this);
    followKeys(this);
    this.connectTools();
    this.connectTheme();
    byId("chooser").onchange = () => this.open();
    this.open();
  }

  open() {
    const drawing = (this.drawing = readData(`drawing-${byId("chooser").selectedIndex}`));
    const plan = (this.plan = drawing.plan && new Plan(drawing.plan));
    const colour = drawing.findings.length ? "bad" : drawing.warnings.length ? "warn" : "good";
    Object.assign(byId("verdict"), { className: `badge ${colour}`, textContent: drawing.verdict });
    byId("facts").textContent = drawing.facts;
    for (const part of document.querySelectorAll("#picture, .needs-plan")) part.hidden = !plan;
    byId("links-panel").hidden = !drawing.links;
    if (drawing.links) fill(byId("links"), linkDetails(drawing.links));
    fill(byId("findings"), findingList(this));
    this.chart.show(plan, byId("axis").value, new Set(drawing.findings.flatMap(({ tasks }) => tasks)));
    if (!plan) return;
    Object.assign(byId("ranks"), { value: "", ariaInvalid: false });
    fill(byId("path"), pathDetails(this));
    for (const panel of [this.origins, this.follower, this.traffic]) panel.load(plan);
    this.clear();
  }

  connectTools() {
    const { chart } = this;
    byId("zoom-in").onclick = () => chart.zoom(ZOOM_STEP);
    byId("zoom-out").onclick = () => chart.zoom(1 / ZOOM_STEP);
    byId("fit").onclick = () => chart.fit();
    byId("axis").onchange = ({ target }) => chart.setAxis(target.value);
    byId("fold").onclick = () => {
      chart.lanes.collapsed = new Set(chart.lanes.collapsed.size ? [] : chart.lanes.foldable());
      chart.arrange();
    };
    for (const [id, setting] of [["arrows", "showsArrows"], ["critical", "showsCritical"]]) {
      byId(id).onchange = ({ target }) => {
        chart[setting] = target.checked;
        chart.repaint();
      };
    }
    byId("ranks").oninput = ({ target }) => {
      const ranks = parseRanks(target.value, this.plan.ranks);
      target.ariaInvalid = !ranks;
      if (!ranks) return;
      Object.assign(chart.lanes, { filter: ranks.size ? ranks : null, spotlight: null });
      chart.arrange();
    };
    byId("search").oninput = ({ target }) => this.search(target.value);
    byId("search").onkeydown = ({ key, shiftKey }) => key === "Enter" && this.stepMatch(shiftKey ? -1 : 1);
  }

  connectTheme() {
    const system = matchMedia("(prefers-color-scheme: dark)");
    const { dataset } = document.documentElement;
    system.onchange = () => {
      this.chart.palette = readPalette();
      if (this.plan) this.traffic.paint();
      this.chart.repaint();
    };
    byId("theme").onclick = () => {
      const isDark = dataset.theme ? dataset.theme === "dark" : system.matches;
      dataset.theme = isDark ? "light" : "dark";
      system.onchange();
    };
  }

  describe({ areArrowsHidden, lanes }) {
    let hint = "The wheel zooms, and a drag pans.";
    if (areArrowsHidden) hint = "Too many signals to draw: zoom in, or point at one.";
    if (lanes.spotlight) hint = "Only the highlighted ranks are shown. Esc brings the others back.";
    byId("hint").textContent = hint;
    byId("fold").textContent = lanes.collapsed.size ? "Expand all" : "Collapse all";
    byId("fold").hidden = !lanes.foldable().length;
  }

  hover(task, pointer) {
    const tooltip = byId("tooltip");
    tooltip.hidden = task === NO_TASK;
    if (task !== this.chart.hovered) {
      this.chart.hovered = task;
      this.chart.repaint();
      if (task !== NO_TASK) fill(tooltip, taskDetails(this, task));
    }
    if (task === NO_TASK) return;
    const beside = (at, size, room) => Math.max(0, at + 16 + size > room ? at - 16 - size : at + 16);
    tooltip.style.left = `${beside(pointer.clientX, tooltip.offsetWidth, innerWidth)}px`;
    tooltip.style.top = `${beside(pointer.clientY, tooltip.offsetHeight, innerHeight)}px`;
  }

  select(task) {
    this.chart.selected = task;
    this.chart.repaint();
    fill(byId("task"), task === NO_TASK ? [remark("Click a task, or use the arrow keys.")] : taskDetails(this, task));
  }

  goTo(task) {
    if (task === NO_TASK) return;
    this.select(task);
    this.reveal([task]);
  }

  reveal(tasks) {
    const size = this.chart.lanes.filter?.size;
    this.chart.reveal(tasks);
    const { filter } = this.chart.lanes;
    if (filter?.size !== size) byId("ranks").value = formatRanks(filter);
  }

  /** One thing is highlighted at a time, so this releases the panel that chose the last. */
  setFocus(focus) {
    this.finding = -1;
    for (const card of document.querySelectorAll(".card")) card.ariaPressed = false;
    for (const panel of [this.origins, this.follower, this.traffic]) panel.reset();
    this.chart.focus = focus?.tasks.size ? focus : null;
    this.chart.lanes.spotlight = null;
    this.chart.arrange();
  }

  highlight(focus) {
    this.matches = [];
    byId("search").value = byId("matches").textContent = "";
    this.setFocus(focus);
    if (focus) this.reveal([...focus.tasks]);
  }

  clear() {
    this.highlight(null);
    this.select(NO_TASK);
  }

  showFinding(index) {
    if (!this.plan) return;
    const finding = this.drawing.findings[index];
    this.highlight(finding && this.plan.focusOf(finding));
    if (!finding) return;
    this.finding = index;
    this.select(finding.tasks[0] ?? NO_TASK);
    const card = document.querySelectorAll(".card")[index];
    card.ariaPressed = true;
    card.scrollIntoView({ block: "nearest" });
  }

  stepFinding(step) {
    this.showFinding(cycled(this.finding, step, this.drawing.findings.length));
  }

  search(text) {
    const query = text.trim();
    this.matches = query ? this.plan.search(query) : [];
    this.setFocus({ colour: "accent", tasks: new Set(this.matches), links: [] });
    byId("matches").textContent = query && `${this.matches.length} found`;
  }

  stepMatch(step) {
    const { matches } = this;
    if (!matches.length) return;
    const index = cycled(matches.indexOf(this.chart.selected), step, matches.length);
    this.goTo(matches[index]);
    byId("matches").textContent = `${index + 1} of ${matches.length}`;
  }
}

/** The index after or before another, round the ends. From -1 it is the first or the last. */
function cycled(index, step, count) {
  return (index < 0 && step < 0 ? count - 1 : index + step + count) % count;
}

const viewer = new Viewer();
