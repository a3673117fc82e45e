// The operator's page: counters, models, refused input, and the way to a past patient's record.

import { get, post, wearerAddress } from "./api.js";
import { find, h, show } from "./dom.js";
import { follow } from "./header.js";
import { clock, duration, moment } from "./times.js";
import { count, listed, whose } from "./words.js";

function showGateway({ health, streams, rejections, has_history, has_token }) {
  const figures = [
    ["Messages in", count(health.received)],
    ["Diagnoses", count(health.diagnoses)],
    ["Waiting to send", count(health.waiting)],
    ["Refused input", count(health.rejected)],
    ["Shed", count(health.shed)],
    ["Refused by broker", count(health.refused)],
    ["Longest wait", `${count(Math.round(1000 * health.lag_s))} ms`],
    ["Running for", duration(health.uptime_s)],
    ...Object.entries(streams).map(([name, { model }]) => [`Model of ${name}`, model || "none"]),
  ];
  show("#gateway", health.gateway);
  show("#problems", health.problems.map((problem) => h("li", {}, problem)));
  show("#health", figures.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
  show("#rejections", rejections.map((one) => h("li", {},
    h("div.row", {}, h("bdi.who", {}, listed([one.device, one.stream]) || "Gateway"), h("time", {}, clock(one.time))),
    h("p.what", {}, one.reason, one.count > 1 && ` (${count(one.count)} times)`))));
  find("#past").hidden = !has_history;
  find("#sign-out").hidden = !has_token;
  return health.gateway;
}

find("#past form").addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    const stays = await get("past.json", { search: event.target.elements.search.value.trim() });
    show("#stays", stays.map((stay) => h("li", {},
      h("a.who", { href: wearerAddress(stay, { stay: stay.stay }) }, h("bdi", {}, whose(stay))),
      h("p.what", {}, listed([stay.stream, stay.device, `stay ${stay.stay}`, `discharged ${moment(stay.discharged)}`])))),
    !stays.length && h("li", {}, "No past patient has just that name, id or device."));
  } catch (error) {
    show("#stays", h("li.error", {}, error.message));
  }
});
find("#sign-out").addEventListener("click", () => post("session", null).then(() => location.reload()));

follow("gateway.json", {}, showGateway);
