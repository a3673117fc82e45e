// The stretch of stored signal that is open on a wearer's page, and the ways to move through it.

import { get } from "./api.js";
import { address, find, remember, show } from "./dom.js";
import { followCalipers } from "./paper.js";
import { markedSpan, setMarkedSpan, setUpReview, showReview } from "./review.js";
import { RECORDS_SHOWN, showSignal } from "./signal.js";
import { duration, moment } from "./times.js";
import { alarmName, count, describeEpisode, describeReview, listed } from "./words.js";

const MARGIN_S = 10;
const DAY_S = 86_400;
const usualSpan_s = () => (innerWidth < 600 ? 18 : 30);

let context, found, episode, isLoading, zoom = 1, turn = 0;
// The open episode's span, while the end of its signal has yet to be stored
let awaited;

/** `wearer` is the stay's number, `stream` gives the stream's facts, and `changed` follows a review.
 * It opens what the page's address names. */
export async function setUpStrip(given) {
  context = given;
  setUpReview({ ...given, marked: draw, saved: given.changed });
  if (address.from) return open(address.episode, +address.from, +address.to);
  if (!address.episode) return;
  // An alarm that was open at a restart may be stored under another id.
  const { episodes } = await get("signal.json", { wearer: context.wearer, from_s: address.at, to_s: +address.at + 0.01 });
  const named = episodes.find(({ id }) => id === address.episode) ?? episodes.find(({ since }) => since === +address.at);
  if (named) await openEpisode(named);
}

export const chosenEpisode = () => episode?.id;

/** More may have been stored since, and someone else may have reviewed it. */
export function refreshStrip() {
  if (found && !isLoading) return load(...(awaited ?? [found.from_s, found.to_s]), { isFitted: Boolean(awaited), isSame: true });
}

const takesRecords = () => context.stream()?.hop_s === 0 && context.stream().classes.length > 0;

/** From a little before its onset. */
export function openEpisode({ id, event, since, raised, from_s, to_s }) {
  const end_s = event === "marked" ? to_s : raised;
  if (takesRecords()) return open(id, since - DAY_S, end_s + 0.001);
  const start_s = Math.floor(from_s - MARGIN_S);
  const longest_s = context.stream()?.has_heart_signal ? 2 * usualSpan_s() : DAY_S;
  return open(id, start_s, Math.floor(Math.min(end_s + MARGIN_S, Math.max(start_s + longest_s, since + MARGIN_S))), true);
}

/** The signal at a time. If none is stored, it says so and stays there. */
export function openTime(time_s, span_s = usualSpan_s()) {
  if (takesRecords()) span_s = 3600;
  return open(null, Math.round(time_s - span_s / 2), Math.round(time_s + span_s / 2));
}

async function open(id, from_s, to_s, isFitted = false) {
  find("#strip").hidden = false;
  await load(from_s, to_s, { id, isFitted });
  find("#strip-title").focus({ preventScroll: true });
  find("#strip").scrollIntoView({ block: "start" });
}

/** With `isFitted`, the span shrinks to the signal that is stored in it. */
async function load(from_s, to_s, { id = episode?.id, isFitted = false, isSame = false } = {}) {
  const mine = ++turn;
  [awaited, isLoading] = [undefined, true];
  // A verdict labels what is on the screen, so none is taken while that changes.
  find("#verdict .buttons").inert = !isSame;
  try {
    const answer = await get("signal.json", { wearer: context.wearer, from_s: Math.max(0, from_s), to_s });
    if (mine !== turn) return;
    const times_s = answer.signals.map(({ channels }) => channels[0].times_s);
    if (answer.signals[0]?.is_table) {
      // A table shows only its last records, and nothing unseen should be labelled.
      answer.from_s = times_s[0].slice(-RECORDS_SHOWN)[0] - 0.001;
      answer.before_s = times_s[0].findLast((time_s) => time_s < answer.from_s) ?? answer.before_s;
    } else if (isFitted) {
      const [first_s, last_s] = [Math.min(...times_s.map((all) => all[0])), Math.max(...times_s.map((all) => all.at(-1)))];
      if (last_s < to_s - 1) awaited = [from_s, to_s];
      if (first_s < last_s) Object.assign(answer, { from_s: Math.max(from_s, Math.floor(first_s)), to_s: Math.min(to_s, last_s + 0.001) });
    }
    if (answer.from_s !== found?.from_s) setMarkedSpan();
    found = answer;
    // The heading and the verdict are always of an episode that is in view.
    const inView = found.episodes.filter((e) => e.event === "start" || e.to_s >= found.from_s);
    episode = inView.find((e) => e.id === id) ?? inView.find((e) => !e.equipment && found.signals.length);
    remember({ episode: episode?.id, at: episode?.since, from: !awaited && found.from_s, to: !awaited && found.to_s });
    draw();
    context.opened();
  } catch (error) {
    if (mine === turn) show("#strip-about", `Not shown: ${error.message}.`);
  }
  if (mine === turn) isLoading = find("#verdict .buttons").inert = false;
}

const measure = (...span) => (setMarkedSpan(...span), draw());

function draw() {
  const { signals, episodes, from_s, to_s, before_s, after_s } = found;
  showSignal(find("#signal"), { ...found, stream: context.stream(), zoom, calipers: markedSpan(), onDrag: measure });
  const leftOut = Math.max(0, ...signals.map((signal) => signal.channels_left_out));
  const nearest = listed([before_s !== null && `← up to ${moment(before_s)}`, after_s !== null && `→ from ${moment(after_s)}`], ", and ");
  show("#strip-title", episode ? `${alarmName(episode, context.stream())} at ${moment(episode.since)}` : "Stored signal");
  show("#strip-episode", episode && listed([describeEpisode(episode), describeReview(episode) || "Not reviewed", episode.reason]));
  show("#strip-about", listed([
    `${duration(to_s - from_s)} from ${moment(from_s)}.`,
    signals.length && episodes.some((e) => e.event !== "marked" && !e.equipment) && "Red marks what was alarmed on.",
    !signals.length && nearest && `Signal is stored ${nearest}.`,
    leftOut && `${count(leftOut)} more inputs are not shown.`,
  ], " "));
  const allowed = { earlier: before_s !== null, later: after_s !== null, closer: to_s - from_s > 2, wider: to_s - from_s < 8 * DAY_S, whole: episode, gain: true };
  for (const button of document.querySelectorAll("#steps button")) button.ariaDisabled = !allowed[button.dataset.step];
  find("[data-step=gain]").hidden = !find("#signal .paper");
  showReview(episode, found);
}

function step(name) {
  const { from_s, to_s, before_s, after_s, signals } = found;
  const span_s = signals[0]?.is_table && name === "earlier" ? DAY_S : to_s - from_s;
  return {
    earlier: () => load(before_s - span_s, before_s + 0.0005),
    later: () => load(after_s - 0.0005, after_s + span_s),
    closer: () => load(from_s + span_s / 4, to_s - span_s / 4),
    wider: () => load(from_s - span_s / 2, to_s + span_s / 2),
    whole: () => load(Math.floor(episode.from_s - MARGIN_S), Math.max(episode.to_s, episode.raised) + 1, { isFitted: true }),
    gain: () => ((zoom = { 1: 2, 2: 0.5, 0.5: 1 }[zoom]), draw()),
  }[name]();
}

find("#steps").addEventListener("click", ({ target }) => {
  if (found && target.dataset.step && target.ariaDisabled !== "true") step(target.dataset.step);
});
followCalipers(find("#signal"), measure);
