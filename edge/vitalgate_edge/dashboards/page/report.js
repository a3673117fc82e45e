// A span of one wearer's history: the timeline, each day's summary, and the episodes.

import { showCharts } from "./charts.js";
import { clock, count, describeEpisode, describeReview, fill, find, showList, spoken } from "./common.js";

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const dateAndTime = (time_s) => new Date(1000 * time_s).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** The reader's own midnights around a span, so that a day on which clocks change is right. */
export function midnights(from_s, to_s) {
  const day = new Date(new Date(1000 * from_s).setHours(0, 0, 0, 0));
  const found = [Math.max(0, day / 1000)];
  while (found.at(-1) < to_s) found.push(day.setDate(day.getDate() + 1) / 1000);
  return found;
}

function exactly(seconds) {
  const whole = Math.round(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  return hours ? `${hours} h ${minutes} min` : minutes ? `${minutes} min ${whole % 60} s` : `${whole} s`;
}

/** A band for each run of steps that have the same strength. */
function shaded(edges_s, tone, strengths) {
  const bands = [];
  strengths.forEach((strength, at) => {
    if (at && strength === strengths[at - 1]) bands.at(-1)[1] = edges_s[at + 1];
    else bands.push([edges_s[at], edges_s[at + 1], tone, strength]);
  });
  return bands;
}

function rangeSpec(name, { low, mean, high }, height) {
  const faint = { tone: "faint", width: 0.75 };
  const lines = [{ values: low, ...faint }, { values: high, ...faint }, { values: mean, width: 1.75 }];
  return { title: `${name}: lowest, highest and mean`, height, lines };
}

function showTimeline({ timeline, alarms_s, stored_s, episodes }, { from_s, to_s, now_s, stream }, actions) {
  const { edges_s, worn_s, analysable_s, answer, measures: { heart_rate_bpm } } = timeline;
  const step_s = edges_s[1] - edges_s[0];
  // The newest minute has not been stored yet, so it is no gap.
  const knownUntil_s = now_s - 60;
  const hasModel = stream?.classes.length !== 0;
  const unusable_s = hasModel ? worn_s.map((worn, at) => worn - analysable_s[at]) : [];
  const bands = [
    ...shaded(edges_s, "faint", worn_s.map((worn, at) => (edges_s[at + 1] <= knownUntil_s ? 0.2 * (1 - worn / step_s) : 0))),
    ...shaded(edges_s, "doubt", unusable_s.map((seconds) => 0.3 * Math.sqrt(seconds / step_s))),
    ...alarms_s.map(([start_s, end_s]) => [start_s, end_s, "alarm", 0.3]),
    ...episodes.filter((e) => e.event === "marked").map((e) => [e.since, Math.max(e.to_s, e.since + step_s / 4), "mark", 0.3]),
    ...stored_s.map(([start_s, end_s]) => [start_s, end_s, "calm", 1, 0.035]),
  ];
  const shared = { times_s: worn_s.map((_, at) => edges_s[at] + step_s / 2), x: [from_s, to_s], bands, ...actions };
  const inPercent = (shares) => shares.map((share) => share && Math.round(100 * share));
  const of = stream?.alarm_classes.length ? `Probability of ${spoken(stream.alarm_classes.join(" or "))}` : "Probability of the answer";
  const specs = [{
    title: hasModel ? `${of} (%): highest and mean` : "Recorded, with no model",
    height: hasModel ? 150 : 80,
    showsValues: hasModel,
    y: [-4, 102],
    lines: [{ values: inPercent(answer.high), tone: "faint", width: 0.75 }, { values: inPercent(answer.mean), width: 1.75 }],
  }];
  if (stream?.quantity) specs[0] = rangeSpec(spoken(stream.quantity.name), answer, 150);
  if (heart_rate_bpm?.mean.some((rate) => rate !== null)) specs.push(rangeSpec("Heart rate (bpm)", heart_rate_bpm, 120));
  showCharts(find("#timeline"), specs.map((spec) => ({ ...shared, ...spec })));
}

function showDays({ days }) {
  const { edges_s, worn_s, analysable_s, in_episode_s, episodes, longest_s, measures } = days;
  const unknown = { mean: worn_s.map(() => null) };
  const { heart_rate_bpm: rate = unknown, rmssd_ms = unknown } = measures;
  const figures = (name, worn, analysable, inEpisode, number, longest) => [
    name,
    exactly(worn),
    exactly(analysable),
    analysable ? `${inEpisode && inEpisode < analysable / 1000 ? "< 0.1" : ((100 * inEpisode) / analysable).toFixed(1)}%` : "–",
    count(number),
    number ? exactly(longest) : "–",
  ];
  const rows = worn_s.flatMap((worn, at) => {
    if (!worn && !episodes[at]) return [];
    const name = new Date(1000 * edges_s[at]).toLocaleDateString(undefined, { weekday: "short", month: "short", day: "numeric" });
    const rates = rate.mean[at] === null ? "–" : [rate.low, rate.mean, rate.high].map((r) => Math.round(r[at])).join(", ");
    const variation = rmssd_ms.mean[at] === null ? "–" : `${Math.round(rmssd_ms.mean[at])} ms`;
    return [[...figures(name, worn, analysable_s[at], in_episode_s[at], episodes[at], longest_s[at]), rates, variation]];
  });
  if (rows.length !== 1) {
    rows.push([...figures("In all", ...[worn_s, analysable_s, in_episode_s, episodes].map(sum), Math.max(...longest_s)), "", ""]);
  }
  find("#daily").classList.toggle("has-heart", rate.mean.some((mean) => mean !== null));
  showList("#days", "#day", rows, (row, cells) => cells.forEach((text, at) => fill(row, { [`:nth-child(${at + 1})`]: text })));
}

function showEpisodes({ episodes, episode_count }, chosen, open) {
  const some = episodes.length < episode_count ? `the newest ${count(episodes.length)} of ` : "";
  fill(document, { "#listed": some + count(episode_count) });
  const show = (item, episode) => {
    fill(item, {
      time: new Date(1000 * episode.since).toLocaleString(),
      ".who": spoken(episode.label),
      ".course": describeEpisode(episode),
      ".review": describeReview(episode) || "Not reviewed",
      ".note": episode.note ?? "",
      button: episode.has_signal ? "Signal" : "Review",
    });
    item.dataset.event = episode.event;
    item.ariaCurrent = episode.id === chosen;
    const button = item.querySelector("button");
    button.ariaLabel = `${button.textContent} of ${spoken(episode.label)} at ${clock(episode.since)}`;
    button.onclick = () => open(episode);
  };
  showList("#episode-list", "#episode", episodes, show, (episode) => episode.id);
}

export function showReport(report, view, { open, chosen, ...actions }) {
  find("#report").hidden = false;
  fill(document, { "#span": `${dateAndTime(view.from_s)} to ${dateAndTime(view.to_s)}` });
  showTimeline(report, view, actions);
  showDays(report);
  showEpisodes(report, chosen, open);
}
