// A span of signal: an ECG on paper, other channels as charts, and records as a table.

import { figureOf, isPrinting, redrawWhenResized, showCharts } from "./charts.js";
import { h, show } from "./dom.js";
import { lineLength_s, paper } from "./paper.js";
import { clock } from "./times.js";
import { titleWithUnit } from "./words.js";

export const RECORDS_SHOWN = 6;
const LONGEST_ON_PAPER_S = 300;
// At its true size, this fits between the margins of A4 and Letter.
const PRINTED_LINE_S = 7;
const MOST_LEADS = 12;

/** Records side by side, the newest last. */
function records({ channels }, bands) {
  const isInEpisode = (time_s) => bands.some(([from_s, to_s]) => from_s <= time_s && time_s <= to_s);
  const last = (items) => items.slice(-RECORDS_SHOWN);
  const cell = (value) => h("td", {}, typeof value === "number" ? figureOf(value) : (value ?? "–"));
  return h("div.wide", {}, h("table", {},
    h("thead", {}, h("tr", {}, h("th", {}, "Input"), last(channels[0].times_s).map((t) => h(isInEpisode(t) ? "th.in-episode" : "th", {}, clock(t))))),
    h("tbody", {}, channels.map((channel) => h("tr", {}, h("th", { scope: "row" }, titleWithUnit(channel)), last(channel.values).map(cell))))));
}

function chartSpecs(channels, shared) {
  const height = channels.length > 3 ? 60 : channels.length > 1 ? 90 : 150;
  return channels.map((channel, index) => ({
    ...shared,
    title: titleWithUnit(channel),
    height,
    showsTime: index === channels.length - 1,
    beats_s: channel.signal ? shared.beats_s : [],
    times_s: channel.times_s,
    lines: [{ values: channel.values, dots: channel.times_s.length < 150 }],
  }));
}

/** With `isLive`, an ECG shows only as much of the newest as fills one line. */
export function showSignal(parent, view) {
  const { signals, stream, episodes = [], beats = [], from_s, to_s, calipers, zoom, onDrag, longestLine_s, isLive } = view;
  redrawWhenResized(parent, () => showSignal(parent, view));
  if (!signals.length) return show(parent);
  if (!parent.children.length) parent.append(h("div"), h("div"));
  const [sheets, charts] = parent.children;
  const bands = episodes.filter(({ equipment }) => !equipment)
    .map((e) => [e.from_s, e.event === "start" ? to_s : e.to_s, e.event === "marked" ? "marked" : "high"]);
  const channels = signals.flatMap((signal) => (signal.is_table ? [] : signal.channels))
    .map((channel) => ({ ...channel, ...stream?.measures[channel.name] }));
  const leads = to_s - from_s > LONGEST_ON_PAPER_S ? [] : channels.filter(({ signal }) => signal === "ecg").slice(0, MOST_LEADS);
  const line_s = isPrinting() ? PRINTED_LINE_S : lineLength_s(parent.clientWidth, longestLine_s);
  show(sheets,
    signals.filter((signal) => signal.is_table).map((signal) => records(signal, bands)),
    leads.map((lead) => paper(lead, { from_s: isLive ? to_s - line_s : from_s, to_s, line_s, beats, bands, calipers, zoom })));
  const shaded = [...bands.map(([start_s, end_s, tone]) => [start_s, end_s, tone === "high" ? "alarm" : "mark", 0.12]), ...(calipers ? [[...calipers, "calm", 0.2]] : [])];
  const shared = { x: [from_s, to_s], bands: shaded, beats_s: beats.map(([time_s]) => time_s), onDrag };
  showCharts(charts, chartSpecs(channels.filter((channel) => !leads.includes(channel)), shared));
}
