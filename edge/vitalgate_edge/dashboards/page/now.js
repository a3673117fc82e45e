// The top of a wearer's page: the person's card, this device in detail, and its live signal.

import { wearerAddress } from "./api.js";
import { cardBody, cardTone, groupPill } from "./card.js";
import { find, h, show } from "./dom.js";
import { showSignal } from "./signal.js";
import { traceChart } from "./trace.js";
import { amount, listed, measureOf, spoken, titleOf } from "./words.js";

function details({ readings, label, probability, trace }, stream) {
  const others = Object.entries(readings).filter(([name, { old_s }]) => !stream.vitals.includes(name) && old_s == null);
  const traced = stream.quantity?.name ?? `Probability of ${stream.alarm_classes.join(" or ") || "the answer"}`;
  const sure = probability != null && !label.startsWith("not_") && `${spoken(label)} ${Math.round(100 * probability)}%`;
  return [
    h("p.what", {}, listed([sure, ...others.map(([name, { value }]) => `${titleOf(measureOf(name, stream))} ${amount(value, measureOf(name, stream))}`)])),
    trace && [traceChart(trace), h("p.what", {}, `${spoken(traced)}, in the last answers`)],
  ];
}

export function showNow(present, who) {
  const { card, live, streams } = present;
  const device = card.devices.find((one) => one.stream === who.stream && one.device === who.device);
  Object.assign(find("#present").dataset, { group: card.group, tone: cardTone(card) });
  show("#present", h("div.row", {}, h("h2", {}, "Now"), groupPill(card)), h("div.body", {}, cardBody(card, present, wearerAddress)));
  show("#details", details(device, streams[who.stream]));
  if (!find("#fit").open) return;
  const signals = device.group === "silent" ? [] : live;
  const times_s = signals.flatMap(({ channels: [{ times_s }] }) => [times_s[0], times_s.at(-1)]);
  showSignal(find("#live"), { signals, stream: streams[who.stream], from_s: Math.min(...times_s), to_s: Math.max(...times_s), isLive: true });
}
