// The panel that says where a range of an output came from. lineage.py explains "value".
"use strict";

class Origins {
  constructor(viewer) {
    this.viewer = viewer;
    [this.rank, this.range, this.unit] = ["rank", "range", "unit"].map((id) => byId(`output-${id}`));
    this.rank.onchange = () => {
      const start = this.chosen?.[0];
      this.listRanges();
      this.traceUnit(start);
    };
    this.range.onchange = () => this.trace();
    this.unit.onchange = () => this.traceUnit(this.unit.valueAsNumber);
  }

  load({ lineage, unit, hasWholeUnits }) {
    this.lineage = lineage;
    const ranks = [...(lineage?.outputs.keys() ?? [])].filter((rank) => lineage.outputs[rank].length);
    byId("output-choice").hidden = !ranks.length;
    this.unit.placeholder = `at ${unit}`;
    this.unit.hidden = !hasWholeUnits;
    fill(this.rank, ranks.map((rank) => new Option(`rank ${rank}`, rank)));
    this.pieces = [];
    if (ranks.length) this.listRanges();
    this.reset();
  }

  reset() {
    this.chosen = null;
    this.range.selectedIndex = 0;
    this.unit.value = "";
    const absence = this.lineage ? "No rank has an output." : "The buffers are cut into too many ranges to trace.";
    fill(byId("origin"), [!this.pieces.length && remark(absence)]);
  }

  listRanges() {
    this.pieces = this.lineage.outputs[this.rank.value];
    const options = this.pieces.map(([, name]) => new Option(this.viewer.plan.names[name]));
    fill(this.range, [new Option("Choose a range"), options]);
  }

  traceUnit(unit) {
    this.range.selectedIndex = 1 + this.pieces.findLastIndex(([start]) => start <= unit);
    this.trace();
  }

  /** The tasks that made a value, in the order of their steps, and the data's moves among them. */
  history(last) {
    const { task, operands } = this.lineage;
    const isMade = (value) => value >= 0 && task[value] !== NO_TASK;
    const values = new Set([last].filter(isMade));
    const links = [];
    for (const value of values) {
      for (const operand of operands[value].filter(isMade)) {
        values.add(operand);
        links.push([task[operand], task[value]]);
      }
    }
    const { step } = this.viewer.plan.tasks;
    const tasks = [...values].map((value) => task[value]).sort((a, b) => step[a] - step[b] || a - b);
    return { colour: "traced", tasks: new Set(tasks), links };
  }

  trace() {
    const { viewer, lineage } = this;
    const index = this.range.selectedIndex;
    if (!index) return viewer.highlight(null);
    const [, name, value, mix] = this.pieces[index - 1];
    const focus = this.history(value);
    viewer.highlight(focus);
    this.range.selectedIndex = index;
    this.chosen = this.pieces[index - 1];

    const { names, tasks } = viewer.plan;
    const contribution = ([source, times]) => [
      element("code", {}, names[source]),
      times > 1 && element("b", { className: "bad" }, ` × ${times}${times < lineage.many ? "" : " or more"}`),
    ];
    const contributions = lineage.mixes[mix];
    fill(byId("origin"), [
      element("h3", {}, `${names[name]} holds ${counted(contributions.length, "contribution")}`),
      pagedList(contributions, contribution, { className: "contributions" }),
      element("h3", {}, `Made by ${counted(focus.tasks.size, "task")}`),
      taskChain(viewer, [...focus.tasks]),
      tasks.runs.includes(0) && remark("This is the state in which the schedule gets stuck."),
      viewer.drawing.findings.some(({ kind }) => kind === "race") &&
        remark("There is a race: this is the outcome in modelled time, and a run may differ."),
    ]);
  }
}
