// Draws each buffer as a box, and ties it to its row of the table.
const plan = readData("plan");
const rows = [...byId("rows").rows];
const headings = [...document.querySelectorAll("th")].map((cell) => cell.textContent);
const steps = plan.buffers.reduce((most, buffer) => Math.max(most, buffer.upper), 1);
const endOf = (buffer) => buffer.offset + buffer.reserved_bytes;
const percent = (fraction) => `${100 * fraction}%`;

function rounded(bytes) {
  const power = bytes ? Math.floor(Math.log2(bytes) / 10) : 0;
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${" KMGTPE"[power]}iB` : `${bytes} B`;
}

/** Where an offset lies, from 0 to 1, and the offsets to label. */
function offsetAxis(isEven) {
  const top = plan.arena_bytes;
  if (!isEven) {
    return { heightOf: (offset) => offset / (top || 1), ticks: [0, 1, 2, 3, 4].map((n) => (top * n) / 4) };
  }
  const all = plan.buffers.flatMap((buffer) => [buffer.offset, endOf(buffer)]);
  const edges = [...new Set([0, plan.lower_bound, ...all])].sort((a, b) => a - b);
  const places = new Map(edges.map((edge, place) => [edge, place / (edges.length - 1 || 1)]));
  const stride = Math.ceil(edges.length / 12);
  return { heightOf: (offset) => places.get(offset), ticks: edges.filter((_, n) => n % stride === 0) };
}

function placed(className, style, text) {
  const made = element("div", { className }, text && element("span", {}, text));
  Object.assign(made.style, style);
  return made;
}

const boxes = plan.buffers.map((buffer, number) => {
  const style = { left: percent(buffer.lower / steps), width: percent((buffer.upper - buffer.lower) / steps) };
  const box = placed(`buffer ${buffer.lane} ${buffer.kind}`, style, rows[number].cells[1].textContent);
  box.hidden = !buffer.reserved_bytes;
  const choose = (isChosen) => [box, rows[number]].forEach((each) => each.classList.toggle("chosen", isChosen));
  box.onpointerenter = rows[number].onpointerenter = rows[number].onfocus = () => choose(true);
  box.onpointerleave = rows[number].onpointerleave = rows[number].onblur = () => {
    choose(false);
    byId("details").hidden = true;
  };
  box.onpointermove = (event) => showDetails(rows[number], event);
  box.onclick = () => rows[number].scrollIntoView({ block: "center" });
  return box;
});

function showDetails(row, { clientX, clientY }) {
  const details = byId("details");
  const entries = [...row.cells].map(({ textContent }, column) =>
    textContent ? [element("dt", {}, headings[column]), element("dd", {}, textContent)] : [],
  );
  fill(details, entries);
  details.hidden = false;
  const beside = (at, size, room) => `${Math.max(0, at + size + 16 < room ? at + 14 : at - size - 14)}px`;
  details.style.left = beside(clientX, details.offsetWidth, innerWidth);
  details.style.top = beside(clientY, details.offsetHeight, innerHeight);
}

function draw() {
  const { heightOf, ticks } = offsetAxis(byId("even").checked);
  plan.buffers.forEach((buffer, number) => {
    boxes[number].style.bottom = percent(heightOf(buffer.offset));
    boxes[number].style.height = percent(heightOf(endOf(buffer)) - heightOf(buffer.offset));
  });
  const labels = ticks.map((offset) => placed("offset", { bottom: percent(heightOf(offset)) }, rounded(offset)));
  for (let step = 0; step < steps; step += Math.ceil(steps / 16)) {
    labels.push(placed("step", { left: percent((step + 0.5) / steps) }, step ? `${step}` : "step 0"));
  }
  const isAbove = plan.arena_bytes > plan.lower_bound;
  const bound = isAbove && placed("bound bad", { bottom: percent(heightOf(plan.lower_bound)) });
  // The smallest come last, so that none is hidden by a neighbour.
  const bySize = [...boxes.keys()].sort((a, b) => plan.buffers[b].reserved_bytes - plan.buffers[a].reserved_bytes);
  fill(byId("arena"), [bySize.map((number) => boxes[number]), labels, bound]);
}

byId("even").onchange = draw;
draw();
