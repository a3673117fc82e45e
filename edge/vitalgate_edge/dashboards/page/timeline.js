// A span of one wearer's history as charts: their vital signs, and the model's answer.

import { showCharts } from "./charts.js";
import { find, h, show } from "./dom.js";
import { measureOf, spoken, titleWithUnit } from "./words.js";

const KEY = { alarm: "Alarm", device: "Device alarm", mark: "Mark", doubt: "No answer", faint: "Not worn", calm: "Signal stored" };

/** A band for each run of steps that have the same strength. */
function shaded(edges_s, tone, strengths) {
  const bands = [];
  strengths.forEach((strength, at) => {
    if (at && strength === strengths[at - 1]) bands.at(-1)[1] = edges_s[at + 1];
    else bands.push([edges_s[at], edges_s[at + 1], tone, strength]);
  });
  return bands;
}

function rangeSpec(title, { low, mean, high }, more) {
  const faint = { tone: "faint", width: 0.75 };
  const lines = [{ values: low, ...faint }, { values: high, ...faint }, { values: mean, width: 1.75 }];
  return { title: `${title}: lowest, highest and mean`, height: 110, lines, ...more };
}

/** `actions` are `onClick` and `onDrag`. Nothing is known yet of the time after `knownUntil_s`. */
export function showTimeline(report, stream, { knownUntil_s = Infinity, showsAll, ...actions }) {
  const { timeline, alarms_s, equipment_s, stored_s, episodes, from_s, to_s } = report;
  const { edges_s, worn_s, analysable_s, answer, measures } = timeline;
  const step_s = edges_s[1] - edges_s[0];
  const hasAnswers = answer.mean.some((mean) => mean !== null);
  const unusable_s = stream?.model || hasAnswers ? worn_s.map((worn, at) => worn - analysable_s[at]) : [];
  const bands = [
    ...shaded(edges_s, "faint", worn_s.map((worn, at) => (edges_s[at + 1] <= knownUntil_s ? 0.2 * (1 - worn / step_s) : 0))),
    ...shaded(edges_s, "doubt", unusable_s.map((seconds) => 0.3 * Math.sqrt(seconds / step_s))),
    ...alarms_s.map((span) => [...span, "alarm", 0.25]),
    ...episodes.filter((e) => e.event === "marked").map((e) => [e.since, Math.max(e.to_s, e.since + step_s / 4), "mark", 0.3]),
    ...equipment_s.map((span) => [...span, "device", 0.5, 0.1]),
    ...stored_s.map((span) => [...span, "calm", 1, 0.035]),
  ];
  const names = Object.keys(measures).filter((name) => showsAll || !stream || stream.vitals.includes(name));
  const specs = names.map((name) => rangeSpec(titleWithUnit(measureOf(name, stream)), measures[name]));
  if (hasAnswers && !stream?.quantity) {
    const inPercent = Object.entries(answer).map(([key, shares]) => [key, shares.map((share) => share && Math.round(100 * share))]);
    specs.push(rangeSpec(`Probability of ${spoken(stream?.alarm_classes.join(" or ")) || "the answer"} (%)`, Object.fromEntries(inPercent), { y: [-4, 102] }));
  } else if (hasAnswers && !names.includes(stream.quantity.name)) specs.push(rangeSpec(spoken(stream.quantity.name), answer));
  if (!specs.length) specs.push({ title: "", height: 60, showsValues: false, y: [0, 1], lines: [{ values: answer.mean }] });
  const shared = { times_s: worn_s.map((_, at) => edges_s[at] + step_s / 2), x: [from_s, to_s], bands, ...actions };
  showCharts(find("#timeline"), specs.map((spec) => ({ ...shared, ...spec })));
  show("#key", Object.entries(KEY).map(([tone, text]) => h(`li.${tone}`, {}, text)));
}
