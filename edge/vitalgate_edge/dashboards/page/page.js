// Names come from devices, so they reach the page only as `textContent`.

const POLL_MS = 1000;
const GIVE_UP_MS = 4000;
const FIRST_SHOWN = 48;
// A point of a trace is a byte: a percentage or NO_ANSWER, plus IN_EPISODE.
const NO_ANSWER = 127;
const IN_EPISODE = 128;
const MIN_TRACE_STEPS = 20;

const STATUSES = {
  ok: "Answering",
  uncertain: "Uncertain",
  unfamiliar: "Unfamiliar input",
  poor_signal: "Poor signal",
  no_data: "No data",
  outdated: "Outdated",
};
const TROUBLES = {
  lost: ["Offline", "This page has lost the gateway."],
  locked: ["Locked", "The token has changed: reload to enter the new one."],
  stalled: ["Stalled", "The gateway has stopped working through its messages."],
  disconnected: ["No broker", "The gateway has no connection to its broker."],
};

const asked = { search: "", only: "", limit: FIRST_SHOWN };
const find = (selector) => document.querySelector(selector);
const count = (number) => number.toLocaleString();
let lastLive, timer, request;

function clock(date) {
  const today = date.toDateString() === new Date().toDateString();
  return today ? date.toLocaleTimeString() : date.toLocaleString();
}

function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${count(Math.round(Math.max(0, seconds) / size))} ${unit}`;
}

/** Set texts by selector. Unchanged ones are left alone, so that a selection survives. */
function fill(root, texts) {
  for (const [selector, text] of Object.entries(texts)) {
    const element = root.querySelector(selector);
    if (element.textContent !== text) element.textContent = text;
  }
}

/** Keep one copy of a template in `list` for each item. */
function showList(list, template, items, show) {
  const parent = find(list);
  const blank = find(template).content.firstElementChild;
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  while (parent.children.length < items.length) parent.append(blank.cloneNode(true));
  [...parent.children].forEach((element, index) => show(element, items[index]));
}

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

function showWearer(card, wearer, board) {
  const answered = ["ok", "uncertain"].includes(wearer.status);
  const alarming = board.streams[wearer.stream].alarm_classes;
  const inAlarm = wearer.episode_since !== null;
  const percent = `${Math.round(100 * wearer.probability)}%`;
  const doubt = wearer.status === "uncertain" ? "uncertain · " : "";
  const calm = answered ? STATUSES[wearer.status] : wearer.group === "silent" ? "Silent" : "No answer";
  Object.assign(card.dataset, { group: wearer.group, status: wearer.status });
  card.classList.toggle("unanswered", !answered);
  card.title = `${wearer.device} (${wearer.stream})`;
  fill(card, {
    ".device": wearer.device,
    ".pill": inAlarm ? `Alarm · ${duration(wearer.time - wearer.episode_since)}` : calm,
    ".label": answered ? wearer.label : STATUSES[wearer.status],
    ".probability": answered ? (inAlarm ? doubt : "") + percent : "",
    ".traced": `${wearer.stream} · ${alarming.length ? `p(${alarming.join(" or ")})` : "confidence"}`,
    ".age": wearer.age_s < 2 ? "now" : `${duration(wearer.age_s)} ago`,
  });
  if (card.trace !== wearer.trace) {
    card.trace = wearer.trace;
    drawTrace(card.querySelector("svg"), wearer.trace, board.trace_points);
  }
}

function showEvent(item, message, kind, what) {
  item.dataset.kind = kind;
  fill(item, {
    ".who": message.device ?? message.stream ?? "Gateway",
    time: clock(new Date(1000 * message.time)),
    ".what": what,
  });
}

function describeEpisode({ event, label, stream, duration_s }) {
  return {
    start: `Alarm began: ${label}`,
    end: `Ended after ${duration(duration_s)}`,
    abandoned: "Forgotten while in alarm",
  }[event] + ` · ${stream}`;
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
  fill(document, {
    "#gateway": board.health.gateway,
    "#shown": wearers.length < matches ? `${count(wearers.length)} of ${count(matches)}` : count(matches),
    "#nobody": narrowed ? "No wearer matches." : "Each wearer appears here with its first diagnosis.",
  });
  for (const [group, number] of Object.entries(board.counts)) {
    const button = find(`nav [data-group=${group}]`);
    fill(button, { b: count(number) });
    button.classList.toggle("some", number > 0);
  }
  find("#nobody").hidden = matches > 0;
  find("#more").hidden = wearers.length >= Math.min(matches, board.max_shown);
  showList("#wearers", "#wearer", wearers, (card, wearer) => showWearer(card, wearer, board));
  showList("#episodes", "#event", board.episodes, (item, episode) =>
    showEvent(item, episode, episode.event, describeEpisode(episode)),
  );
  showList("#rejections", "#event", board.rejections, (item, { reason, ...rest }) =>
    showEvent(item, rest, "rejected", reason + (rest.count > 1 ? ` (${count(rest.count)} times)` : "")),
  );
  showHealth(board.health);
  const alarms = board.counts.alarm ? `(${board.counts.alarm}) ` : "";
  document.title = `${alarms}${board.health.gateway} · vitalgate`;
}

function showTrouble(trouble) {
  const [word, sentence] = TROUBLES[trouble] ?? ["Live", ""];
  if (trouble) document.title = `${word} · vitalgate`;
  else lastLive = new Date();
  const since = lastLive ? ` Last live at ${clock(lastLive)}.` : "";
  fill(document, { "#link": word, "#trouble": trouble ? `${sentence} Nothing below is current.${since}` : "" });
  find("#trouble").hidden = !trouble;
  document.body.dataset.link = trouble ? "down" : "live";
}

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  const mine = (request = new AbortController());
  timer = setTimeout(() => mine.abort(), GIVE_UP_MS);
  // A phone that wakes must not show the old answers as live while it waits for new ones.
  if (lastLive && new Date() - lastLive > POLL_MS + GIVE_UP_MS && find("#trouble").hidden) showTrouble("lost");
  let trouble = "lost";
  try {
    // Not relative to the page's address: `fetch` refuses one that holds a login.
    const address = new URL(`board.json?${new URLSearchParams(asked)}`, location.origin + location.pathname);
    const response = await fetch(address, { signal: mine.signal });
    if (response.status === 401) return showTrouble("locked");
    const board = await response.json();
    showBoard(board);
    trouble = board.trouble;
  } catch {
    if (mine !== request) return;
  }
  showTrouble(trouble);
  clearTimeout(timer);
  timer = setTimeout(refresh, POLL_MS);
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
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
