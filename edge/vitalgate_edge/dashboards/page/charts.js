// Charts over time, drawn by uPlot.

import { h, show } from "./dom.js";
import { clock, day, written, zoned } from "./times.js";

// What A4 and Letter both leave between their margins
const PRINT_WIDTH = 690;
// For each element that is drawn to its width, how to draw it again
const redraws = new Map();
const root = document.documentElement;

const colour = (name) => getComputedStyle(root).getPropertyValue(`--${name}`);
export const isPrinting = () => root.classList.contains("printing");
export const figureOf = (number) => (number == null ? "" : number.toLocaleString(undefined, { maximumSignificantDigits: 6 }));

function timeLabels(chart, ticks, _axis, _space, step_s) {
  const seconds = step_s < 60 ? { second: "2-digit", ...(step_s < 1 && { fractionalSecondDigits: 1 }) } : {};
  return ticks.map((tick) => {
    const date = zoned(tick);
    const isMidnight = step_s >= 60 && !date.getHours() && !date.getMinutes();
    return isMidnight ? day(tick, { month: "short", day: "numeric" }) : written(tick, { hour: "numeric", minute: "2-digit", ...seconds });
  });
}

/** Each band is [from, to, colour, strength, share of the height]; each beat is a time. */
function paintBehind({ ctx, bbox, valToPos }, { bands = [], beats_s = [] }) {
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
  for (const beat_s of beats_s) {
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
    show(figure.querySelector("output"), values.length > 0 && `${clock(chart.data[0][at])}: ${values.join(", ")}`);
  };
  let wasDragged = false;
  const dragged = (chart) => {
    const { left, width } = chart.select;
    if (!(wasDragged = width > 4)) return;
    chart.setSelect({ left: 0, width: 0 }, false);
    figure.spec.onDrag(chart.posToVal(left, "x"), chart.posToVal(left + width, "x"));
  };
  const options = {
    tzDate: zoned,
    width: isPrinting() ? PRINT_WIDTH : figure.clientWidth,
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
    for (const figure of parent.children) figure.chart?.destroy();
    parent.replaceChildren(...specs.map(({ title }) => h("figure", {}, h("figcaption", {}, h("bdi", {}, title), h("output", { "aria-live": "off" })))));
    parent.shape = shape;
  }
  [...parent.children].forEach((figure, index) => {
    figure.spec = specs[index];
    if (figure.chart) return figure.chart.setData(dataOf(figure.spec));
    build(figure);
    redrawWhenResized(figure, () => build(figure));
  });
}

/** It is also drawn again for print, and when the colours change. */
export function redrawWhenResized(element, draw) {
  if (!redraws.has(element)) resizes.observe(element);
  redraws.set(element, { draw, width: element.clientWidth });
  for (const gone of [...redraws.keys()].filter((one) => !one.isConnected)) {
    gone.chart?.destroy();
    redraws.delete(gone);
    resizes.unobserve(gone);
  }
}

const resizes = new ResizeObserver((changes) => requestAnimationFrame(() => {
  for (const { target } of isPrinting() ? [] : changes) {
    const known = redraws.get(target);
    if (known && target.clientWidth && target.clientWidth !== known.width) Object.assign(known, { width: target.clientWidth }).draw();
  }
}));

function redrawAll(forPrint) {
  root.classList.toggle("printing", forPrint);
  for (const { draw } of [...redraws.values()]) draw();
}

addEventListener("beforeprint", () => redrawAll(true));
addEventListener("afterprint", () => redrawAll(false));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => redrawAll(isPrinting()));
