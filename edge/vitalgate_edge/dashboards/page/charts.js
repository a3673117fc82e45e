// Charts over time, drawn by uPlot, and tables of records.

import { clock, fill } from "./common.js";

// What A4 and Letter both leave between their margins
const PRINT_WIDTH = 690;
export const RECORDS_SHOWN = 6;
const figures = new Set();
const root = document.documentElement;

const colour = (name) => getComputedStyle(root).getPropertyValue(`--${name}`);
const figureOf = (number) => (number == null ? "" : number.toLocaleString(undefined, { maximumSignificantDigits: 6 }));

function element(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text, ...properties });
}

function timeLabels(chart, ticks, _axis, _space, step_s) {
  const seconds = step_s < 60 ? { second: "2-digit", ...(step_s < 1 && { fractionalSecondDigits: 1 }) } : {};
  return ticks.map((tick) => {
    const date = new Date(1000 * tick);
    const isMidnight = step_s >= 60 && !date.getHours() && !date.getMinutes();
    return isMidnight
      ? date.toLocaleDateString(undefined, { month: "short", day: "numeric" })
      : date.toLocaleTimeString(undefined, { hour: "numeric", minute: "2-digit", ...seconds });
  });
}

/** Each band is [from, to, colour, strength, share of the height]; each beat is a time. */
function paintBehind({ ctx, bbox, valToPos }, { bands = [], beats_s = [], kind }) {
  const at = (time_s) => valToPos(time_s, "x", true);
  const colours = {};
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  for (const [from_s, to_s, name, strength = 0.25, share = 1] of bands) {
    Object.assign(ctx, { fillStyle: (colours[name] ??= colour(name)), globalAlpha: strength });
    const left = Math.round(at(from_s));
    const width = Math.max(name === "alarm" || share < 1 ? 2 * devicePixelRatio : 0, Math.round(at(to_s)) - left);
    ctx.fillRect(left, bbox.top + bbox.height * (1 - share), width, bbox.height * share);
  }
  Object.assign(ctx, { fillStyle: colour("ink"), globalAlpha: 1 });
  const size = 4 * devicePixelRatio;
  for (const beat_s of kind ? beats_s : []) {
    ctx.fill(new Path2D(`M${at(beat_s) - size} ${bbox.top}h${2 * size}l${-size} ${1.5 * size}z`));
  }
  ctx.restore();
}

function build(figure) {
  const { lines, height, showsTime = true, showsValues = true, y, onDrag, onClick } = figure.spec;
  const grid = { stroke: colour("edge"), width: 1 };
  const axis = { stroke: colour("faint"), grid, ticks: { show: false }, font: "11px sans-serif" };
  const readout = (chart) => {
    const at = chart.cursor.idx;
    const values = at == null ? [] : chart.data.slice(1).map((line) => figureOf(line[at])).filter(Boolean);
    fill(figure, { output: values.length ? `${clock(chart.data[0][at])}: ${values.join(", ")}` : "" });
  };
  let wasDragged = false;
  const dragged = (chart) => {
    const { left, width } = chart.select;
    if (!(wasDragged = width > 4)) return;
    chart.setSelect({ left: 0, width: 0 }, false);
    figure.spec.onDrag(chart.posToVal(left, "x"), chart.posToVal(left + width, "x"));
  };
  const options = {
    width: root.classList.contains("printing") ? PRINT_WIDTH : figure.clientWidth,
    height: height + (showsTime ? 24 : 0),
    padding: [6, 24, showsTime ? 0 : 6, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: Boolean(onDrag), setScale: false, click: () => {} }, bind: { dblclick: () => null } },
    scales: { x: { range: () => figure.spec.x }, y: y ? { range: () => figure.spec.y } : {} },
    axes: [
      { ...axis, size: showsTime ? 24 : 0, space: 70, values: showsTime ? timeLabels : () => [] },
      { ...axis, show: showsValues, size: 52, space: height < 80 ? 14 : 22, values: (_, ticks) => ticks.map(figureOf) },
    ],
    series: [{}, ...lines.map(({ tone = "calm", width = 1.25, dots = false }) => ({
      stroke: colour(tone),
      width,
      // A value between two gaps has no line, so it gets a dot.
      points: { show: true, size: 4, fill: colour(tone), filter: (chart, index) => dots ? null : lone(chart.data[index]) },
    }))],
    hooks: {
      drawClear: [(chart) => paintBehind(chart, figure.spec)],
      setCursor: [readout],
      setSelect: onDrag ? [dragged] : [],
    },
  };
  figure.chart?.destroy();
  const chart = (figure.chart = new uPlot(options, dataOf(figure.spec), figure));
  chart.over.addEventListener("click", ({ clientX }) => {
    const time_s = chart.posToVal(clientX - chart.over.getBoundingClientRect().left, "x");
    if (onClick && !wasDragged) figure.spec.onClick(time_s);
    wasDragged = false;
  });
}

