// The alarms that wait to be acknowledged, in the header of every page.

import { episodeAddress, reviewer, sendReviews } from "./api.js";
import { find, h, show } from "./dom.js";
import { clock } from "./times.js";
import { alarmName, alarmValue, count, listed, plural, whose } from "./words.js";

const PRIORITIES = ["high", "medium", "low"];
const UNDO_WITHIN_S = 15;
// A finger that is on its way to a button cannot stop any sooner.
const SETTLE_MS = 1000;
const COURSES = { start: "on since", end: "over; it began at", abandoned: "its data stopped, so it may still be on; it began at" };

// By an alarm's id: where and how its row was last seen, since when, and since when it is listed
let places = new Map();
const failures = new Map();
let latest, timer, changed;

export const priorityBadge = ({ priority, equipment }) => h("span.badge", {}, equipment ? "device" : priority);
export const toneOf = ({ priority, equipment }) => (equipment ? "equipment" : priority);

/** A device that feeds several streams is lost in each, which is one thing to a reader. `ids` has them all. */
export function onceForEachDevice(alarms) {
  const rows = new Map();
  for (const alarm of alarms) {
    const key = alarm.equipment ? `${alarm.name}|${alarm.event}|${alarm.device}` : alarm, twin = rows.get(key);
    rows.set(key, { ...(twin?.raised_s < alarm.raised_s ? twin : alarm), ids: [...(twin?.ids ?? []), alarm.id] });
  }
  return [...rows.values()];
}

export function alarmPanel(isOpen, onChange) {
  changed = onChange;
  const name = h("input", { id: "reviewer", name: "reviewer", maxlength: 100, autocomplete: "name", value: reviewer() });
  addEventListener("input", ({ target }) => target.name === "reviewer" && (localStorage.setItem("reviewer", target.value), showReviewer()));
  addEventListener("storage", showReviewer);
  const panel = h("details", { id: "alarms", hidden: true, open: isOpen },
    h("summary", { id: "waiting-count", "aria-live": "assertive" }),
    h("ul", { id: "waiting" }),
    h("div.row", {}, h("label", {}, "Your name ", name),
      h("button.plain", { id: "acknowledge-all", onclick: acknowledgeAll }, "Acknowledge all")));
  panel.addEventListener("toggle", settle);
  return panel;
}

/** Each field for it, in any tab, shows the name that will be recorded. */
function showReviewer() {
  const name = localStorage.getItem("reviewer") ?? "";
  for (const field of document.querySelectorAll("[name=reviewer]")) if (field.value !== name) field.value = name;
}

export function showAlarms(answer) {
  const { waiting, acknowledged, time, streams } = (latest = answer);
  // An acknowledged row keeps its place for a while, so the next does not slide under the finger.
  const rows = [...waiting, ...onceForEachDevice(acknowledged.filter((alarm) => time - alarm.acknowledged < UNDO_WITHIN_S))];
  const rank = (alarm) => 6 * alarm.equipment + 2 * PRIORITIES.indexOf(alarm.priority) + (alarm.event === "end");
  rows.sort((a, b) => rank(a) - rank(b) || a.since - b.since || a.id.localeCompare(b.id));
  const [first] = waiting;
  Object.assign(find("#alarms"), { hidden: !rows.length }).dataset.tone = first ? toneOf(first) : "seen";
  show("#waiting-count", first
    ? [h("b", {}, plural(waiting.length, "alarm"), h("span.roomy", {}, " to acknowledge")), `: ${alarmName(first, streams[first.stream])}, ${whose(first)}`]
    : "All are acknowledged");
  show("#waiting", rows.map((alarm) => row(alarm, streams[alarm.stream])));
  find("#acknowledge-all").hidden = rows.length < 2;
  settle();
}

function row(alarm, stream) {
  const { id, event, acknowledged, acknowledged_by } = alarm;
  const name = alarmName(alarm, stream);
  const press = (undo) => ({ currentTarget }) => (settle(), currentTarget.ariaDisabled === "true" || send([alarm], undo));
  const course = acknowledged
    ? listed(["acknowledged", acknowledged_by], " by ")
    : listed([`${COURSES[event]} ${clock(alarm.since)}`, alarm.count > 1 && `and ${count(alarm.count - 1)} earlier`]);
  return h("li", { "data-key": id, "data-tone": acknowledged ? "seen" : toneOf(alarm), "data-event": event },
    priorityBadge(alarm),
    h("p", {},
      h("a.who", { href: episodeAddress(alarm) }, h("bdi", {}, whose(alarm))), " ",
      h("b", {}, listed([name, alarmValue(alarm, stream)], ", ")), " ",
      h("span.what", {}, course),
      h("span.error", { role: "status" }, failures.get(id))),
    acknowledged && h("button.plain", { "data-key": "undo", onclick: press(true) }, "Undo"),
    h("button.plain.acknowledge",
      { "data-key": "acknowledge", "data-done": Boolean(acknowledged), "aria-label": `Acknowledge ${whose(alarm)}, ${name}`, onclick: press(false) },
      acknowledged ? "✓" : "Acknowledge"));
}

/** A row that has just come, moved or changed takes no press, since that was meant for another. */
function settle() {
  const list = find("#waiting"), now_ms = performance.now(), before = places;
  places = new Map([...list.children].map((item) => {
    const top = find("#alarms").open ? item.getBoundingClientRect().top + list.scrollTop : NaN;
    const place = { top, tone: item.dataset.tone }, old = before.get(item.dataset.key);
    const isStill = old && Math.abs(old.top - top) < 4 && old.tone === place.tone;
    return [item.dataset.key, isStill ? old : { ...place, since_ms: now_ms, listed_ms: old?.listed_ms ?? now_ms }];
  }));
  for (const button of list.querySelectorAll("button")) {
    button.ariaDisabled = "done" in button.dataset || now_ms - places.get(button.parentNode.dataset.key).since_ms < SETTLE_MS;
  }
  for (const id of failures.keys()) if (!places.has(id)) failures.delete(id);
  clearTimeout(timer);
  if (places.size) timer = setTimeout(settle, SETTLE_MS / 4);
}

function acknowledgeAll() {
  send(latest.waiting.filter(({ id }) => performance.now() - places.get(id).listed_ms > SETTLE_MS), false);
}

async function send(alarms, undo) {
  try {
    await sendReviews(alarms.flatMap(({ ids }) => ids).map((id) => ({ type: "acknowledgement", id, undo })));
    for (const { id } of alarms) failures.delete(id);
    changed();
  } catch (error) {
    for (const { id } of alarms) failures.set(id, ` Not ${undo ? "undone" : "acknowledged"}: ${error.message}.`);
    showAlarms(latest);
  }
}
