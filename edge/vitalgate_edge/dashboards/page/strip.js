// One stretch of stored signal: its waveform, why it alarmed, and the forms that judge it.

import { RECORDS_SHOWN, channelSpecs, showCharts, showRecords } from "./charts.js";
import { amount, clock, count, describeEpisode, describeReview, duration, fill, find, get, sendReviews, showList, spoken } from "./common.js";

const MARGIN_S = 10;
const LONGEST_LEAD_S = 30;
const USUAL_SPAN_S = 30;
const DAY_S = 86_400;
// Heartbeats are drawn line under line, as on paper.
const MOST_LINES = 12;

const [verdictForm, markForm] = [find("#verdict"), find("#mark")];
let context, from_s, to_s, episode, found, turn = 0;
// The open episode's span, while the end of its signal has yet to be stored
let awaited;

/** `wearer` is the stay's number, `stream` gives the stream's facts, and `changed` follows a review. */
export function setUpStrip(given) {
  context = given;
}

export const chosenEpisode = () => episode?.id;

export const fillInEpisode = () => awaited && load(...awaited, true);

export function localTime(time_s) {
  const date = new Date(Math.round(1000 * time_s));
  return new Date(date - 60_000 * date.getTimezoneOffset()).toISOString().slice(0, -1);
}

const takesRecords = () => context.stream()?.hop_s === 0 && context.stream().classes.length > 0;

export async function openEpisode(given) {
  const { since, raised, event } = given;
  const lead_s = since - given.from_s + LONGEST_LEAD_S;
  const end_s = event === "marked" ? Math.min(given.to_s, since + 2 * USUAL_SPAN_S) : raised;
  const span = takesRecords() ? [since - DAY_S, end_s + 0.001] : [Math.max(given.from_s, raised - lead_s) - MARGIN_S, end_s + MARGIN_S];
  verdictForm.elements.note.value = given.note ?? "";
  verdictForm.elements.label.value = given.verdict === "false" ? given.truth : otherClass();
  await open(given, ...span);
  if (episode?.id === given.id && event !== "marked") explain();
}

/** The stored signal at a time, or else the nearest. */
export async function openTime(time_s) {
  const span_s = takesRecords() ? 3600 : USUAL_SPAN_S;
  await open(undefined, time_s - span_s / 2, time_s + span_s / 2);
  if (!found || found.signals.length) return;
  const { before_s, after_s } = found;
  if (before_s !== null && (after_s === null || time_s - before_s < after_s - time_s)) await step("earlier");
  else if (after_s !== null) await step("later");
}

/** With two classes, a false alarm can only have been the other one. */
function otherClass() {
  const { classes = [], alarm_classes = [] } = context.stream() ?? {};
  const others = classes.filter((name) => !alarm_classes.includes(name));
  return others.length === 1 ? others[0] : "";
}

async function open(chosen, ...span) {
  episode = chosen;
  // A verdict labels what is on the screen, so it must wait for the signal.
  find("#why").hidden = verdictForm.hidden = true;
  for (const outcome of document.querySelectorAll(".outcome")) outcome.textContent = "";
  find("#strip").hidden = false;
  await load(...span, Boolean(chosen));
  find("#strip-title").focus({ preventScroll: true });
  find("#strip").scrollIntoView({ block: "start" });
  context.changed();
}

/** With `isFitted`, the span shrinks to the signal that is stored in it. */
async function load(start_s, end_s, isFitted = false) {
  const mine = ++turn;
  awaited = undefined;
  try {
    const answer = await get("signal.json", { wearer: context.wearer, from_s: Math.max(0, start_s), to_s: end_s });
    if (mine !== turn) return;
    // A table shows only its last records, and nothing unseen should be marked.
    const [table] = answer.signals.filter((signal) => signal.is_table);
    if (table) {
      start_s = table.times_s.slice(-RECORDS_SHOWN)[0] - 0.001;
      answer.before_s = table.times_s.findLast((time_s) => time_s < start_s) ?? answer.before_s;
    } else if (isFitted) {
      const last_s = Math.max(...answer.signals.map(({ times_s }) => times_s.at(-1)));
      if (last_s < end_s - 1) awaited = [start_s, end_s];
      const first_s = Math.min(...answer.signals.map(({ times_s }) => times_s[0]));
      if (first_s < last_s) [start_s, end_s] = [first_s, last_s];
    }
    const isMoved = start_s !== from_s || end_s !== to_s;
    [found, from_s, to_s] = [answer, start_s, end_s];
    episode = found.episodes.find(({ id }) => id === episode?.id) ?? episode;
    if (isMoved) choose(from_s, to_s);
    show();
  } catch (error) {
    if (error.status !== 401) fill(document, { "#strip-about": `Not shown: ${error.message}.` });
  }
}

function step(direction) {
  const span_s = found.signals[0]?.is_table && direction === "earlier" ? DAY_S : to_s - from_s;
  return {
    earlier: () => load(found.before_s - span_s, found.before_s + 0.0005),
    later: () => load(found.after_s - 0.0005, found.after_s + span_s),
    closer: () => load(from_s + span_s / 4, to_s - span_s / 4),
    wider: () => load(from_s - span_s / 2, to_s + span_s / 2),
  }[direction]();
}

function choose(since_s, until_s) {
  markForm.elements.since.value = localTime(since_s);
  markForm.elements.until.value = localTime(until_s);
}

const chosenSpan = () => ["since", "until"].map((name) => new Date(markForm.elements[name].value) / 1000);

