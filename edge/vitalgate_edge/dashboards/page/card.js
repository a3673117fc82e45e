// A person's present: their alarms, their vital signs, and what is wrong with any device.

import { onceForEachDevice, priorityBadge, toneOf } from "./alarms.js";
import { h } from "./dom.js";
import { clock, duration } from "./times.js";
import { alarmName, figure, listed, measureOf, spoken, titleOf } from "./words.js";

const MOST_VITALS = 8;
const GROUPS = { alarm: "Alarm", no_answer: "Check device", silent: "Silent", answering: "No alarm" };
const STATUSES = {
  uncertain: "Uncertain",
  unfamiliar: "Unfamiliar input",
  poor_signal: "Poor signal",
  no_data: "No data",
  outdated: "Outdated",
  refused: "Messages refused",
  waiting: "Gathering samples",
  recording: "Recording",
};

export const groupPill = ({ group }) => h(`span.pill${group === "alarm" ? ".solid" : ""}`, {}, GROUPS[group]);

/** The gravest alarm about the patient sets a card's colour. */
export const cardTone = ({ group, alarms }) => (group === "alarm" ? alarms[0].priority : group);

function alarmList(alarms, { streams, acknowledged }) {
  const item = (alarm) => {
    const seen = acknowledged.find((one) => ["stream", "device", "name", "since"].every((key) => one[key] === alarm[key]));
    return h("li", { "data-tone": toneOf(alarm) }, priorityBadge(alarm), h("p", {},
      h("b", {}, alarmName(alarm, streams[alarm.stream])), " ",
      h("span.what", {}, listed([`since ${clock(alarm.since)}`, seen && listed(["acknowledged", seen.acknowledged_by], " by "), alarm.note]))));
  };
  return alarms.length > 0 && h("ul.open", {}, alarms.map(item));
}

/** Where two devices give a measure, the one in alarm is shown, and otherwise the newer. */
function vitals({ devices, alarms }, streams) {
  const found = new Map();
  for (const { stream, device, readings, low, high } of devices) {
    // A stream of channels may serve several kinds of device, each of which gives only some.
    for (const name of streams[stream].vitals.filter((one) => streams[stream].model || one in readings)) {
      const reading = readings[name] ?? { old_s: Infinity };
      const alarm = alarms.find((one) => one.measure === name && one.stream === stream && one.device === device);
      const measure = measureOf(name, streams[stream]);
      const range = low != null && name === streams[stream].quantity.name && `${figure(low, measure)} to ${figure(high, measure)}`;
      const rank = (reading.old_s ?? -1) - (alarm && reading.old_s == null ? 1 : 0);
      if (!found.has(name) || rank < found.get(name).rank) found.set(name, { ...reading, alarm, measure, range, rank });
    }
  }
  const shown = [...found.values()].filter(({ alarm }, at) => alarm || at < MOST_VITALS);
  return shown.length > 0 && h("dl.vitals", {}, shown.map(({ value, old_s, alarm, measure, range }) =>
    h("div", { "data-tone": alarm && toneOf(alarm), "data-old": old_s != null },
      h("dt", {}, titleOf(measure)),
      h("dd", {}, h("b", {}, value == null ? "–" : figure(value, measure)), h("small", {}, measure.unit)),
      h("dd.what", {}, value != null && old_s != null ? `${duration(old_s)} ago` : range))));
}

/** A label such as `not_ill` says only that one thing was not found, so it is never shown as a finding. */
function answerOf({ status, label }, { classes, quantity }) {
  if (quantity || !classes.length || !["ok", "uncertain"].includes(status)) return "";
  const sought = label.replace(/^not_/, "");
  return sought !== label && classes.includes(sought) ? `${spoken(sought)} not seen; this rules out nothing else` : spoken(label);
}

function hints({ status, reason, plausible, refusal, behind_s }, { quantity }) {
  const refused = status === "refused" ? refusal : `its last message was refused: ${refusal}`;
  const late = `its clock is ${duration(behind_s)} behind, or it is sending a backlog`;
  const offset = behind_s > 0 ? late : `its clock is ${duration(-behind_s)} ahead`;
  const noSkill = status === "uncertain" && quantity?.has_skill === false && "this model has no skill: a constant does as well";
  const doubt = noSkill || (plausible && `could be ${spoken(plausible).replaceAll("|", " or ")}`);
  const causes = listed([status !== "recording" && reason, doubt, refusal && refused, behind_s && offset], "; ");
  return listed([STATUSES[status], causes], ": ");
}

function age({ age_s, status, group }) {
  if (age_s === null) return status === "refused" ? "" : "not heard since the restart";
  return group === "answering" ? "" : `heard ${duration(age_s)} ago`;
}

function deviceList({ id, devices, admitted }, streams, addressOf) {
  const item = (one) => {
    const name = listed([one.stream, one.device !== id && one.device]);
    return h("li", { "data-key": name },
      h("a", { href: addressOf(one) }, h("bdi", {}, name)), " ",
      h(one.label?.startsWith("not_") ? "bdi" : "bdi.label", {}, answerOf(one, streams[one.stream])),
      h("p.hint", {}, listed([hints(one, streams[one.stream]), age(one)])));
  };
  const unheard = admitted?.devices.filter((device) => !devices.some((one) => one.device === device)) ?? [];
  return h("ul.devices", {},
    devices.map(item),
    unheard.map((device) => h("li", {}, h("bdi", {}, device), h("p.hint", {}, "Not heard yet"))),
    !devices.length && !unheard.length && h("li.hint", {}, "Has no device, so is not watched"));
}

export function cardBody(card, answer, addressOf) {
  return [
    alarmList(card.alarms.filter((alarm) => !alarm.equipment), answer),
    vitals(card, answer.streams),
    alarmList(onceForEachDevice(card.alarms.filter((alarm) => alarm.equipment)), answer),
    deviceList(card, answer.streams, addressOf),
  ];
}
