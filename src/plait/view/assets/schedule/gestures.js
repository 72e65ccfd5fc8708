// Turns the mouse and the keys into moves of the chart.
"use strict";

const ZOOM_STEP = 1.6;
const DRAG_THRESHOLD = 4;
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function followPointer(viewer) {
  const { chart } = viewer;
  const { canvas } = chart;
  let press = null;

  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    press = { x: event.clientX, y: event.clientY, isDrag: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!press) {
      viewer.hover(chart.taskAt(event.offsetX, event.offsetY), event);
      const isClickable = chart.hovered !== NO_TASK || event.offsetX < chart.gutter;
      canvas.style.cursor = isClickable ? "pointer" : "grab";
      return;
    }
    const [right, down] = [press.x - event.clientX, press.y - event.clientY];
    if (!press.isDrag && Math.hypot(right, down) < DRAG_THRESHOLD) return;
    press = { x: event.clientX, y: event.clientY, isDrag: true };
    viewer.hover(NO_TASK);
    chart.pan(right, down);
  };
  canvas.onpointerup = ({ offsetX, offsetY }) => {
    if (press && !press.isDrag) {
      const lane = chart.lanes.rows[chart.rowAt(offsetY)];
      if (offsetX >= chart.gutter) viewer.select(chart.taskAt(offsetX, offsetY));
      else if (lane) chart.toggle(lane.rank);
    }
    press = null;
  };
  canvas.onpointercancel = () => (press = null);
  canvas.onpointerleave = () => viewer.hover(NO_TASK);

  const onWheel = (event) => {
    if (event.offsetX < chart.gutter) return;
    event.preventDefault();
    viewer.hover(NO_TASK);
    const { deltaX, deltaY, shiftKey } = event;
    if (shiftKey || Math.abs(deltaX) > Math.abs(deltaY)) chart.pan(deltaX || deltaY, 0);
    else chart.zoom(ZOOM_STEP ** (-deltaY / 150), event.offsetX);
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}

/** The task beside the chosen one; with none chosen, the first in view. */
function neighbour({ lanes, selected, from, scrollTop, rowHeight }, right, down) {
  const row = selected === NO_TASK ? -1 : lanes.rowOf(selected);
  const firstFrom = (start, step, position) => {
    for (let at = start; at in lanes.rows; at += step) {
      if (lanes.rows[at].tasks.length) return lanes.nearest(at, position).task;
    }
    return selected;
  };
  if (row < 0) return firstFrom(Math.ceil(scrollTop / rowHeight), 1, from);
  const { start, end } = lanes.axis;
  if (down) return firstFrom(row + down, down, (start[selected] + end[selected]) / 2);
  const { tasks } = lanes.rows[row];
  return tasks[tasks.indexOf(selected) + right] ?? selected;
}

function followKeys(viewer) {
  const { chart } = viewer;
  const anywhere = {
    "+": () => chart.zoom(ZOOM_STEP),
    "=": () => chart.zoom(ZOOM_STEP),
    "-": () => chart.zoom(1 / ZOOM_STEP),
    0: () => chart.fit(),
    n: () => viewer.stepFinding(1),
    p: () => viewer.stepFinding(-1),
    "/": () => byId("search").select(),
  };
  const onChart = {
    Enter: () => viewer.goTo(chart.plan.partner[chart.selected] ?? NO_TASK),
    " ": () => chart.selected !== NO_TASK && chart.toggle(chart.plan.rankOf(chart.selected)),
  };
  for (const [key, [right, down]] of Object.entries(DIRECTIONS)) {
    onChart[key] = ({ shiftKey }) => {
      if (shiftKey) chart.pan((right * chart.width) / 8, (down * chart.height) / 8);
      else viewer.goTo(neighbour(chart, right, down));
    };
  }
  document.onkeydown = (event) => {
    const { target, key } = event;
    if (!chart.plan || event.ctrlKey || event.metaKey || event.altKey) return;
    if (key === "Escape") return viewer.clear();
    if (target.matches("select, input:not([type=checkbox])")) return;
    const isOnChart = target === chart.scroller || target === document.body;
    const action = anywhere[key] ?? (isOnChart && onChart[key]);
    if (!action) return;
    event.preventDefault();
    action(event);
  };
}
