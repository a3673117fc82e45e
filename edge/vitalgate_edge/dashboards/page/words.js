// How the pages word people, numbers, alarms and reviews.

import { duration } from "./times.js";

export const count = (number) => number.toLocaleString();
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${share > 0 && share < 0.001 ? "< 0.1" : (100 * share).toFixed(1)}%`;
export const listed = (parts, between = " · ") => parts.filter(Boolean).join(between);

/** A label as words, so that it can wrap between them. */
export const spoken = (label) => label?.replaceAll("_", " ");

export const whose = ({ person, person_name }) => (person_name ? `${person_name} (${person})` : person);

/** A stream may have lost a measure that its history still has. */
export const measureOf = (name, stream) => stream?.measures[name] ?? { name };
export const titleOf = ({ name, title }) => title ?? spoken(name);
export const titleWithUnit = (measure) => listed([titleOf(measure), measure.unit && `(${measure.unit})`], " ");

export function figure(value, { decimals = 1 }) {
  const digits = Math.min(20, decimals);
  return value.toLocaleString(undefined, { minimumFractionDigits: Math.min(1, digits), maximumFractionDigits: digits });
}

export const amount = (value, measure) => listed([figure(value, measure), measure.unit], " ");

/** The rule of a model's number is named only after the side of its limit. */
export function alarmName({ name }, stream) {
  const limit = stream?.quantity?.[`alarm_${name}`];
  if (limit == null) return spoken(name);
  const measure = measureOf(stream.quantity.name, stream);
  return `${titleOf(measure)} ${name} ${amount(limit, measure)}`;
}

/** An alarm's value, if it is one that a reader knows. */
export function alarmValue({ measure, value }, stream) {
  const isKnown = value != null && (stream?.vitals.includes(measure) || !stream?.model);
  return isKnown ? amount(value, measureOf(measure, stream)) : "";
}

/** An alarm stays on while nothing can be read, which a heart that has stopped can cause. */
export const lasted = (seen_s, unseen_s) => duration(seen_s) + (unseen_s > 5 ? `, and ${duration(unseen_s)} with no readable signal` : "");

/** Its length is the time in which there was evidence for it. */
export function describeEpisode({ event, equipment, duration_s, no_data_s = 0, watched_s, late }) {
  const seen_s = equipment || event === "marked" ? duration_s : Math.min(duration_s, watched_s ?? duration_s - no_data_s);
  const length = lasted(seen_s, duration_s - seen_s);
  const course = { start: `still on: ${length} so far`, abandoned: `${length}; its data stopped before any end was seen` };
  return listed([course[event] ?? length, late && "from late data"]);
}

export function describeReview({ event, verdict, truth, acknowledged, acknowledged_by, reviews }) {
  const by = (name) => (name ? `, by ${name}` : "");
  const judge = by(reviews?.findLast((review) => review.verdict === verdict)?.by);
  if (event === "marked") return `Marked${judge}`;
  if (verdict) return (verdict === "true" ? "True alarm" : `False alarm: ${spoken(truth)}`) + judge;
  return acknowledged ? `Acknowledged${by(acknowledged_by)}` : "";
}
