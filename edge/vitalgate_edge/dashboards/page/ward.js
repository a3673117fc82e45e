// The ward's page.

import { showCard } from "./card.js";
import {
  alarmName, clock, count, describeEpisode, describeReview, duration, fill, find, follow, sendReviews, showList, spoken, wearerAddress,
} from "./common.js";
import { sound } from "./sound.js";

const FIRST_SHOWN = 48;
// A point of a trace is a byte: a percentage or NO_ANSWER, plus IN_EPISODE.
const NO_ANSWER = 127;
const IN_EPISODE = 128;
const MIN_TRACE_STEPS = 20;

const asked = { search: "", only: "", limit: FIRST_SHOWN };
let shown;

function drawTrace(svg, trace, maxPoints) {
  const points = Array.from(atob(trace), (character) => character.charCodeAt(0));
  const step = 100 / Math.min(maxPoints - 1, Math.max(MIN_TRACE_STEPS, points.length - 1));
  const xAt = (index) => +(100 - (points.length - 1 - index) * step).toFixed(2);
  const paths = { line: "", newest: "", unanswered: "", "in-episode": "" };
  let run = [];
  const endRun = () => {
    if (!run.length) return;
    paths.line += `M${run.join("L")}h0`;
    run = [];
  };
  points.forEach((point, index) => {
    const percent = point % IN_EPISODE;
    const band = `M${Math.max(0, xAt(index - 1))} 0H${xAt(index)}V100H${Math.max(0, xAt(index - 1))}Z`;
    if (percent === NO_ANSWER) {
      paths.unanswered += band;
      endRun();
    } else {
      if (point >= IN_EPISODE) paths["in-episode"] += band;
      run.push([xAt(index), 100 - percent]);
    }
  });
  if (run.length) paths.newest = `M${run.at(-1)}h0`;
  endRun();
  for (const [name, path] of Object.entries(paths)) {
    svg.querySelector(`.${name}`).setAttribute("d", path);
  }
}

function link(anchor, board, wearer, more) {
  if (board.has_history && wearer.stream && wearer.device) anchor.href = wearerAddress(wearer, more);
  else anchor.removeAttribute("href");
}

function showWearer(card, wearer, board) {
  const stream = board.streams[wearer.stream];
  const { classes, alarm_classes, quantity } = stream;
  const traced = ` · ${quantity?.name ?? (alarm_classes.length ? `p(${alarm_classes.join(" or ")})` : "confidence")}`;
  const hasTrace = Boolean(classes.length && wearer.trace);
  showCard(card, wearer, stream);
  link(card.querySelector("a"), board, wearer);
  fill(card, { ".device": wearer.device, ".traced": wearer.stream + (hasTrace ? spoken(traced) : "") });
  card.querySelector("svg").toggleAttribute("hidden", !hasTrace);
  if (card.trace !== wearer.trace) {
    card.trace = wearer.trace;
    drawTrace(card.querySelector("svg"), wearer.trace, board.trace_points);
  }
}

function showEvent(item, message, kind, seconds, what) {
  item.dataset.kind = kind;
  fill(item, { ".who": message.device ?? message.stream ?? "Gateway", time: clock(seconds), ".what": what });
}

function showEpisode(item, episode, board) {
  const words = [alarmName(episode.label, board.streams[episode.stream]) || "alarm", describeEpisode(episode), episode.stream, describeReview(episode)];
  showEvent(item, episode, episode.event, episode.since, words.filter(Boolean).join(" · "));
  link(item.querySelector("a"), board, episode, { episode: episode.id, at: episode.since });
}

function showRejection(item, rejection, board) {
  const times = rejection.count > 1 ? ` (${count(rejection.count)} times)` : "";
  showEvent(item, rejection, "rejected", rejection.time, rejection.reason + times);
  link(item.querySelector("a"), board, rejection);
}

function showWaiting(item, alarm, board) {
  const course = alarm.event === "start" ? "on since" : "over; it began at";
  const earlier = alarm.count > 1 ? ` · and ${count(alarm.count - 1)} earlier` : "";
  const name = alarmName(alarm.label, board.streams[alarm.stream]);
  fill(item, { ".who": alarm.device, ".what": `${name} · ${course} ${clock(alarm.since)}${earlier}` });
  link(item.querySelector("a"), board, alarm, { episode: alarm.id, at: alarm.since });
  item.dataset.event = alarm.event;
  Object.assign(item.querySelector("button"), {
    ariaLabel: `Acknowledge ${alarm.device}`,
    onclick: () => acknowledge([alarm], item.nextElementSibling ?? item.previousElementSibling),
  });
}

