// A wearer's present, as the ward's page and the wearer's own both word it.

import { alarmName, amount, clock, duration, fill, percent, spoken } from "./common.js";

const STATUSES = {
  ok: "Answering",
  uncertain: "Uncertain",
  unfamiliar: "Unfamiliar input",
  poor_signal: "Poor signal",
  no_data: "No data",
  outdated: "Outdated",
  refused: "Messages refused",
  waiting: "Gathering samples",
  recording: "Recording",
};

function hints({ status, reason, plausible, refusal, behind_s }, { quantity }) {
  const refused = status === "refused" ? refusal : `its last message was refused: ${refusal}`;
  const late = `its clock is ${duration(behind_s)} behind, or it is sending a backlog`;
  const offset = behind_s > 0 ? late : `its clock is ${duration(-behind_s)} ahead`;
  const noSkill = status === "uncertain" && quantity?.has_skill === false && "this model has no skill: a constant does as well";
  const doubt = noSkill || (plausible && `could be ${spoken(plausible).replaceAll("|", " or ")}`);
  return [status !== "recording" && reason, doubt, refusal && refused, behind_s && offset].filter(Boolean).join("\n");
}

function age({ age_s, status }) {
  if (age_s === null) return status === "refused" ? "" : "not heard since the restart";
  return age_s < 2 ? "now" : `${duration(age_s)} ago`;
}

/** The answer, and how sure it is. */
function answerOf({ label, probability, value, low, high }, { quantity }) {
  if (value == null || !quantity) return [spoken(label), probability == null ? "" : percent(probability)];
  return [amount(value, quantity), low === null ? "" : `${amount(low, quantity, false)} to ${amount(high, quantity, false)}`];
}

export function showCard(card, wearer, stream) {
  const { status, group, heart_rate_bpm, rmssd_ms } = wearer;
  const answered = ["ok", "uncertain"].includes(status);
  const inAlarm = wearer.episode_since !== null;
  const [answer, share] = answered ? answerOf(wearer, stream) : [STATUSES[status], ""];
  const differs = inAlarm && (status !== "ok" || answer !== spoken(wearer.alarm_label));
  const now = `now ${answered ? answer + (share && ` (${share})`) : answer.toLowerCase()}`;
  const doubt = status === "uncertain" ? ", uncertain" : "";
  const calm = group === "answering" ? STATUSES[status] : group === "silent" ? "Silent" : "No answer";
  const heart = [
    heart_rate_bpm != null && `${Math.round(heart_rate_bpm)} bpm`,
    rmssd_ms != null && `RMSSD ${Math.round(rmssd_ms)} ms`,
  ];
  Object.assign(card.dataset, { group, status });
  card.classList.toggle("unanswered", !answered && !inAlarm);
  fill(card, {
    ".pill": inAlarm ? "Alarm" : calm,
    ".label": inAlarm ? alarmName(wearer.alarm_label, stream) : answer,
    ".probability": differs ? "" : share,
    ".since": inAlarm ? `since ${clock(wearer.episode_since)}${differs ? ` · ${now}${doubt}` : ""}` : "",
    ".heart": heart.filter(Boolean).join(" · "),
    ".hint": hints(wearer, stream ?? {}),
    ".age": age(wearer),
  });
}