const dataOf = ({ times_s, lines }) => [times_s, ...lines.map((line) => line.values)];
const lone = (values) => values.flatMap((v, at) => (v != null && values[at - 1] == null && values[at + 1] == null ? [at] : []));

/** Show a chart for each spec. Charts with the same titles as before are kept, and given new data. */
export function showCharts(parent, specs) {
  const shape = JSON.stringify(specs.map((spec) => [spec.title, spec.height, spec.lines.length, Boolean(spec.y)]));
  if (shape !== parent.shape) {
    clear(parent);
    parent.append(...specs.map(({ title }) => {
      const figure = element("figure");
      figure.append(element("figcaption"));
      figure.firstChild.append(element("bdi", title), element("output", "", { ariaLive: "off" }));
      return figure;
    }));
    parent.shape = shape;
  }
  [...parent.children].forEach((figure, index) => {
    figure.spec = specs[index];
    if (figure.chart) return figure.chart.setData(dataOf(figure.spec));
    figures.add(figure);
    build(figure);
    resizes.observe(figure);
  });
}

/** Records side by side, the newest last. */
export function showRecords(parent, { times_s, channels }, isInEpisode = () => false) {
  const table = element("table");
  const times = times_s.slice(-RECORDS_SHOWN).map((t) => element("th", clock(t), { className: isInEpisode(t) ? "in-episode" : "" }));
  table.createTHead().insertRow().append(element("th", "Input"), ...times);
  const body = table.createTBody();
  for (const { name, unit, values } of channels) {
    const cells = values.slice(-RECORDS_SHOWN).map((value) => element("td", typeof value === "number" ? figureOf(value) : (value ?? "–")));
    body.insertRow().append(element("th", unit ? `${name} (${unit})` : name, { scope: "row" }), ...cells);
  }
  clear(parent);
  parent.append(element("div", "", { className: "wide" }));
  parent.firstChild.append(table);
}

/** A spec for each channel of each signal. */
export function channelSpecs(signals, more) {
  const specs = signals.flatMap(({ times_s, channels }) =>
    channels.map(({ name, unit, signal, values }) => ({
      title: unit ? `${name} (${unit})` : name,
      kind: signal,
      times_s,
      lines: [{ values, dots: times_s.length < 150 }],
      ...more,
    })),
  );
  const height = specs.length > 3 ? 60 : specs.length > 1 ? 90 : 150;
  return specs.map((spec, index) => ({ height, showsTime: index === specs.length - 1, ...spec }));
}

function clear(parent) {
  for (const figure of parent.children) {
    figure.chart?.destroy();
    figures.delete(figure);
    resizes.unobserve(figure);
  }
  parent.shape = null;
  parent.replaceChildren();
}

const resizes = new ResizeObserver((changes) => {
  for (const { target: { chart, clientWidth: width } } of root.classList.contains("printing") ? [] : changes) {
    if (width && width !== chart.width) chart.setSize({ width, height: chart.height });
  }
});

function rebuild(isPrinting) {
  root.classList.toggle("printing", isPrinting);
  figures.forEach(build);
}

addEventListener("beforeprint", () => rebuild(true));
addEventListener("afterprint", () => rebuild(false));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => rebuild(root.classList.contains("printing")));
