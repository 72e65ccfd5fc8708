// The panel that follows one chunk from the inputs to the outputs. lineage.py explains "value".
"use strict";

const ROUTE = { width: 340, leastColumn: 20, largestColumn: 44, row: 46, gutter: 18, radius: 9 }; // pixels
const MAX_DRAWN_HOPS = 4096;

/** The tasks that carry a unit of some ranks' inputs, and the hops that it takes between ranks. */
class Journey {
  tasks = new Set();
  links = [];
  hops = new Map();

  constructor(plan, ranks, unit) {
    this.plan = plan;
    const { task, operands, offsets, holders, lengths, ends } = plan.lineage;
    // For each value, its units that hold the chunk, with the most hops that each has behind it.
    const held = new Map(ranks.map((rank) => [rank, new Map([[unit, 0]])]));
    for (let value = plan.ranks; value < task.length; value++) {
      operands[value].forEach((operand, index) => {
        for (const [place, hops] of held.get(operand) ?? []) {
          const own = place - offsets[value][index];
          if (own < 0 || own >= lengths[value]) continue;
          if (!held.has(value)) held.set(value, new Map());
          const total = this.read(task[value], operand, holders[value][index], hops);
          held.get(value).set(own, Math.max(total, held.get(value).get(own) ?? 0));
        }
      });
    }
    ends.forEach((pieces, rank) => {
      for (const [value, first, length] of pieces) {
        for (const [place, hops] of held.get(value) ?? []) {
          if (place >= first && place < first + length) this.deliver(value, rank, hops);
        }
      }
    });
  }

  /** A task reads a value from a rank's memory. Returns the hops that the chunk then has behind it. */
  read(task, value, holder, hops) {
    const [last, delivered] = this.deliver(value, holder, hops);
    this.tasks.add(task);
    if (last !== NO_TASK) this.links.push([last, task]);
    return this.hop(holder, this.plan.rankOf(task), delivered);
  }

  /** A value was written to a rank's memory. Returns the last task on its way there, and the hops. */
  deliver(value, rank, hops) {
    const { plan } = this;
    const writer = plan.lineage.task[value];
    if (writer === NO_TASK || plan.rankOf(writer) === rank) return [writer, hops];
    const wait = plan.nextWaitOn(rank, writer);
    if (wait !== NO_TASK) {
      this.tasks.add(wait);
      this.links.push([writer, wait]);
    }
    return [wait === NO_TASK ? writer : wait, this.hop(plan.rankOf(writer), rank, hops)];
  }

