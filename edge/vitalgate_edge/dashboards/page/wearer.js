// One wearer's page.

import { showCard } from "./card.js";
import { channelSpecs, showCharts, showRecords } from "./charts.js";
import { clock, fill, find, follow, get, showList, wearerAddress } from "./common.js";
import { midnights, showReport } from "./report.js";
import { chosenEpisode, fillInEpisode, localTime, openEpisode, openTime, setUpStrip } from "./strip.js";

const HOUR_S = 3600;
const REFRESH_MS = 15_000;
const SHORTEST_SPAN_S = 600;

const given = Object.fromEntries(new URLSearchParams(location.search));
const who = { stream: given.stream ?? "", device: given.device ?? "" };
// `end_s` is null while the span follows the newest data.
const view = { span_s: 24 * HOUR_S, end_s: null };
const firstPresent = {};
firstPresent.promise = new Promise((resolve) => (firstPresent.resolve = resolve));
let present, stay, turn = 0, isFirst = true;

function showPresent(answer) {
  const before = present && JSON.stringify(present.card?.episode_since ?? null);
  const { card, live, gateway } = (present = answer);
  fill(document, { "#device": who.device, "#where": `${who.stream} · ${gateway}` });
  document.title = `${card?.episode_since ? "Alarm · " : ""}${who.device} · vitalgate`;
  find("#now").hidden = !card || Boolean(given.stay && (!stay || stay.discharged));
  if (!find("#now").hidden) {
    showCard(find("#present"), card, answer.stream);
    if (find("#fit").open) showLive(card.group === "silent" || card.status === "no_data" ? [] : live);
  }
  if (before && ((stay === null && card) || before !== JSON.stringify(card?.episode_since ?? null))) refresh();
  firstPresent.resolve();
}

function showLive(signals) {
  if (signals[0]?.is_table) return showRecords(find("#live"), signals[0]);
  const x = [Math.min(...signals.map((s) => s.times_s[0])), Math.max(...signals.map((s) => s.times_s.at(-1)))];
  const specs = channelSpecs(signals, { x });
  showCharts(find("#live"), specs.map((spec) => ({ ...spec, showsTime: specs.length < 4 && spec.showsTime })));
}

function showStays(stays) {
  const ended = stay?.discharged && `Stay ${stay.stay}, discharged ${clock(stay.discharged)}. Whoever wears this device now is another patient.`;
  fill(document, { "#stay": ended || (stay ? "" : "Nothing is stored for this stay yet.") });
  const earlier = stays.filter((each) => each.discharged);
  find("#stays").hidden = !earlier.length;
  showList("#stay-list", "#stay-link", [...earlier, null], (link, each) => {
    link.textContent = each ? `${each.stay}, discharged ${clock(each.discharged)}` : "the present one";
    link.href = wearerAddress(who, each ? { stay: each.stay } : {});
  });
}

/** A span ends now, unless the wearer's data ended long before, or is dated later. */
function newest_s() {
  const last_s = stay.last_s ?? present.time;
  return present.time - last_s > view.span_s / 2 || stay.discharged ? last_s + view.span_s / 50 : Math.max(last_s, present.time);
}

async function refresh() {
  const mine = ++turn;
  try {
    const { chosen, stays } = await get("stay.json", { ...who, ...(given.stay && { stay: given.stay }) });
    await firstPresent.promise;
    if (mine !== turn) return;
    // A discharge: nothing of the last patient may stay on the screen.
    if (stay && stay.id !== chosen?.id) return location.replace(wearerAddress(who));
    stay = chosen;
    showStays(stays);
    if (!stay) return;
    const to_s = view.end_s ?? newest_s();
    const from_s = Math.max(0, to_s - view.span_s);
    const report = await get("report.json", { wearer: stay.id, from_s, to_s, midnights_s: midnights(from_s, to_s) });
    if (mine !== turn) return;
    fill(document, { "#unread": "" });
    const { edges_s, worn_s } = report.timeline;
    const earliest_s = Math.min(edges_s[worn_s.findIndex(Boolean)] ?? to_s, report.episodes.at(-1)?.since ?? to_s);
    if (isFirst && view.span_s > HOUR_S && Math.min(to_s, stay.last_s ?? to_s) - earliest_s < HOUR_S) return look(HOUR_S);
    show(report, from_s, to_s);
    await (isFirst ? begin() : fillInEpisode());
  } catch (error) {
    if (error.status !== 401) fill(document, { "#unread": `The history is not current: ${error.message}.` });
  }
}

function show(report, from_s, to_s) {
  showReport(report, { from_s, to_s, now_s: present.time, stream: present.stream }, {
    open: openEpisode,
    chosen: chosenEpisode(),
    onClick: openTime,
    onDrag: (start_s, end_s) => look(Math.max(SHORTEST_SPAN_S, end_s - start_s), end_s),
  });
  for (const button of document.querySelectorAll("[data-hours]")) {
    button.setAttribute("aria-pressed", button.dataset.hours * HOUR_S === view.span_s);
  }
  find("[data-move='1']").ariaDisabled = view.end_s === null;
  const labels = new Set([...(present.stream?.classes ?? []), ...report.episodes.flatMap((e) => e.truth ?? [])]);
  showList("#labels", "#option", [...labels], (option, label) => (option.value = label));
}

async function begin() {
  isFirst = false;
  setUpStrip({ wearer: stay.id, stream: () => present.stream, changed: refresh });
  find("#go").elements.at.value = localTime(Math.floor(stay.last_s ?? present.time)).slice(0, -4);
  if (!given.episode) return;
  const { episodes } = await get("signal.json", { wearer: stay.id, from_s: given.at, to_s: +given.at + 0.01 });
  const episode = episodes.find(({ id }) => id === given.episode);
  if (episode) await openEpisode(episode);
}

function look(span_s, end_s = null) {
  view.span_s = span_s;
  view.end_s = end_s !== null && end_s < newest_s() - 60 ? end_s : null;
  return refresh();
}

find("#spans").addEventListener("click", ({ target: { dataset: { hours, move } } }) => {
  if (hours) look(hours * HOUR_S, view.end_s);
  if (move) look(view.span_s, (view.end_s ?? newest_s()) + move * view.span_s);
});
find("#go").addEventListener("submit", (event) => {
  event.preventDefault();
  openTime(new Date(event.target.elements.at.value) / 1000);
});
find("#print").addEventListener("click", () => print());

follow("present.json", who, showPresent);
// The last minute is not stored yet. It is asked for once, since each commit wears the disk.
refresh().then(() => get("stay.json", { ...who, catch_up: true })).then(refresh, () => {});
setInterval(() => document.hidden || refresh(), REFRESH_MS);
