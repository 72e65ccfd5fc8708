// Deals each rank's streams into lanes, and stacks the lanes of the ranks that are shown.
"use strict";

const MAX_UNPACKED_STREAMS = 32;
const MAX_OPEN_LANES = 48; // a rank with more starts collapsed
const MAX_LANES_AT_START = 160; // beyond it, all do

class Lanes {
  constructor(plan, axis) {
    this.plan = plan;
    this.filter = null; // the ranks that the user asked for
    this.spotlight = null; // those of a highlight, which take their place while it lasts
    this.setAxis(axis);
    const total = this.byRank.reduce((sum, { open }) => sum + open.length, 0);
    const most = total > MAX_LANES_AT_START ? 1 : MAX_OPEN_LANES;
    this.collapsed = new Set(this.foldable().filter((rank) => this.byRank[rank].open.length > most));
  }

  setAxis(axis) {
    this.axis = axis;
    this.byRank = this.plan.rankStreams.map((streams, rank) => ({
      open: this.pack(streams).map((shared) => this.lane(rank, shared)),
      closed: [this.lane(rank, streams)],
    }));
  }

  foldable() {
    return [...this.byRank.keys()].filter((rank) => this.byRank[rank].open.length > 1);
  }

  /** Among many streams, short ones that do not overlap share a lane. */
  pack(streams) {
    if (!streams.length) return [[]];
    if (streams.length <= MAX_UNPACKED_STREAMS) return streams.map((stream) => [stream]);
    const start = (stream) => this.axis.start[this.plan.streamTasks[stream][0]];
    const end = (stream) => this.axis.end[this.plan.streamTasks[stream].at(-1)];
    const isLong = (stream) => end(stream) - start(stream) > this.axis.length / 2;
    const short = streams.filter((stream) => !isLong(stream)).sort((a, b) => start(a) - start(b));
    const byEnd = [...short].sort((a, b) => end(a) - end(b));
    const lanes = streams.filter(isLong).map((stream) => [stream]);
    const laneOf = new Map();
    const free = [];
    let ended = 0;
    for (const stream of short) {
      while (laneOf.has(byEnd[ended]) && end(byEnd[ended]) <= start(stream)) {
        free.push(laneOf.get(byEnd[ended++]));
      }
      laneOf.set(stream, free.pop() ?? lanes.push([]) - 1);
      lanes[laneOf.get(stream)].push(stream);
    }
    return lanes;
  }

  lane(rank, streams) {
    const { start } = this.axis;
    const tasks = streams.flatMap((stream) => this.plan.streamTasks[stream]);
    const isOne = streams.length === 1;
    const name = isOne ? this.plan.streams.name[streams[0]] : counted(streams.length, "stream");
    return { rank, name, streams, tasks: tasks.sort((a, b) => start[a] - start[b] || a - b) };
  }

  /** Sets `rows`, the lanes from top to bottom, and each stream's row: -1 if it is not shown. */
  stack() {
    const shown = this.spotlight ?? this.filter;
    this.rows = this.byRank.flatMap(({ open, closed }, rank) => {
      if (shown && !shown.has(rank)) return [];
      return this.collapsed.has(rank) ? closed : open;
    });
    this.streamRows = new Int32Array(this.plan.streamTasks.length).fill(-1);
    this.rows.forEach(({ streams }, row) => {
      for (const stream of streams) this.streamRows[stream] = row;
    });
  }

  rowOf(task) {
    return this.streamRows[this.plan.tasks.stream[task]];
  }

  /** The task of a row that lies nearest to a position, and how far off it is. */
  nearest(row, position) {
    const { start, end } = this.axis;
    let best = { task: NO_TASK, distance: Infinity };
    for (const task of this.rows[row]?.tasks ?? []) {
      const distance = Math.max(0, start[task] - position, position - end[task]);
      if (distance <= best.distance) best = { task, distance };
    }
    return best;
  }
}

/** The ranks that a text such as "0-3, 8" names; null if it is not such a list. */
function parseRanks(text, count) {
  const ranks = new Set();
  for (const item of text.replace(/\s*[-–]\s*/g, "-").split(/[\s,;]+/).filter(Boolean)) {
    const [, first, last = first] = item.match(/^(\d+)(?:-(\d+))?$/) ?? [];
    if (!(Number(first) <= Math.min(last, count - 1))) return null;
    for (let rank = Number(first); rank <= Math.min(last, count - 1); rank++) ranks.add(rank);
  }
  return ranks;
}

function formatRanks(ranks) {
  const sorted = [...ranks].sort((a, b) => a - b);
  const firsts = sorted.filter((rank) => !ranks.has(rank - 1));
  const lasts = sorted.filter((rank) => !ranks.has(rank + 1));
  return firsts.map((first, at) => (first < lasts[at] ? `${first}-${lasts[at]}` : first)).join(", ");
}
