// What stays in view on every page: whether it is live, its sound, and the alarms.

import { alarmPanel, onceForEachDevice, showAlarms } from "./alarms.js";
import { get } from "./api.js";
import { find, h, show } from "./dom.js";
import { sound, soundButton } from "./sound.js";
import { clock } from "./times.js";
import { count, listed, plural } from "./words.js";

const POLL_MS = 1000;
const GIVE_UP_MS = 4000;
const TROUBLES = {
  lost: ["Offline", "This page has lost the gateway. Nothing below is current."],
  stalled: ["Stalled", "The gateway has stopped working through its messages. Nothing below is current."],
  disconnected: ["No broker", "The gateway has no connection to its broker. Nothing below is current."],
  unanswered: ["No broker", "The gateway's broker has stopped answering. Nothing below is current."],
};

let latest, lastLive_s, trouble, title;

function showStatus(detail) {
  const [word, sentence] = TROUBLES[trouble] ?? ["Live"];
  const { waiting = [], in_alarm, health } = latest ?? {};
  sound([...waiting, ...(trouble ? [{ id: `${trouble} ${lastLive_s}`, priority: "trouble" }] : [])]);
  const [state, text, press] = soundButton();
  show("#status",
    in_alarm > 0 && h("a.pill.solid", { "data-key": "on", "data-tone": "high", href: "./?only=alarm" }, `${count(in_alarm)} in alarm`),
    health?.problems.length > 0 && h("a.pill", { "data-key": "problems", "data-tone": "medium", href: "./" }, plural(health.problems.length, "problem")),
    h("button.plain", { "data-key": "sound", id: "sound", "data-state": state, onclick: () => (press(), showStatus(detail)) }, text),
    h("span.pill", { "data-key": "link", id: "link" }, word));
  show("#trouble", trouble && (detail ?? listed([sentence, lastLive_s && `Last live at ${clock(lastLive_s)}.`], " ")));
  find("#trouble").hidden = !trouble;
  document.body.dataset.link = trouble ? "down" : "live";
  const alarms = Math.max(in_alarm, waiting.length);
  document.title = `${trouble ? word : listed([alarms && `(${alarms})`, title], " ")} · vitalgate`;
}

/** Ask for `path` each second, and say when that fails. `showPage` gives the page's title.
 * Returns a function that asks at once. */
export function follow(path, query, showPage, { listsAlarms = false } = {}) {
  let timer, request;
  async function refresh() {
    clearTimeout(timer);
    request?.abort();
    const mine = (request = new AbortController());
    timer = setTimeout(() => mine.abort(), GIVE_UP_MS);
    // A phone that wakes must not show the old answers as live while it waits for new ones.
    if (!trouble && Date.now() - 1000 * lastLive_s > POLL_MS + GIVE_UP_MS) document.body.dataset.link = "down";
    let detail;
    try {
      latest = await get(path, query, { signal: mine.signal });
      latest.waiting = onceForEachDevice(latest.waiting);
      showAlarms(latest);
      title = showPage(latest);
      trouble = latest.trouble;
    } catch (error) {
      if (mine !== request) return;
      trouble = "lost";
      if (error.status === 400) detail = error.message;
      if (error instanceof TypeError) reportError(error);
    }
    if (!trouble) lastLive_s = Date.now() / 1000;
    showStatus(detail);
    clearTimeout(timer);
    timer = setTimeout(refresh, POLL_MS);
  }
  find(".bar").append(h("div", { id: "status" }, h("span.pill", { id: "link" }, "Connecting")));
  find("header").append(h("p", { id: "trouble", role: "alert", hidden: true }), alarmPanel(listsAlarms, refresh));
  new ResizeObserver(() => document.documentElement.style.setProperty("--header", `${find("header")?.offsetHeight}px`)).observe(find("header"));
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  refresh();
  return refresh;
}