async function acknowledge(alarms, next) {
  try {
    await sendReviews(alarms.map(({ id }) => ({ type: "acknowledgement", id })));
    fill(document, { "#unsent": "" });
    // Not its button, where a key held down would go on to acknowledge it.
    (next?.querySelector("a") ?? find("nav button")).focus({ preventScroll: !next });
    refresh();
  } catch (error) {
    if (error.status !== 401) fill(document, { "#unsent": `Not acknowledged: ${error.message}` });
  }
}

function showHealth(health) {
  const figures = [
    ["Messages in", count(health.received)],
    ["Diagnoses", count(health.diagnoses)],
    ["Waiting to send", count(health.waiting)],
    ["Refused input", count(health.rejected)],
    ["Shed", count(health.shed)],
    ["Refused by broker", count(health.refused)],
    ["Longest wait", `${count(Math.round(1000 * health.lag_s))} ms`],
    ["Running for", duration(health.uptime_s)],
    ...Object.entries(health.models).map(([stream, digest]) => [`Model of ${stream}`, digest]),
  ];
  showList("#health", "#figure", figures, (item, [dt, dd]) => fill(item, { dt, dd }));
  showList("#problems", "#problem", health.problems, (item, p) => fill(item, { p }));
}

function showBoard(board) {
  const { wearers, matches } = board;
  const narrowed = asked.search || asked.only;
  const waiting = board.waiting.reduce((sum, alarm) => sum + alarm.count, 0);
  fill(document, {
    "#gateway": board.health.gateway,
    "#shown": wearers.length < matches ? `${count(wearers.length)} of ${count(matches)}` : count(matches),
    "#nobody": narrowed ? "No wearer matches." : "Each wearer appears here with its first message.",
    "#waiting-count": `${count(waiting)} ${waiting === 1 ? "alarm" : "alarms"} to acknowledge`,
    "#episode-count": count(board.episodes.length),
    "#rejection-count": count(board.rejections.length),
  });
  for (const [group, number] of Object.entries(board.counts)) {
    const button = find(`nav [data-group=${group}]`);
    fill(button, { b: count(number) });
    button.classList.toggle("some", number > 0);
  }
  find("#nobody").hidden = matches > 0;
  find("#more").hidden = wearers.length >= Math.min(matches, board.max_shown);
  find("#alarms").hidden = !waiting;
  find("#acknowledge-all").hidden = board.waiting.length < 2;
  for (const list of document.querySelectorAll(".events")) {
    list.dataset.empty = asked.search ? "None match." : list.dataset.none;
  }
  const lists = [
    ["#waiting", "#alarm", board.waiting, showWaiting, (alarm) => [alarm.wearer, alarm.name]],
    ["#wearers", "#wearer", wearers, showWearer, (wearer) => [wearer.stream, wearer.device]],
    ["#episodes", "#event", board.episodes, showEpisode, (e) => [e.stream, e.device, e.since]],
    ["#rejections", "#event", board.rejections, showRejection, (r) => [r.device, r.time, r.reason]],
  ];
  for (const [list, template, items, show, keyOf] of lists) {
    showList(list, template, items, (element, item) => show(element, item, board), keyOf);
  }
  showHealth(board.health);
  const alarms = Math.max(board.counts.alarm, board.waiting.length);
  document.title = `${alarms ? `(${alarms}) ` : ""}${board.health.gateway} · vitalgate`;
  if (board.alarms_begun > shown?.alarms_begun) sound("new");
  else if (waiting) sound("waiting");
  shown = board;
}

function ask(changes) {
  Object.assign(asked, { limit: FIRST_SHOWN }, changes);
  for (const button of document.querySelectorAll("nav button")) {
    button.setAttribute("aria-pressed", button.dataset.group === asked.only);
  }
  refresh();
}

find("nav").addEventListener("click", ({ target }) => {
  const group = target.closest("button")?.dataset.group;
  if (group) ask({ only: group === asked.only ? "" : group });
});
find("#search").addEventListener("input", ({ target }) => ask({ search: target.value.trim() }));
find("#more").addEventListener("click", () => ask({ limit: 3 * asked.limit }));
find("#acknowledge-all").addEventListener("click", () => acknowledge(shown.waiting));
// On a phone the lists come first, folded.
for (const panel of document.querySelectorAll("details")) panel.open = !matchMedia("(max-width: 900px)").matches;

const refresh = follow("board.json", asked, showBoard, () => sound("trouble"));
