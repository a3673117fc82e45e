// Times as text: in the reader's zone or, in a report's file, in the one that the report states.

const DAY_S = 86_400;
let fixed;

/** `offset_s` is from UTC. With `start_s`, times are counted from the start of a recording. */
export function useZone(zone) {
  fixed = zone;
}

export function zoneName(time_s) {
  if (fixed) return fixed.name;
  const parts = Intl.DateTimeFormat("en", { timeZoneName: "longOffset" }).formatToParts(1000 * time_s);
  return `in ${Intl.DateTimeFormat().resolvedOptions().timeZone} (${parts.at(-1).value.replace("GMT", "UTC")})`;
}

const isCounted = () => fixed?.start_s != null;

export function written(time_s, options) {
  const zone = fixed && { timeZone: "UTC", ...(isCounted() && { hourCycle: "h23" }) };
  return new Date(1000 * (time_s + (fixed?.offset_s ?? 0))).toLocaleString(undefined, { ...options, ...zone });
}

/** A `Date` whose hours and minutes are those of the zone in use. */
export function zoned(time_s) {
  const date = new Date(1000 * time_s);
  return fixed ? new Date(1000 * (time_s + fixed.offset_s + 60 * date.getTimezoneOffset())) : date;
}

export function day(time_s, options = { dateStyle: "medium" }) {
  return isCounted() ? `Day ${1 + Math.floor((time_s - fixed.start_s) / DAY_S)}` : written(time_s, options);
}

export const timeOfDay = (time_s) => written(time_s, { timeStyle: "medium" });
export const moment = (time_s) => `${day(time_s)}, ${timeOfDay(time_s)}`;
export const minute = (time_s) => `${day(time_s)}, ${written(time_s, { timeStyle: "short" })}`;

/** With its day, unless that is today. */
export const clock = (time_s) => (day(time_s) === day(Date.now() / 1000) ? timeOfDay(time_s) : moment(time_s));

export function duration(seconds) {
  const whole = Math.round(Math.max(0, seconds));
  if (whole < 60) return `${whole} s`;
  const minutes = Math.round(whole / 60);
  const [large, small] = whole < 3600
    ? [[Math.floor(whole / 60), "min"], [whole % 60, "s"]]
    : [[Math.floor(minutes / 60), "h"], [minutes % 60, "min"]];
  return (small[0] ? [...large, ...small] : large).join(" ");
}

/** The reader's own midnights around a span, so that a day on which clocks change is right. */
export function midnights(from_s, to_s) {
  const date = new Date(new Date(1000 * from_s).setHours(0, 0, 0, 0));
  const found = [Math.max(0, date / 1000)];
  while (found.at(-1) < to_s) found.push(date.setDate(date.getDate() + 1) / 1000);
  return found;
}

/** To and from the value of a `datetime-local` input. */
export function asInput(time_s) {
  const date = new Date(Math.round(1000 * time_s));
  return new Date(date - 60_000 * date.getTimezoneOffset()).toISOString().slice(0, -1);
}

export const ofInput = (input) => new Date(input.value) / 1000;
