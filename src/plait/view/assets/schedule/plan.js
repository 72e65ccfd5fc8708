// A plan's columns (see picture.py), and what follows from them. A task is a row number.
"use strict";

const KINDS = ["copy", "reduce", "signal", "wait"];
const [COPY, REDUCE, SIGNAL, WAIT] = KINDS.keys();
const NO_TASK = -1;

function duration(picoseconds, digits = 4) {
  const units = [[1e12, "s"], [1e9, "ms"], [1e6, "µs"], [1e3, "ns"]];
  const [size, unit] = units.find(([size]) => picoseconds >= size) ?? units.at(-1);
  return `${Number((picoseconds / size).toPrecision(digits))} ${unit}`;
}

class Plan {
  constructor(data) {
    Object.assign(this, data);
    const { stream, signal, step, start, end } = this.tasks;
    this.count = stream.length;
    this.ranks = this.hosts.length;
    // A plan that counts in fractions of the file's unit has positions that the user never saw.
    this.hasWholeUnits = this.oneUnit === `1 ${this.unit}`;
    this.streamTasks = this.streams.rank.map(() => []);
    this.rankStreams = this.hosts.map(() => []);
    this.streams.rank.forEach((rank, index) => this.rankStreams[rank].push(index));
    this.previous = stream.map((index, task) => {
      this.streamTasks[index].push(task);
      return this.streamTasks[index].at(-2) ?? NO_TASK;
    });
    this.waits = [...signal.keys()].filter((task) => signal[task] !== NO_TASK);
    this.partner = [...signal];
    for (const wait of this.waits) this.partner[signal[wait]] = wait;
    const axis = (start, end, leastSpan, label) => {
      return { start, end, leastSpan, label, length: end.reduce((a, b) => Math.max(a, b), 1) };
    };
    this.axes = {
      steps: axis(step, step.map((at) => at + 1), 4, String),
      time: axis(start, end, 200_000, (at) => duration(at, 9)),
    };
  }

  rankOf(task) {
    return this.streams.rank[this.tasks.stream[task]];
  }

  /** Whether the task is the first of its stream that never runs. */
  isStuck(task) {
    const previous = this.previous[task];
    return !this.tasks.runs[task] && (previous === NO_TASK || this.tasks.runs[previous] === 1);
  }

  operands(task) {
    const [first, ...ranges] = this.tasks.operands[task].map((name) => this.names[name]);
    if (this.tasks.kind[task] >= SIGNAL) return { channel: first };
    const sources = this.tasks.sources[task];
    return { amount: first, reads: ranges.slice(0, sources), writes: ranges.slice(sources) };
  }

  summary(task) {
    const { channel, reads, writes } = this.operands(task);
    const object = channel ?? `${reads.join(" + ")} → ${writes.join(", ")}`;
    return `${KINDS[this.tasks.kind[task]]} ${object}`;
  }

  search(query) {
    const { name, location, stream, runs } = this.tasks;
    this.texts ??= name.map((_, task) => {
      const parts = [name[task], location[task], this.streams.name[stream[task]], this.summary(task)];
      return [...parts, runs[task] ? "" : "never runs"].join("\n").toLowerCase();
    });
    const literal = query.toLowerCase().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    // "task 1" should not find task 12.
    const pattern = new RegExp(literal.replace(/^(?=\d)/, "(?<!\\d)").replace(/\d$/, "$&(?!\\d)"));
    return [...this.texts.keys()].filter((task) => pattern.test(this.texts[task]));
  }

  /** A task and the rest of its stream. */
  from(task) {
    const tasks = this.streamTasks[this.tasks.stream[task]];
    return tasks.slice(tasks.indexOf(task));
  }

  /** The wait by which a rank first hears from a task's stream after that task. */
  nextWaitOn(rank, task) {
    const { partner, tasks } = this;
    const tells = (other) => tasks.kind[other] === SIGNAL && partner[other] !== NO_TASK && this.rankOf(partner[other]) === rank;
    return partner[this.from(task).find(tells)] ?? NO_TASK;
  }

  /** The task that a stuck one needs: a wait's signal, or the wait that would make room. */
  awaited(task) {
    const { kind, operands, runs } = this.tasks;
    if (kind[task] === WAIT) return this.partner[task];
    // A send that hangs on a full FIFO is stuck at its copy, and the signal after it names the FIFO.
    const signal = this.from(task).find((other) => kind[other] === SIGNAL);
    if (signal === undefined) return NO_TASK;
    const isOnChannel = (other) => operands[other][0] === operands[signal][0];
    return kind.findIndex((each, other) => each === WAIT && !runs[other] && isOnChannel(other));
  }

  /** What to highlight for a finding: its tasks, and the arrows of its cycle or its pair. */
  focusOf({ kind, tasks }) {
    const focus = { colour: "bad", tasks: new Set(tasks), links: [] };
    if (kind !== "deadlock") {
      focus.links = tasks.slice(1).map((task, index) => [tasks[index], task]);
      return { ...focus, isUnordered: true };
    }
    const { stream } = this.tasks;
    const stuck = tasks.filter((task) => this.isStuck(task));
    const stuckOn = new Map(stuck.map((task) => [stream[task], task]));
    for (const task of stuck) {
      const awaited = this.awaited(task);
      if (awaited === NO_TASK) continue;
      focus.tasks.add(awaited);
      focus.links.push([awaited, task]);
      const blocker = stuckOn.get(stream[awaited]);
      if (blocker < awaited) focus.links.push([blocker, awaited]);
    }
    return focus;
  }
}
