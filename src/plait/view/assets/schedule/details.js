// The words beside the picture: a task, the findings and the critical path.
"use strict";

const remark = (text) => element("p", { className: "muted" }, text);

function taskLink(viewer, task, text = viewer.plan.tasks.name[task]) {
  return element("button", { className: "link", onclick: () => viewer.goTo(task) }, text);
}

function taskChain(viewer, tasks) {
  const describe = (task) => [taskLink(viewer, task), " ", viewer.plan.summary(task)];
  return pagedList(tasks, describe, { className: "chain" });
}

function taskDetails(viewer, task) {
  const { plan } = viewer;
  const { kind, name, location, stream, runs, start, end } = plan.tasks;
  const { channel, amount, reads, writes } = plan.operands(task);
  const ranges = (names) => names?.length && pagedList(names, (text) => element("code", {}, text), {}, 8);
  const partner = plan.partner[task];
  const fate = plan.isStuck(task) ? "its stream is stuck here" : "its stream is stuck before it";
  const blame = viewer.drawing.findings.filter(({ tasks }) => tasks.includes(task));
  const facts = {
    At: location[task],
    Stream: plan.streams.name[stream[task]],
    Reads: ranges(reads),
    Writes: ranges(writes),
    Amount: amount,
    Channel: channel,
    [kind[task] === WAIT ? "Waits for" : "Releases"]:
      channel !== undefined && (partner === NO_TASK ? "no task" : taskLink(viewer, partner)),
    When: runs[task]
      ? `at ${duration(start[task])}, for ${duration(end[task] - start[task])}`
      : element("span", { className: "bad" }, `never runs: ${fate}`),
    Findings: [...new Set(blame.map((finding) => finding.kind))].join(", "),
  };
  const rows = Object.entries(facts).filter(([, value]) => value);
  const key = element("i", { className: `key ${KINDS[kind[task]]}` });
  return [
    element("p", {}, key, element("b", {}, KINDS[kind[task]]), ` by ${name[task]}`),
    element("dl", {}, rows.flatMap(([term, value]) => [element("dt", {}, term), element("dd", {}, value)])),
  ];
}

function findingList(viewer) {
  const { findings, warnings, notes } = viewer.drawing;
  const badge = (text, colour) => element("span", { className: `badge ${colour}` }, text);
  const card = ({ kind, message, locations, tasks }, index) => {
    const onclick = () => viewer.showFinding(index === viewer.finding ? -1 : index);
    const areLinks = tasks.length === locations.length;
    const place = (at) => (areLinks ? taskLink(viewer, tasks[at], locations[at]) : locations[at]);
    return [
      element("button", { className: "card", onclick }, badge(kind, "bad"), message),
      pagedList([...locations.keys()], place, { className: "places" }, 8),
    ];
  };
  return [
    !findings.length && element("p", { className: "good" }, "None."),
    ...findings.flatMap(card),
    ...warnings.map((text) => element("p", {}, badge("warning", "warn"), " ", text)),
    ...notes.map((text) => element("p", {}, badge("note", "muted"), " ", text)),
    !viewer.plan && remark("There is no plan to draw."),
  ];
}

function pathDetails(viewer) {
  const { critical, tasks, unit, oneUnit, unitBytes, count } = viewer.plan;
  if (!critical.length) return [remark(count ? "None: the schedule never finishes." : "No tasks.")];
  const size = unitBytes % 1024 ? counted(unitBytes, "byte") : `${unitBytes / 1024} KiB`;
  const total = element("b", {}, duration(tasks.end[critical.at(-1)]));
  const chain = element("div");
  const onclick = () => {
    const links = critical.slice(1).map((task, index) => [critical[index], task]);
    const hops = links.filter(([from, to]) => tasks.stream[from] !== tasks.stream[to]);
    viewer.highlight({ colour: "critical", tasks: new Set(critical), links: hops });
    fill(chain, [taskChain(viewer, critical)]);
  };
  const basis = unit === "byte" ? "" : `, taking ${oneUnit} as ${size}`;
  return [
    element("p", {}, total, ` through ${counted(critical.length, "task")} by the cost model${basis}.`),
    element("button", { id: "show-path", onclick }, "Highlight and list"),
    chain,
  ];
}
