// One wearer's page: one device, in one stream, for one stay.

import { get } from "./api.js";
import { address, find, h, remember, show } from "./dom.js";
import { follow } from "./header.js";
import { showNow } from "./now.js";
import { chosenEpisode, openEpisode, openTime, refreshStrip, setUpStrip } from "./strip.js";
import { showSummary } from "./summary.js";
import { asInput, midnights, minute, moment, ofInput } from "./times.js";
import { listed, spoken, whose } from "./words.js";

const REFRESH_MS = 15_000;
const SHORTEST_SPAN_S = 600;
const SPANS_S = [...document.querySelectorAll("[data-hours]")].map((button) => 3600 * button.dataset.hours);

const who = { stream: address.stream ?? "", device: address.device ?? "" };
// `end_s` is null while the span follows the newest data.
const view = { span_s: +address.span || null, end_s: +address.end || null };
let present, stay, report, turn = 0;

const stream = () => present.streams[who.stream];
const isPast = () => Boolean(address.stay && (!stay || stay.discharged));
const isSamePerson = (before, card) => before.id === card?.id && (!before.admitted || before.admitted.since_s === card.admitted?.since_s);

/** After a discharge, this patient's record must not stand under the name of the device's next. */
function leave() {
  find("main").hidden = true;
  location.replace("./");
}

function showPresent(answer) {
  const [before, { card, has_history }] = [present, (present = answer)];
  if (before?.card && !isPast() && !isSamePerson(before.card, card)) leave();
  const person = (isPast() ? stay : card && { person: card.id, person_name: card.admitted?.name }) ?? stay;
  const name = person ? whose(person) : who.device;
  show("#person", name);
  show("#where", listed([who.stream, person?.person !== who.device && who.device]));
  find("#now").hidden = !card || isPast();
  if (!find("#now").hidden) showNow(answer, who);
  if (!has_history) show("#stay", "This gateway keeps no history. With [history] in its config, this page shows each alarm's signal.");
  else if (!before) refresh().then(catchUp);
  else if (JSON.stringify(before.card?.alarms) !== JSON.stringify(card?.alarms) || (stay === null && card && !isPast())) refresh();
  return name;
}

/** The last minute is not stored yet. It is asked for once, since each commit wears the disk. */
const catchUp = () => get("stay.json", { ...who, catch_up: true }).then(refresh, () => {});

/** A span ends now, unless the wearer's data ended long before, or is dated later. */
function newest_s(span_s) {
  const last_s = stay.last_s ?? present.time;
  return present.time - last_s > span_s / 2 || stay.discharged ? last_s + span_s / 50 : Math.max(last_s, present.time);
}

function reportOf(span_s) {
  // A report is of whole minutes, and would otherwise come back a minute longer.
  const to_s = 60 * Math.ceil((view.end_s ?? newest_s(span_s)) / 60), from_s = Math.max(0, to_s - span_s);
  return get("report.json", { wearer: stay.id, from_s, to_s, midnights_s: midnights(from_s, to_s) });
}

/** The shortest that shows all of the last day, the last alarm, and the one that was asked for. */
async function firstSpan_s() {
  const { timeline: { edges_s, worn_s } } = await reportOf(86_400);
  const earliest_s = Math.min(edges_s[worn_s.findIndex(Boolean)] ?? Infinity, stay.last_alarm_s ?? Infinity, +address.at || Infinity);
  return SPANS_S.find((span_s) => newest_s(span_s) - span_s <= earliest_s) ?? SPANS_S.at(-1);
}

