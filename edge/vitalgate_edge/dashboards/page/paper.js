// An ECG as on paper: 25 mm/s, a grid of millimetres, and a calibration mark. The SVG's unit is 1 mm.

import { h } from "./dom.js";
import { timeOfDay } from "./times.js";
import { listed } from "./words.js";

const MM_PER_S = 25;
// The calibration mark stands in this margin.
const MARGIN_MM = 10;
const HEIGHT_MM = 40;
const TALLEST_WAVE_MM = 33;
const LEAST_PIXELS_PER_MM = 3.4;
const MILLIVOLTS = { v: 1000, mv: 1, uv: 0.001, "µv": 0.001, "μv": 0.001 };
const KINDS = ["N", "S", "V"];

const rounded = (mm) => +mm.toFixed(2);

/** As many whole seconds as fit a line. */
export const lineLength_s = (width_px, longest_s = 10) =>
  Math.max(2, Math.min(longest_s, Math.floor((width_px / LEAST_PIXELS_PER_MM - MARGIN_MM) / MM_PER_S)));

function cutIntoLines({ times_s, values }, from_s, to_s, line_s) {
  const lines = Array.from({ length: Math.ceil((to_s - from_s) / line_s - 0.02) }, () => []);
  times_s.forEach((time_s, at) => lines[Math.floor((time_s - from_s) / line_s)]?.push([time_s, values[at]]));
  return lines.map((samples, index) => {
    const known = samples.flatMap(([, value]) => value ?? []);
    const [low, high] = [Math.min(...known), Math.max(...known)];
    return { start_s: from_s + index * line_s, samples, middle: (low + high) / 2, range: high - low };
  });
}

/** 10 mm/mV, or half of it until most lines fit. With no known unit, a power of ten stands for 1 mV. */
function gainOf({ unit }, lines, zoom) {
  const ranges = lines.map(({ range }) => range).filter((range) => range > 0).sort((a, b) => a - b);
  const range = ranges[Math.floor(0.75 * ranges.length)] ?? 1;
  const inMillivolts = MILLIVOLTS[unit?.toLowerCase()];
  const mark = inMillivolts ? 1 / inMillivolts : 10 ** Math.round(Math.log10(range / 1.2));
  let mark_mm = 10;
  while ((range / mark) * mark_mm > TALLEST_WAVE_MM && mark_mm > 0.01) mark_mm /= 2;
  mark_mm *= zoom;
  const words = inMillivolts ? `${mark_mm} mm/mV; the mark is 1 mV` : `${mark_mm} mm for ${mark} of the sensor's own unit, as marked`;
  return { mm_per_unit: mark_mm / mark, mark_mm, words };
}

function grid(width_mm, step_mm) {
  const steps = (length) => Array.from({ length: length / step_mm + 1 }, (_, index) => index * step_mm);
  return [...steps(width_mm).map((x) => `M${x} 0V${HEIGHT_MM}`), ...steps(HEIGHT_MM).map((y) => `M0 ${y}H${width_mm}`)].join("");
}

function line({ start_s, samples, middle }, gain, { line_s, beats, bands, calipers }) {
  const width_mm = MARGIN_MM + MM_PER_S * line_s, end_s = start_s + line_s;
  const x = (time_s) => rounded(MARGIN_MM + MM_PER_S * (Math.min(end_s, Math.max(start_s, time_s)) - start_s));
  const y = (value) => rounded(HEIGHT_MM / 2 + 1 - (value - middle) * gain.mm_per_unit);
  const wave = samples.map(([time_s, value], at) => (value === null ? "" : `${samples[at - 1]?.[1] == null ? "M" : "L"}${x(time_s)} ${y(value)}`));
  const reaches = ([first_s, last_s]) => first_s < end_s && last_s > start_s;
  const band = (name, [first_s, last_s, tone], top, height) =>
    h(`rect.${name}`, { x: x(first_s), width: rounded(x(last_s) - x(first_s)), y: top, height, "data-tone": tone });
  const apart_s = calipers && calipers[1] - calipers[0];
  const reading = apart_s < 3 ? `${Math.round(1000 * apart_s)} ms = ${Math.round(60 / apart_s)}/min` : `${apart_s?.toFixed(2)} s`;
  return h("svg.paper", { viewBox: `0 0 ${width_mm} ${HEIGHT_MM}`, width: `${width_mm}mm`, role: "img", "aria-label": `ECG from ${timeOfDay(start_s)}`, "data-start": start_s },
    h("path.fine", { d: grid(width_mm, 1) }),
    h("path.bold", { d: grid(width_mm, 5) }),
    h("path.calibration", { d: `M1 30h1.5v${-gain.mark_mm}h5v${gain.mark_mm}h1.5` }),
    h("path.wave", { d: wave.join("") }),
    h("text", { x: 0.7, y: HEIGHT_MM - 1.7 }, timeOfDay(start_s)),
    bands.filter(reaches).map((span) => band("band", span, HEIGHT_MM - 1, 1)),
    beats.filter(([time_s]) => reaches([time_s, time_s])).map(([time_s, kind]) =>
      h("text.beat", { x: x(time_s), y: 3, "data-kind": KINDS[kind] }, KINDS[kind] ?? "▾")),
    calipers && reaches(calipers) && [
      band("calipers", calipers, 0, HEIGHT_MM),
      h("text.reading", { x: Math.min(x(calipers[0]) + 1, width_mm - 34), y: HEIGHT_MM - 5 }, reading),
    ]);
}

/** `beats` are [time, kind]; `bands` are [from, to, tone]; `calipers` is [from, to]. */
export function paper(channel, { from_s, to_s, line_s, beats = [], bands = [], calipers, zoom = 1 }) {
  const lines = cutIntoLines(channel, from_s, to_s, line_s);
  const gain = gainOf(channel, lines, zoom);
  const key = beats.length && (beats[0][1] === null ? "▾ a beat" : "N normal, S supraventricular, V ventricular");
  return h("div.sheet", {},
    h("p.method", {}, listed([channel.name, `${MM_PER_S} mm/s`, gain.words, key])),
    lines.map((one) => line(one, gain, { line_s, beats, bands, calipers })));
}

/** Dragging across a sheet in `parent`, by mouse or finger, measures from one time to another. */
export function followCalipers(parent, onDrag) {
  let sheet, first_s;
  function timeAt({ clientX, clientY }) {
    const lines = [...sheet.querySelectorAll("svg")];
    const svg = lines.findLast((one) => one.getBoundingClientRect().top <= clientY) ?? lines[0];
    const { left, width } = svg.getBoundingClientRect(), width_mm = svg.viewBox.baseVal.width;
    const mm = Math.min(width_mm, Math.max(MARGIN_MM, ((clientX - left) / width) * width_mm));
    return +svg.dataset.start + (mm - MARGIN_MM) / MM_PER_S;
  }
  parent.addEventListener("pointerdown", (event) => {
    sheet = event.target.closest("svg.paper")?.parentNode;
    if (sheet) first_s = timeAt(event);
  });
  addEventListener("pointermove", (event) => {
    const last_s = sheet && timeAt(event);
    if (sheet && Math.abs(last_s - first_s) > 0.03) onDrag(Math.min(first_s, last_s), Math.max(first_s, last_s));
  });
  for (const event of ["pointerup", "pointercancel"]) addEventListener(event, () => (sheet = null));
}
