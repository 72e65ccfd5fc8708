// Filters the cases, and draws the plots and the list of those that remain.
"use strict";

const OVERVIEWS = {
  accuracy: ["Error against its limit", "a point per output; above 1 fails"],
  performance: ["Speed ratio", "reference / tested; higher is faster"],
  memory: ["Peak memory ratio", "tested / reference"],
};
const isFailure = (row) => row.status !== "pass" && row.status !== "skipped";
const ORDERS = {
  failures: (a, b) => isFailure(b) - isFailure(a),
  file: () => 0,
  error: (a, b) => Math.sign(b.share - a.share),
};

const rows = readData("cases");
for (const row of rows) {
  row.outputs ??= [];
  row.dtypes = [...new Set(row.outputs.map((output) => output.dtype))].filter(Boolean);
  row.share = row.outputs.reduce((most, output) => Math.max(most, output.share ?? -1), -1);
  row.text = [row.name, row.message, row.standard].join("\n").toLowerCase();
}
const dtypes = [...new Set(rows.flatMap((row) => row.dtypes))].sort();
byId("dtype").append(...dtypes.map((dtype) => element("option", {}, dtype)));

function filtered() {
  const [search, status, dtype] = ["search", "status", "dtype"].map((id) => byId(id).value);
  const wanted = search.trim().toLowerCase();
  const isId = /^-?\d+$/.test(wanted) && rows.some((row) => row.id === wanted);
  return rows.filter(
    (row) =>
      (!status || row.status === status || (status === "failures" && isFailure(row))) &&
      (!dtype || row.dtypes.includes(dtype)) &&
      (isId ? row.id === wanted : row.text.includes(wanted)),
  );
}

function measurements(row, task) {
  const dtype = byId("dtype").value;
  if (task !== "accuracy") {
    const ratios = (row.ratios ?? []).filter((ratio) => ratio.task === task);
    return ratios.map(({ value, limit, failed }) => ({ value, limit, failed, dtype: dtype || row.dtypes[0] }));
  }
  return row.outputs
    .filter((output) => output.share !== undefined && (!dtype || output.dtype === dtype))
    .map((output) => ({ value: output.share, limit: 1, failed: output.failed, dtype: output.dtype }));
}

/** Gives each point its share of the width, and returns the labels of the axis. */
function spreadOut(points, shown) {
  if (byId("axis").value === "dtype") {
    const columns = [...new Set(points.map((point) => point.dtype))].sort();
    for (const point of points) {
      point.share = (columns.indexOf(point.dtype) + 0.2 + 0.6 * point.share) / columns.length;
    }
    return columns.map((dtype, index) => [(index + 0.5) / columns.length, dtype ?? "no dtype"]);
  }
  const marks = new Set([0, 1, 2, 3, 4].map((step) => Math.round((step * (shown.length - 1)) / 4)));
  const anchor = (share) => (share > 0.95 ? "end" : share < 0.05 ? "start" : "middle");
  return [...marks].map((index) => {
    const share = (index + 0.5) / shown.length;
    return [share, `case ${shown[index].id}`, anchor(share)];
  });
}

function drawOverview(shown) {
  const plots = Object.keys(OVERVIEWS)
    .map((task) => {
      const at = (row, index) => (point) => Object.assign(point, { row, share: (index + 0.5) / shown.length });
      return [task, shown.flatMap((row, index) => measurements(row, task).map(at(row, index)))];
    })
    .filter(([, points]) => points.length);
  const room = byId("overview").clientWidth + 12;
  const abreast = Math.max(1, Math.min(plots.length, Math.floor(room / 400)));
  const width = Math.floor(room / abreast) - 35;
  const draw = ([task, points]) => dotPlot(...OVERVIEWS[task], width, points, spreadOut(points, shown), pick);
  fill(byId("overview"), plots.map(draw));
}

function drawList(listed) {
  const isOpen = (row) => row === listed[0] && (listed.length === 1 || isFailure(row));
  fill(byId("list"), [pagedList(listed, (row) => caseEntry(row, isOpen(row)))]);
}

/** Puts a case at the head of the list, and leaves the plots as they are. */
function pick(picked) {
  drawList([picked, ...filtered().filter((row) => row !== picked).sort(ORDERS[byId("order").value])]);
  byId("list").querySelector("details").open = true;
}

function draw() {
  const shown = filtered();
  byId("shown").textContent = `${shown.length} of ${counted(rows.length, "case")}`;
  drawList([...shown].sort(ORDERS[byId("order").value]));
  drawOverview(shown);
}

byId("filters").oninput = draw;
byId("filters").onsubmit = (event) => event.preventDefault();
onresize = () => drawOverview(filtered());
draw();