async function refresh() {
  const mine = ++turn;
  try {
    const { chosen } = await get("stay.json", { ...who, ...(address.stay && { stay: address.stay }) });
    if (mine !== turn) return;
    if (stay && stay.id !== chosen?.id) return leave();
    stay = chosen;
    const ended = stay?.discharged && `A past patient, discharged ${moment(stay.discharged)}. Whoever wears this device now is someone else.`;
    show("#stay", ended || (!stay && "Nothing is stored for this stay yet."));
    if (!stay) return;
    const span_s = view.span_s ?? (await firstSpan_s());
    const answer = await reportOf(span_s);
    if (mine !== turn) return;
    const isFirst = !report;
    report = answer;
    show("#unread");
    showReport();
    await (isFirst ? setUpStrip({ wearer: stay.id, stream, changed: refresh, opened: showReport }) : refreshStrip());
  } catch (error) {
    show("#unread", `The history is not current: ${error.message}.`);
    if (error instanceof TypeError) reportError(error);
  }
}

function showReport() {
  const { from_s, to_s, episodes } = report;
  find("#report").hidden = false;
  showSummary(report, {
    stay,
    stream: stream(),
    chosen: chosenEpisode(),
    knownUntil_s: present.time - 60,
    showsAll: Boolean(address.all),
    openEpisode,
    openMinute: (time_s) => openTime(time_s + 25, 70),
    onClick: openNear,
    onDrag: (start_s, end_s) => look(Math.max(SHORTEST_SPAN_S, end_s - start_s), end_s),
  });
  show("#span", `${minute(from_s)} to ${minute(to_s)}`);
  for (const button of document.querySelectorAll("[data-hours]")) button.ariaPressed = Math.abs(3600 * button.dataset.hours - (to_s - from_s)) < 1;
  find("[data-move='1']").ariaDisabled = view.end_s === null;
  const offset_s = -60 * new Date(1000 * from_s).getTimezoneOffset();
  find("#save").href = `report.html?${new URLSearchParams({ wearer: stay.id, from_s, to_s, offset_s })}`;
  for (const [input, time_s] of [[find("#between [name=from]"), from_s], [find("#between [name=to]"), to_s], [find("#go input"), stay.last_s ?? to_s]]) {
    input.defaultValue = asInput(time_s).slice(0, input.step ? -4 : -7);
  }
  const labels = new Set([...(stream()?.classes ?? []), ...episodes.flatMap((episode) => episode.truth ?? [])]);
  show("#labels", [...labels].map((label) => h("option", { value: spoken(label) })));
}

/** A clip is narrower than a finger, so a click near one opens it. */
function openNear(time_s) {
  const reach_s = (report.to_s - report.from_s) / 100;
  const stored = report.stored_s.find(([start_s, end_s]) => start_s - reach_s < time_s && time_s < end_s + reach_s) ?? [time_s, time_s];
  openTime(Math.min(stored[1], Math.max(stored[0], time_s)));
}

function look(span_s, end_s) {
  view.span_s = Math.round(span_s);
  view.end_s = end_s !== null && end_s < newest_s(span_s) - 60 ? end_s : null;
  remember({ span: view.span_s, end: view.end_s });
  return refresh();
}

function onSubmit(form, act) {
  find(form).addEventListener("submit", (event) => (event.preventDefault(), act(...[...event.target.querySelectorAll("input")].map(ofInput))));
}

find("#spans").addEventListener("click", ({ target: { dataset: { hours, move } } }) => {
  const span_s = report.to_s - report.from_s;
  if (hours) look(3600 * hours, view.end_s);
  if (move) look(span_s, report.to_s + move * span_s);
});
onSubmit("#between", (from_s, to_s) => look(Math.abs(to_s - from_s) || 60, Math.max(from_s, to_s)));
onSubmit("#go", (time_s) => openTime(time_s));
find("#all").checked = Boolean(address.all);
find("#all").addEventListener("change", ({ target }) => (remember({ all: target.checked && 1 }), showReport()));
find("#print").addEventListener("click", () => print());
// The way back to the ward keeps its search and its filter too.
find("#back").href = sessionStorage.getItem("ward") ?? "./";

follow("present.json", who, showPresent);
setInterval(() => present?.has_history && !document.hidden && refresh(), REFRESH_MS);
