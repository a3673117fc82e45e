// The small chart of a model's recent answers.

import { h } from "./dom.js";

// A point of a trace is a byte: a percentage or NO_ANSWER, plus IN_EPISODE.
const NO_ANSWER = 127;
const IN_EPISODE = 128;
const MIN_STEPS = 20;

export function traceChart(trace) {
  const points = Array.from(atob(trace), (character) => character.charCodeAt(0));
  const step = 100 / Math.max(MIN_STEPS, points.length - 1);
  const xAt = (index) => +Math.max(0, 100 - (points.length - 1 - index) * step).toFixed(2);
  const paths = { "in-episode": "", unanswered: "", grid: "M0 0H100M0 50H100M0 100H100", line: "" };
  let pen = "M";
  points.forEach((point, index) => {
    const percent = point % IN_EPISODE;
    const band = `M${xAt(index - 1)} 0H${xAt(index)}V100H${xAt(index - 1)}Z`;
    if (percent === NO_ANSWER) paths.unanswered += band;
    else paths.line += `${pen}${xAt(index)},${100 - percent}h0`;
    if (percent !== NO_ANSWER && point >= IN_EPISODE) paths["in-episode"] += band;
    pen = percent === NO_ANSWER ? "M" : "L";
  });
  return h("svg.trace", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": "Recent answers" },
    Object.entries(paths).map(([name, d]) => h(`path.${name}`, { d })));
}