function inLines(specs) {
  const line_s = innerWidth < 600 ? 5 : 10;
  const lines = Math.ceil((to_s - from_s) / line_s - 0.01);
  if (!specs.every((spec) => spec.kind) || lines < 2 || lines * specs.length > MOST_LINES) return specs;
  return specs.flatMap((spec) => {
    const values = spec.lines[0].values.filter((value) => value !== null).sort((a, b) => a - b);
    const [low, high] = [values[Math.floor(values.length / 2000)], values.at(-1 - Math.floor(values.length / 2000))];
    const room = 0.15 * (high - low) || 1;
    return Array.from({ length: lines }, (_, line) => ({
      ...spec,
      title: line ? "" : spec.title,
      height: 95,
      showsTime: true,
      x: [from_s + line * line_s, from_s + (line + 1) * line_s],
      y: [low - room, high + room],
    }));
  });
}

function show() {
  const { signals, episodes, beats_s } = found;
  const endOf = (e) => (e.event === "start" ? to_s : e.to_s);
  const bands = episodes.map((e) => [e.from_s, endOf(e), e.event === "marked" ? "mark" : "alarm", episode && e.id !== episode.id ? 0.05 : 0.14]);
  const [since_s, until_s] = chosenSpan();
  if (until_s - since_s < to_s - from_s - 0.01) bands.push([since_s, until_s, "calm", 0.2]);
  const onDrag = (...span) => (choose(...span), show());
  if (signals[0]?.is_table) showRecords(find("#signal"), signals[0], (t) => bands.some(([a, b]) => a <= t && t <= b));
  else showCharts(find("#signal"), inLines(channelSpecs(signals, { x: [from_s, to_s], bands, beats_s, onDrag })));

  const leftOut = Math.max(0, ...signals.map((signal) => signal.channels_left_out));
  const about = [
    `${duration(to_s - from_s)} from ${clock(from_s)}.`,
    signals.length && episodes.some((e) => e.event !== "marked") && "What the model alarmed on is red.",
    beats_s.length && "Triangles mark the beats that the model finds.",
    leftOut && `${count(leftOut)} more inputs are not shown.`,
  ];
  fill(document, {
    "#strip-title": episode ? `${spoken(episode.label)} at ${new Date(1000 * episode.since).toLocaleString()} · ${describeEpisode(episode)}` : "Stored signal",
    "#strip-about": about.filter(Boolean).join(" "),
    "#reviewed": episode ? describeReview(episode) : "",
  });
  const allowed = { earlier: found.before_s !== null, later: found.after_s !== null, closer: to_s - from_s > 2, wider: to_s - from_s < 8 * DAY_S };
  for (const button of document.querySelectorAll("#steps button")) button.ariaDisabled = !allowed[button.dataset.step];
  verdictForm.hidden = !episode;
  verdictForm.classList.toggle("of-mark", episode?.event === "marked");
  verdictForm.querySelector("[value=withdrawn]").hidden = !episode?.verdict;
  markForm.hidden = !signals.length;
}

async function explain() {
  const { id, label } = episode;
  const quantity = context.stream()?.quantity;
  const figure = (given) => (quantity ? amount(given, quantity) : `${(100 * given).toFixed(1)}% ${spoken(label)}`);
  let features = [], about;
  try {
    const answer = await get("explanation.json", { wearer: context.wearer, id });
    if (episode?.id !== id) return;
    features = answer.features.filter(({ without }) => figure(without) !== figure(answer.answer));
    about = [
      `Run again on the stored input, the model gives ${figure(answer.answer)}.`,
      features.length ? "Each line takes one thing out of that input." : "No single part was found to move that.",
      !answer.is_same_model && "This is the present model, and another raised the alarm.",
      !answer.is_complete && "There were too many parts to try them all.",
    ].filter(Boolean).join(" ");
  } catch (error) {
    if (error.status === 401 || episode?.id !== id) return;
    about = `Not known: ${error.message}.`;
  }
  showList("#features", "#feature", features, (item, { name, without }) => fill(item, { bdi: name, span: `Without it: ${figure(without)}` }));
  fill(document, { "#why-about": about });
  find("#why").hidden = false;
}

async function save(form, review) {
  const outcome = form.querySelector(".outcome");
  try {
    await sendReviews([{ wearer: context.wearer, note: form.elements.note.value, ...review }]);
    if (review.verdict === "withdrawn" && episode.event === "marked") episode = undefined;
    if (review.type === "mark") choose(from_s, to_s), (form.elements.note.value = "");
    await load(from_s, to_s);
    Object.assign(outcome, { textContent: "Saved.", className: "outcome" });
    context.changed();
  } catch (error) {
    Object.assign(outcome, { textContent: `Not saved: ${error.message}.`, className: "outcome error" });
  }
}

find("#steps").addEventListener("click", ({ target }) => {
  if (target.dataset.step && target.ariaDisabled !== "true") step(target.dataset.step);
});
// Enter in a field must not pass a verdict.
verdictForm.addEventListener("submit", (event) => event.preventDefault());
verdictForm.addEventListener("click", ({ target }) => {
  const label = verdictForm.elements.label.value.trim() || null;
  if (target.matches("button")) save(verdictForm, { type: "verdict", id: episode.id, verdict: target.value, label, seen: [Math.max(0, from_s), to_s] });
});
markForm.addEventListener("change", show);
markForm.addEventListener("submit", (event) => {
  event.preventDefault();
  const [since, until] = chosenSpan();
  save(markForm, { type: "mark", since, until, label: markForm.elements.label.value.trim() });
});
