// The forms that judge an alarm and mark a stretch, and why the model alarmed.

import { get, reviewer, sendReviews } from "./api.js";
import { find, h, show } from "./dom.js";
import { asInput, clock, ofInput, timeOfDay } from "./times.js";
import { amount, listed, measureOf, spoken } from "./words.js";

const VERDICTS = { true: "true alarm", false: "false alarm", unacknowledged: "acknowledgement undone" };
const [verdictForm, markForm] = [find("#verdict"), find("#mark")];
let context, episode, seen, isSaving;

/** `marked` follows a change of the stretch to mark, and `saved` a review. */
export function setUpReview(given) {
  context = given;
}

export function markedSpan() {
  const span = [markForm.elements.since, markForm.elements.until].map(ofInput);
  return span[0] <= span[1] ? span : undefined;
}

export function setMarkedSpan(...span) {
  [markForm.elements.since.value, markForm.elements.until.value] = span.length ? span.map(asInput) : ["", ""];
}

/** With two classes, a false alarm can only have been the other one. */
function otherClass() {
  const { classes = [], alarm_classes = [] } = context.stream() ?? {};
  const others = classes.filter((name) => !alarm_classes.includes(name));
  return others.length === 1 && classes.includes(episode.name) ? spoken(others[0]) : "";
}

/** A verdict labels only the signal that is both in view and the alarm's own. */
function labelledWords({ measure, equipment, event, from_s, to_s, labelled_from_s, labelled_to_s }, hasSignal) {
  if (measure || equipment || event === "marked") return "";
  const span = [Math.max(from_s, seen[0]), event === "start" ? seen[1] : Math.min(to_s, seen[1])];
  return listed([
    labelled_from_s !== null && `Labelled now: ${timeOfDay(labelled_from_s)} to ${timeOfDay(labelled_to_s)}.`,
    hasSignal && span[0] <= span[1] ? `A verdict labels what is in view of it: ${span.map(timeOfDay).join(" to ")}.` : "None of its signal is in view, so a verdict labels none.",
  ], " ");
}

export function showReview(chosen, { from_s, to_s, signals }) {
  const isAnother = chosen?.id !== episode?.id;
  [episode, seen] = [chosen, [from_s, to_s]];
  verdictForm.hidden = !episode;
  markForm.hidden = !signals.length;
  if (isAnother) {
    find("#why").hidden = true;
    verdictForm.reset();
    show("#verdict .outcome");
    verdictForm.elements.label.value = episode?.verdict === "false" ? spoken(episode.truth) : episode ? otherClass() : "";
    verdictForm.elements.reviewer.value = reviewer() ?? "";
    if (episode?.event !== "marked" && context.stream()?.classes.includes(episode?.name)) explain(episode);
  }
  if (!episode) return;
  verdictForm.classList.toggle("of-mark", episode.event === "marked");
  verdictForm.querySelector("[value=withdrawn]").hidden = !episode.verdict;
  show("#labelled", labelledWords(episode, signals.length > 0));
  show("#reviews", episode.reviews.map(({ time, by, verdict, note }) =>
    h("li", {}, h("span.what", {}, listed([clock(time), by, VERDICTS[verdict] ?? verdict])), h("p.note", {}, note))),
  !episode.reviews.length && h("li.note", {}, episode.note));
}

async function explain({ id, name }) {
  const stream = context.stream();
  const figure = (given) => (stream.quantity ? amount(given, measureOf(stream.quantity.name, stream)) : `${(100 * given).toFixed(1)}% ${spoken(name)}`);
  let features = [], about;
  try {
    const answer = await get("explanation.json", { wearer: context.wearer, id });
    features = answer.features.filter(({ without }) => figure(without) !== figure(answer.answer));
    about = listed([
      `Run again on the stored input, the model gives ${figure(answer.answer)}.`,
      features.length ? "Each line takes one thing out of that input." : "No single part was found to move that.",
      !answer.is_same_model && "This is the present model, and another raised the alarm.",
      !answer.is_complete && "There were too many parts to try them all.",
    ], " ");
  } catch (error) {
    about = `Not known: ${error.message}.`;
  }
  if (episode?.id !== id) return;
  show("#features", features.map((one) => h("li", {}, h("bdi", {}, one.name), h("p.method", {}, `Without it: ${figure(one.without)}`))));
  show("#why-about", about);
  find("#why").hidden = false;
}

async function save(form, review) {
  if (isSaving) return;
  const outcome = form.querySelector(".outcome");
  isSaving = true;
  try {
    await sendReviews([{ wearer: context.wearer, note: form.elements.note.value, ...review }]);
    form.elements.note.value = "";
    if (form === markForm) setMarkedSpan();
    await context.saved();
    show(outcome, "Saved.");
  } catch (error) {
    show(outcome, h("span.error", {}, `Not saved: ${error.message}.`));
  }
  isSaving = false;
}

// Enter in a field must not pass a verdict.
verdictForm.addEventListener("submit", (event) => event.preventDefault());
verdictForm.addEventListener("click", ({ target, detail: clicks }) => {
  const label = verdictForm.elements.label.value.trim() || null;
  if (target.matches("button") && clicks < 2) save(verdictForm, { type: "verdict", id: episode.id, verdict: target.value, label, seen });
});
markForm.addEventListener("change", () => (show("#mark .outcome"), context.marked()));
find("#mark-all").addEventListener("click", () => (setMarkedSpan(...seen), context.marked()));
markForm.addEventListener("submit", (event) => {
  event.preventDefault();
  const [since, until] = [markForm.elements.since, markForm.elements.until].map(ofInput);
  save(markForm, { type: "mark", since, until, label: markForm.elements.label.value.trim() });
});
