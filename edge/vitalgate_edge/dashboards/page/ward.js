// The ward's page.

import { openAdmission } from "./admission.js";
import { toneOf } from "./alarms.js";
import { episodeAddress, wearerAddress } from "./api.js";
import { cardBody, cardTone, groupPill } from "./card.js";
import { address, find, h, remember, show } from "./dom.js";
import { follow } from "./header.js";
import { clock } from "./times.js";
import { alarmName, count, describeEpisode, describeReview, listed, whose } from "./words.js";

const FIRST_SHOWN = 48;
const asked = { search: address.search ?? "", only: address.only ?? "", limit: +address.limit || FIRST_SHOWN };
let shown;

function personCard(card, board) {
  const { id, admitted, alarms, devices } = card;
  const main = alarms[0] ?? devices.find(({ stream }) => board.streams[stream].has_heart_signal) ?? devices[0];
  const name = h("a.person", { href: main && wearerAddress(main) }, h("bdi", {}, admitted?.name ?? id));
  const action = admitted ? "Edit" : "Admit";
  return h("li.card", { "data-key": id, "data-group": card.group, "data-tone": cardTone(card) },
    h("div.row", {}, h("h3", {}, name, admitted?.name && h("small", {}, id)), groupPill(card)),
    h("div.body", {}, cardBody(card, board, wearerAddress)),
    h("div.row.foot", {},
      h("span", {}, admitted ? Object.keys(admitted.limits).length > 0 && "Has their own limits" : "Given to no one"),
      h("button.plain", { "aria-label": `${action} ${id}`, onclick: () => openAdmission(card, board.streams, refresh) }, action)));
}

function episodeItem(episode, { streams, time }) {
  const soFar = episode.event === "start" && !episode.late && { duration_s: time - episode.since };
  const words = [alarmName(episode, streams[episode.stream]), episode.equipment && episode.stream, describeEpisode({ ...episode, ...soFar }), describeReview(episode)];
  return h("li", { "data-tone": episode.event === "end" ? "seen" : toneOf(episode) },
    h("div.row", {}, h("a.who", { href: episodeAddress(episode) }, h("bdi", {}, whose(episode))), h("time", {}, clock(episode.since))),
    h("p.what", {}, listed(words)));
}

function showBoard(board) {
  const { people, matches, health } = (shown = board);
  for (const button of document.querySelectorAll("nav button")) {
    const number = board.counts[button.dataset.group];
    show(button.querySelector("b"), count(number));
    button.classList.toggle("some", number > 0);
    button.ariaPressed = button.dataset.group === asked.only;
  }
  show("#gateway", health.gateway);
  show("#problems", health.problems.map((problem) => h("li", {}, problem)));
  show("#shown", people.length < matches ? `${count(people.length)} of ${count(matches)}` : count(matches));
  show("#people", people.map((card) => personCard(card, board)));
  show("#nobody", !matches && (asked.search || asked.only ? "Nobody matches." : "Each device appears here with its first message."));
  show("#episodes", board.episodes.map((episode) => episodeItem(episode, board)));
  find("#more").hidden = people.length >= Math.min(matches, board.max_shown);
  return health.gateway;
}

function ask(changes) {
  Object.assign(asked, { limit: FIRST_SHOWN }, changes);
  remember({ ...asked, limit: changes.limit });
  refresh();
}

find("nav").addEventListener("click", ({ target }) => {
  const group = target.closest("button")?.dataset.group;
  if (group) ask({ only: group === asked.only ? "" : group });
});
find("#search").value = asked.search;
find("#search").addEventListener("input", ({ target }) => ask({ search: target.value.trim() }));
find("#more").addEventListener("click", () => ask({ limit: 3 * asked.limit }));
find("#admit").addEventListener("click", () => openAdmission(null, shown?.streams ?? {}, refresh));

addEventListener("pagehide", () => sessionStorage.setItem("ward", `./${location.search}`));

const refresh = follow("board.json", asked, showBoard, { listsAlarms: true });