  hop(from, to, before) {
    if (from === to) return before;
    this.hops.set(`${before} ${from} ${to}`, [before, from, to]);
    return before + 1;
  }
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS(byId("blank-svg").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  fill(made, children);
  return made;
}

/** The ranks from left to right, each amid its branches, so that the arrows of a tree do not cross. */
function treeOrder(hops, root) {
  const neighbours = new Map(hops.flatMap(([, from, to]) => [[from, []], [to, []]]));
  for (const [, from, to] of hops) {
    neighbours.get(from).push(to);
    neighbours.get(to).push(from);
  }
  const [seen, order] = [new Set(), []];
  function visit(rank) {
    const branches = [...new Set(neighbours.get(rank))].filter((other) => !seen.has(other)).sort((a, b) => a - b);
    for (const branch of branches) seen.add(branch);
    for (const branch of branches.splice(0, branches.length >> 1)) visit(branch);
    order.push(rank);
    for (const branch of branches) visit(branch);
  }
  for (const rank of [root, ...neighbours.keys()]) {
    if (seen.has(rank)) continue;
    seen.add(rank);
    visit(rank);
  }
  return order;
}

/** Where a reduction ends: the last rank that receives before it has sent. */
function meetingPoint(hops) {
  const senders = new Set();
  let point;
  for (const [, from, to] of [...hops].sort(([a], [b]) => a - b)) {
    senders.add(from);
    if (!senders.has(to)) point = to;
  }
  return point;
}

/** A column for each rank and a row for each hop. A dotted line is a rank that keeps the chunk. */
function routeDiagram(hops, depth, hub) {
  const rows = new Map();
  for (const [before, from, to] of hops) {
    for (const [rank, row] of [[from, before], [to, before + 1]]) rows.set(rank, (rows.get(rank) ?? new Set()).add(row));
  }
  const columns = new Map(treeOrder(hops, hub).map((rank, index) => [rank, index]));
  const { gutter, radius } = ROUTE;
  const column = Math.min(Math.max((ROUTE.width - gutter) / columns.size, ROUTE.leastColumn), ROUTE.largestColumn);
  const x = (rank) => gutter + (columns.get(rank) + 0.5) * column;
  const y = (row) => radius + 2 + row * ROUTE.row;
  const arrow = ([before, from, to]) => {
    const [top, bottom, middle] = [y(before) + radius, y(before + 1) - radius, y(before + 0.5)];
    const curve = `M${x(from)} ${top}C${x(from)} ${middle} ${x(to)} ${middle - 6} ${x(to)} ${bottom - 4}`;
    return shape("path", { class: "hop", d: `${curve}V${bottom}m-3 -5l3 5l3 -5` }, shape("title", {}, `rank ${from} → rank ${to}`));
  };
  const stay = ([rank, own]) => {
    const [first, last] = extremes([...own]);
    return shape("path", { class: "stay", d: `M${x(rank)} ${y(first)}V${y(last)}` });
  };
  const stops = ([rank, own]) =>
    [...own].flatMap((row) => [
      shape("circle", { cx: x(rank), cy: y(row), r: radius }),
      shape("text", { x: x(rank), y: y(row) }, String(rank)),
    ]);
  const number = (_, row) => shape("text", { class: "number", x: gutter / 2, y: y(row + 0.5) }, String(row + 1));
  const size = { width: gutter + columns.size * column, height: y(depth) + radius + 2 };
  const label = { role: "img", "aria-label": "The hops of the chunk from rank to rank" };
  const parts = [[...rows].map(stay), hops.map(arrow), [...rows].flatMap(stops), Array.from({ length: depth }, number)];
  return element("div", { className: "route" }, shape("svg", { ...size, ...label }, ...parts));
}

class Follower {
  constructor(viewer) {
    this.viewer = viewer;
    [this.rank, this.unit] = [byId("chunk-rank"), byId("chunk-unit")];
    this.rank.onchange = byId("follow").onclick = () => this.follow(this.unit.value || "0");
    this.unit.oninput = () => this.unit.value && this.follow(this.unit.value);
  }

  load({ lineage, unit, hasWholeUnits }) {
    this.noun = hasWholeUnits ? unit : "part";
    this.owners = [...(lineage?.inputs.keys() ?? [])].filter((rank) => lineage.inputs[rank]);
    const options = this.owners.map((rank) => new Option(`input of rank ${rank}`, rank));
    // In a reduction, the same position of all inputs is one chunk.
    fill(this.rank, lineage?.isReduced ? [new Option("input of every rank", this.owners[0])] : options);
    Object.assign(this.unit, { value: "", placeholder: this.noun });
    byId("chunk-choice").hidden = !this.owners.length;
  }

  reset() {
    const absence = this.viewer.plan.lineage ? "No rank has an input." : "The buffers are cut into too many ranges to follow.";
    fill(byId("journey"), [!this.owners.length && remark(absence)]);
  }

  follow(text) {
    const { viewer, noun } = this;
    const { inputs, isReduced } = viewer.plan.lineage;
    const [rank, unit] = [Number(this.rank.value), Number(text)];
    this.unit.max = inputs[rank] - 1;
    if (!this.unit.value) this.unit.value = text;
    if (!Number.isInteger(unit) || unit < 0 || unit >= inputs[rank]) {
      viewer.highlight(null);
      return fill(byId("journey"), [remark(`This input has ${noun}s 0 to ${inputs[rank] - 1}.`)]);
    }
    const journey = new Journey(viewer.plan, isReduced ? this.owners : [rank], unit);
    const { step } = viewer.plan.tasks;
    const tasks = [...journey.tasks].sort((a, b) => step[a] - step[b] || a - b);
    viewer.highlight({ colour: "traced", tasks: new Set(tasks), links: journey.links, hidesSignals: true });
    viewer.chart.condense(tasks);
    const hops = [...journey.hops.values()];
    const depth = hops.reduce((most, [before]) => Math.max(most, before + 1), 0);
    const summary = `${counted(hops.length, "transfer")}, at most ${counted(depth, "hop")} in a row`;
    fill(byId("journey"), [
      element("h3", {}, hops.length ? summary : `This ${noun} stays on its rank`),
      hops.length > MAX_DRAWN_HOPS ? remark("They are too many to draw.") : hops.length && routeDiagram(hops, depth, isReduced ? meetingPoint(hops) : rank),
      taskChain(viewer, tasks),
    ]);
  }
}
