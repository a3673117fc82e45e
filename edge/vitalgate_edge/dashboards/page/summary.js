// What a span of one wearer's history comes to. Their page and a report's file both show this.

import { h, show, table } from "./dom.js";
import { showTimeline } from "./timeline.js";
import { day, duration, minute, moment, zoneName } from "./times.js";
import {
  alarmName, alarmValue, amount, count, describeEpisode, describeReview, figure, lasted, listed, measureOf, percent, plural, titleOf, whose,
} from "./words.js";

const share = (part, whole) => (whole ? percent(part / whole) : "–");

function alarmTable({ total, episodes }, stream) {
  const none = { episodes: [0], in_episode_s: [0], unwatched_s: [0], watched_s: total.analysable_s, longest_s: [0] };
  const names = new Set([...Object.keys(total.by_name), ...(stream?.alarm_classes ?? [])]);
  const rows = [...names].map((name) => {
    const { episodes: [number], in_episode_s, unwatched_s, watched_s, longest_s } = total.by_name[name] ?? none;
    const judgedFalse = episodes.filter((one) => one.name === name && one.verdict === "false").length;
    // A brief event, such as a pause, keeps its alarm on for far longer than it lasts.
    const measure = stream?.rules[name]?.measure, hasBurden = !measure || stream.vitals.includes(measure);
    return [
      alarmName({ name }, stream),
      count(number) + (judgedFalse ? `, ${count(judgedFalse)} judged false` : ""),
      lasted(in_episode_s[0], unwatched_s[0]),
      number ? duration(longest_s[0]) : "–",
      hasBurden ? share(in_episode_s[0], watched_s[0]) : "–",
    ];
  });
  return rows.length ? table(["Alarm", "Episodes", "Alarm on for", "Longest seen", "Burden"], rows) : h("p", {}, "No alarm about the patient was raised in this span.");
}

function findingTables({ findings }, stream, { openMinute, showsAll }) {
  const at = (time_s) => (openMinute ? h("button.link", { onclick: () => openMinute(time_s) }, minute(time_s)) : h("time", {}, minute(time_s)));
  const of = (kind) => findings.filter((one) => one.kind === kind).map((one) => ({ ...one, measure: measureOf(one.measure, stream) }));
  const ranges = of("range").filter(({ measure }) => showsAll || !stream || stream.vitals.includes(measure.name))
    .map(({ measure, low, low_s, mean, high, high_s }) =>
      [titleOf(measure), [amount(low, measure), " ", at(low_s)], amount(mean, measure), [amount(high, measure), " ", at(high_s)]]);
  const beats = of("count").reduce((sum, one) => sum + one.count, 0);
  const counts = of("count").map((one) => [titleOf(one.measure), count(one.count), share(one.count, beats), one.count ? at(one.high_s) : "–"]);
  const events = of("event").map(({ measure, least, count: number, high, high_s }) =>
    [`${titleOf(measure)} of ${amount(least, measure)} or more`, count(number), number ? [amount(high, measure), " ", at(high_s)] : "–"]);
  return [
    ranges.length > 0 && table(["Measure", "Lowest", "Mean", "Highest"], ranges),
    events.length > 0 && table(["Pauses and runs", "Count", "Longest, at least"], events),
    events.length > 0 && h("p.method", {}, "One that outlasts the model's window is cut to it. One whose end was not seen shows only as an alarm."),
    counts.length > 0 && table(["Beats", "Count", "Share", "Most in a minute"], counts),
  ];
}

function dayTable({ days, total }, stream) {
  const vitals = Object.keys(total.measures).filter((name) => stream?.vitals.includes(name)).map((name) => measureOf(name, stream));
  const row = (name, part, at) => [
    name,
    duration(part.worn_s[at]),
    duration(part.analysable_s[at]),
    count(part.episodes[at]),
    share(part.in_episode_s[at], part.watched_s[at]),
    ...vitals.map((measure) => {
      const { low, mean, high } = part.measures[measure.name];
      return mean[at] === null ? "–" : [low, mean, high].map((values) => figure(values[at], measure)).join(" / ");
    }),
  ];
  const rows = days.worn_s.flatMap((worn, at) => (worn || days.episodes[at] ? [row(day(days.edges_s[at]), days, at)] : []));
  const heads = ["Day", "Worn", "Analysable", "Episodes", "In alarm", ...vitals.map((measure) => `${titleOf(measure)}: low / mean / high`)];
  return table(heads, rows.length === 1 ? rows : [...rows, row("In all", total, 0)]);
}

function episodeItem(episode, stream, { openEpisode, chosen }) {
  const name = alarmName(episode, stream), action = episode.has_signal ? "Signal" : "Review";
  const tone = episode.event === "marked" ? "marked" : episode.equipment ? "equipment" : episode.priority;
  return h("li", { "data-key": episode.id, "data-tone": tone, "aria-current": String(episode.id === chosen) },
    h("time", {}, moment(episode.since)),
    h("bdi.who", {}, listed([name, alarmValue(episode, stream)], ", ")),
    h("span", {}, describeEpisode(episode)),
    h("span", {}, describeReview(episode) || "Not reviewed"),
    openEpisode && h("button.plain", { "aria-label": `${action} of ${name} at ${moment(episode.since)}`, onclick: () => openEpisode(episode) }, action),
    h("p.note", {}, listed([episode.equipment && episode.reason, episode.note], "\n")));
}

/** The line at the top of each printed page. */
function imprint({ episodes, from_s }, stay, stream) {
  const others = new Set(episodes.map(({ model }) => model).filter((model) => model && !stream?.model.includes(model)));
  const model = listed([`model: ${stream?.model || "none"}`, others.size && `earlier alarms by ${[...others].join(", ")}`], "; ");
  return listed([whose(stay), stay.device !== stay.person && stay.device, stay.stream, `times are ${zoneName(from_s)}`, model]);
}

/** `view` has the `stay` and its `stream`, and on a page the ways to open what is listed. */
export function showSummary(report, { stay, stream, openMinute, openEpisode, chosen, ...view }) {
  const { total, episodes, episode_count } = report;
  const analysable = stream?.model && `analysable ${duration(total.analysable_s[0])} (${share(total.analysable_s[0], total.worn_s[0])})`;
  show("#imprint", h("p", {}, imprint(report, stay, stream)));
  show("#findings",
    h("h2", {}, "Findings"),
    h("p", {}, listed([`Worn ${duration(total.worn_s[0])}`, analysable, total.equipment_episodes[0] && plural(total.equipment_episodes[0], "device alarm")])),
    alarmTable(report, stream),
    findingTables(report, stream, { openMinute, showsAll: view.showsAll }),
    h("p.method", {}, "Burden is the share of the time watched that lay in an episode, false alarms included. An alarm stays on for some seconds after its cause. A time is that of the minute."));
  showTimeline(report, stream, view);
  show("#days", h("h2", {}, "Each day ", h("small", {}, "as far as it lies in the span")), h("div.wide", {}, dayTable(report, stream)));
  show("#listed", (episodes.length < episode_count ? `the newest ${count(episodes.length)} of ` : "") + count(episode_count));
  show("#episode-list", episodes.map((episode) => episodeItem(episode, stream, { openEpisode, chosen })));
}
