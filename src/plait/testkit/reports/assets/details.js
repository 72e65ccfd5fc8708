// One case in the list. What is inside it is built when it is first opened.
"use strict";

function caseEntry(row, isOpen) {
  const cell = (text) => element("span", { title: text ?? "" }, text);
  const summary = element(
    "summary",
    { className: "row" },
    cell(row.id),
    element("span", {}, element("span", { className: `badge ${row.status}` }, row.status)),
    cell(row.name),
    cell(row.dtypes.join(", ")),
    cell(row.standard),
    cell(row.share < 0 ? "" : numberText(row.share)),
    cell(row.message ?? row.notes),
  );
  const entry = element("details", { open: isOpen }, summary);
  const build = () => entry.open && entry.children.length === 1 && entry.append(caseDetails(row));
  entry.ontoggle = build;
  build();
  return entry;
}

function fact(name, ...content) {
  return content[0] && element("p", {}, element("span", { className: "muted" }, `${name}: `), ...content);
}

function caseDetails(row) {
  const outputs = [...row.outputs].sort((a, b) => Boolean(b.failed) - Boolean(a.failed));
  return element(
    "div",
    { className: "case" },
    row.message && element("p", {}, row.message),
    ...(row.inputs?.split("\n") ?? []).map((text) => fact("Input", text)),
    fact("Note", row.notes),
    fact("Standard", row.standard),
    fact("Shrunk", row.shrunk),
    fact("Reproduce", row.reproduce && element("code", { className: "command" }, row.reproduce)),
    fact("Runs", row.runs?.join("; ")),
    outputs.flatMap(outputDetails),
    row.details && element("pre", {}, row.details),
  );
}

function outputDetails(output) {
  const { name, dtype, shape, reference, failed, worst } = output;
  const about = ` ${dtype ?? ""} ${shape ?? ""} against ${reference}`;
  return [
    element("h2", {}, element("span", { className: failed ? "fail" : "pass" }, name), about),
    fact("Failed", output.message),
    fact("Worst element", worst && element("code", {}, `${worst[0]} is ${worst[1]}, expected ${worst[2]}`)),
    fact("Figures", output.metrics),
    output.histogram &&
      element("div", { className: "plots" }, histogramPlot(output.histogram), profilePlot(output.profile)),
  ];
}
