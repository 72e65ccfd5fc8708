// Plots as SVG. Points of one colour share a path, so that tens of thousands draw at once.
"use strict";

const scales = readData("scales");
const MARGIN = { left: 52, right: 14, top: 10, bottom: 24 };
const RIM = 16; // the height kept for 0 below a logarithmic axis, and for infinity above it
const isInfinite = (value) => value >= scales.notFinite;

function numberText(value) {
  if (isInfinite(value)) return "∞";
  const isPlain = value === 0 || (value >= 0.001 && value < 1e5);
  return isPlain ? String(Number(value.toPrecision(3))) : value.toExponential(1).replace(/\.0|\+/g, "");
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  fill(made, children);
  return made;
}

/** An empty plot with a logarithmic axis that holds `values`. `x` takes a share of its width. */
function frame(title, note, width, height, values) {
  const finite = values.filter((value) => value > 0 && !isInfinite(value));
  const least = finite.reduce((a, b) => Math.min(a, b), finite[0] ?? 1);
  const most = finite.reduce((a, b) => Math.max(a, b), finite[0] ?? 1);
  const base = least >= 1 / 8 && most <= 8 ? 2 : 10; // Decades would squeeze ratios near 1.
  const log = base === 2 ? Math.log2 : Math.log10;
  const low = Math.floor(log(least));
  const high = Math.min(308, Math.max(Math.ceil(log(most)), low + 1));
  const [hasZero, hasInfinite] = [values.includes(0), values.some(isInfinite)];
  const floor = height - MARGIN.bottom;
  const [top, bottom] = [MARGIN.top + (hasInfinite ? RIM : 0), floor - (hasZero ? RIM : 0)];
  const x = (share) => MARGIN.left + share * (width - MARGIN.left - MARGIN.right);
  function y(value) {
    if (value === 0 || isInfinite(value)) return value ? MARGIN.top : floor;
    return bottom - ((log(value) - low) / (high - low)) * (bottom - top);
  }
  const svg = shape("svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title });
  const rule = (value, kind) => shape("path", { d: `M${x(0)} ${y(value)}H${x(1)}`, class: kind });
  const ticks = [hasZero && 0, hasInfinite && Infinity].filter((tick) => tick !== false);
  const step = Math.ceil((high - low) / 6);
  for (let power = low; power <= high; power++) if (power % step === 0) ticks.push(base ** power);
  for (const tick of ticks) {
    const place = { x: x(0) - 6, y: y(tick) + 4, "text-anchor": "end" };
    svg.append(rule(tick, "grid"), shape("text", place, numberText(tick)));
  }
  const label = (share, text, anchor = "middle") =>
    svg.append(shape("text", { x: x(share), y: height - 7, "text-anchor": anchor }, text));
  const caption = element("figcaption", {}, title, element("span", { className: "muted" }, note));
  return { figure: element("figure", {}, caption, svg), svg, x, y, floor, rule, label };
}

/** Bars are { value, hint, kind }. */
function barPlot(title, note, bars, labels) {
  const plot = frame(title, note, 500, 170, [0, ...bars.map((bar) => bar.value)]);
  bars.forEach(({ value, hint, kind }, index) => {
    const [left, right] = [index, index + 1].map((edge) => plot.x(edge / bars.length));
    const box = { x: left + 0.5, y: plot.y(value), width: right - left - 1, height: plot.floor - plot.y(value) };
    plot.svg.append(shape("rect", { ...box, class: `bar ${kind}` }, shape("title", {}, hint)));
  });
  for (const label of labels) plot.label(...label);
  return plot.figure;
}

function histogramPlot(counts) {
  const kind = (index) => (index === 0 ? "muted" : index === counts.length - 1 ? "bad" : "");
  const bars = counts.map((value, index) => {
    return { value, kind: kind(index), hint: `${scales.bars[index]}: ${counted(value, "value")}` };
  });
  const labels = scales.bars.map((text, index) => [(index + 0.5) / counts.length, text]);
  const shown = labels.filter((_, index) => index === counts.length - 1 || (index % 2 === 0 && index < counts.length - 2));
  return barPlot("Values by absolute error", "a bar per decade", bars, shown);
}

function profilePlot(errors) {
  const bars = errors.map((value) => ({ value, kind: isInfinite(value) ? "bad" : "", hint: numberText(value) }));
  const labels = [[0, "first element", "start"], [0.5, "middle"], [1, "last element", "end"]];
  return barPlot("Error along the output", "the largest in each stretch", bars, labels);
}

/** Points are { share, value, failed, limit, row }; a click passes a point's row to `pick`. */
function dotPlot(title, note, width, points, labels, pick) {
  const limits = [...new Set(points.map((point) => point.limit))].filter((limit) => limit > 0);
  const plot = frame(title, note, width, 220, [...limits, ...points.map((point) => point.value)]);
  for (const point of points) [point.x, point.y] = [plot.x(point.share), plot.y(point.value)];
  for (const failed of [false, true]) {
    const dots = points.filter((point) => Boolean(point.failed) === failed);
    const d = [...new Set(dots.map((dot) => `M${Math.round(dot.x)} ${Math.round(dot.y)}h0`))].join("");
    const size = dots.length > 1000 ? 3 : 6;
    plot.svg.append(shape("path", { d, class: `dots ${failed ? "fail" : "pass"}`, "stroke-width": size }));
  }
  const hint = shape("title", {});
  plot.svg.append(hint, ...limits.slice(0, 8).map((limit) => plot.rule(limit, "limit")));
  for (const label of labels) plot.label(...label);

  function pointAt(event) {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(plot.svg.getScreenCTM().inverse());
    const distance = (point) => Math.hypot(point.x - at.x, point.y - at.y);
    const nearest = points.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    return distance(nearest) < 10 ? nearest : null;
  }
  plot.svg.onpointermove = (event) => {
    const point = pointAt(event);
    hint.textContent = point ? `case ${point.row.id}: ${numberText(point.value)}` : "";
    plot.svg.classList.toggle("pointing", Boolean(point));
  };
  plot.svg.onclick = (event) => {
    const point = pointAt(event);
    if (point) pick(point.row);
  };
  return plot.figure;
}
