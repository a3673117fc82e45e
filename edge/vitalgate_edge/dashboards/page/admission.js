// The form that admits a person, changes their name, devices and limits, or discharges them.

import { get, post } from "./api.js";
import { find, h, show } from "./dom.js";
import { listed, measureOf, spoken, titleOf } from "./words.js";

const MOST_OFFERED = 200;
const [dialog, form] = [find("#admission"), find("#admission form")];
const fields = form.elements;
let admitted, changed;

function deviceBox(device, about, isTheirs) {
  // A discharge by that id would end the person's whole stay.
  const isFixed = isTheirs && device === admitted?.id;
  return h("label", {}, h("input", { type: "checkbox", name: "device", value: device, checked: isTheirs, disabled: isFixed }), " ", h("bdi", {}, device), h("small", {}, about));
}

/** One for each side of each rule whose limit is in a vital sign's unit. Streams may differ in their usual limit. */
function limitFields(streams) {
  const found = new Map();
  for (const stream of Object.values(streams)) {
    for (const [name, rule] of Object.entries(stream.rules)) {
      const measure = measureOf(rule.measure, stream), own = admitted?.limits[name];
      const isVital = stream.vitals.some((vital) => measureOf(vital, stream).unit === measure.unit);
      for (const side of ["below", "above"].filter((side) => own?.[side] != null || (isVital && rule[side] != null))) {
        const key = `${name}.${side}`;
        const usual = new Set(found.get(key)?.usual).add(rule[side]);
        found.set(key, { name, side, measure, usual, value: own?.[side] });
      }
    }
  }
  return [...found.values()].map(({ name, side, measure, usual, value }) =>
    h("label.row", {}, h("span", {}, spoken(name), h("small", {}, listed([titleOf(measure), side, measure.unit && `(${measure.unit})`], " "))),
      h("input", { type: "number", step: "any", "data-rule": name, "data-side": side, placeholder: [...usual].join(" or "), value })));
}

/** `card` is that of someone admitted, or of a device that is given to no one, or null. */
export async function openAdmission(card, streams, onChange) {
  [admitted, changed] = [card?.admitted, onChange];
  form.reset();
  fields.person.value = card?.id ?? "";
  fields.person.readOnly = Boolean(admitted);
  fields.name.value = admitted?.name ?? "";
  const theirs = admitted?.devices ?? (card ? [card.id] : []);
  find("#offered").replaceChildren(...theirs.map((device) => deviceBox(device, "", true)));
  find("#limits").replaceChildren(...limitFields(streams));
  find("#discharge").hidden = !card;
  find("#sure").hidden = true;
  // The second click of a double click confirms nothing.
  find("#sure button").onclick = ({ detail: clicks }) => clicks < 2 && send({ type: "discharge", id: card.id });
  show("#sure p", card && `Discharge ${admitted?.name ?? card.id}? Their alarms end, and their devices become free.`);
  show("#admission h2", admitted ? `Change ${admitted.name ?? admitted.id}` : "Admit a person");
  show("#admission .error");
  // A modal dialog would shut off the header's alarms, and `confirm` would also stop their sound.
  dialog.show();
  find("main").inert = true;
  const free = await get("devices.json").catch(() => []);
  const listedAlready = new Set([...form.querySelectorAll("[name=device]")].map((box) => box.value));
  const others = free.filter(({ device }) => !listedAlready.has(device)).slice(0, MOST_OFFERED);
  find("#offered").append(...others.map(({ device, streams }) => deviceBox(device, `heard on ${streams.join(", ")}`, false)));
}

async function send(change) {
  form.inert = true;
  try {
    await post("people", { ...change, admitted });
    close();
    changed();
  } catch (error) {
    show("#admission .error", `Not done: ${error.message}.`);
  }
  form.inert = false;
}

function close() {
  find("main").inert = false;
  dialog.close();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const ticked = [...form.querySelectorAll("[name=device]:checked")].map((box) => box.value);
  const limits = {};
  for (const { dataset: { rule, side }, value } of form.querySelectorAll("[data-rule]")) {
    if (value) limits[rule] = { ...limits[rule], [side]: +value };
  }
  const devices = [...ticked, fields.other.value.trim()].filter(Boolean);
  send({ type: "admit", id: fields.person.value.trim(), name: fields.name.value, devices, limits });
});
find("#discharge").addEventListener("click", () => ((find("#sure").hidden = false), find("#sure").scrollIntoView({ block: "nearest" })));
find("#cancel").addEventListener("click", close);
addEventListener("keydown", ({ key }) => key === "Escape" && close());
