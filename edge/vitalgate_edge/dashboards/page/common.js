// What both pages use. Names and notes come from others, so they reach a page only as text.

const POLL_MS = 1000;
const GIVE_UP_MS = 4000;
const TROUBLES = {
  lost: ["Offline", "This page has lost the gateway. Nothing below is current."],
  stalled: ["Stalled", "The gateway has stopped working through its messages. Nothing below is current."],
  disconnected: ["No broker", "The gateway has no connection to its broker. Nothing below is current."],
  unanswered: ["No broker", "The gateway's broker has stopped answering. Nothing below is current."],
  locked: ["Locked", "The token has changed: reload to enter the new one."],
};

export const find = (selector) => document.querySelector(selector);
export const count = (number) => number.toLocaleString();
export const percent = (share) => `${Math.round(100 * share)}%`;

/** A label as words, so that it can wrap between them. */
export const spoken = (label) => label?.replaceAll("_", " ");

/** A model's number, to as many decimals as its spread makes worth reading. */
export function amount(value, { spread, unit }, withUnit = true) {
  const decimals = Math.min(20, Math.max(0, 1 - Math.floor(Math.log10(spread))));
  return value.toLocaleString(undefined, { maximumFractionDigits: decimals }) + (withUnit && unit ? ` ${unit}` : "");
}

/** For a number, a label is only the side of a limit. */
export function alarmName(label, { quantity } = {}) {
  const limit = quantity?.[`alarm_${label}`];
  return limit == null ? spoken(label) : `${spoken(quantity.name)} ${label} ${amount(limit, quantity)}`;
}

export function clock(seconds) {
  const date = new Date(1000 * seconds);
  const today = date.toDateString() === new Date().toDateString();
  return today ? date.toLocaleTimeString() : date.toLocaleString();
}

export function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${count(Math.round(Math.max(0, seconds) / size))} ${unit}`;
}

/** Set texts by selector. Unchanged ones are left alone, so that a selection survives. */
export function fill(root, texts) {
  for (const [selector, text] of Object.entries(texts)) {
    const element = root.querySelector(selector);
    if (element.textContent !== text) element.textContent = text;
  }
}

/** Keep a copy of a template in `list` for each item. An item keeps its copy, and so the focus. */
export function showList(list, template, items, show, keyOf = (_, index) => index) {
  const parent = find(list);
  const keys = items.map((item, index) => JSON.stringify(keyOf(item, index)));
  const wanted = new Set(keys);
  const copies = new Map();
  for (const copy of [...parent.children]) {
    if (wanted.has(copy.key) && !copies.has(copy.key)) copies.set(copy.key, copy);
    else copy.remove();
  }
  items.forEach((item, index) => {
    const copy = copies.get(keys[index]) ?? find(template).content.firstElementChild.cloneNode(true);
    copies.delete((copy.key = keys[index]));
    if (parent.children[index] !== copy) parent.insertBefore(copy, parent.children[index] ?? null);
    show(copy, item);
  });
}

export function wearerAddress({ stream, device }, more = {}) {
  return `wearer.html?${new URLSearchParams({ stream, device, ...more })}`;
}

/** The gateway's JSON. An error's message is fit to show. */
export async function get(path, query = {}, options = {}) {
  // Not relative to the page's address: `fetch` refuses one that holds a login.
  const address = new URL(`${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const response = await fetch(address, options).catch(() => {
    throw new Error("the gateway does not answer");
  });
  if (response.status === 401) lock();
  if (!response.ok) throw Object.assign(new Error((await response.text()).trim()), { status: response.status });
  return response.json();
}

export function sendReviews(reviews) {
  const headers = { "Content-Type": "application/json" };
  return get("reviews", {}, { method: "POST", headers, body: JSON.stringify(reviews) });
}

export function describeEpisode({ event, duration_s, late }) {
  const course = { start: "still on", end: duration(duration_s), marked: duration(duration_s) }[event];
  return (course ?? `${duration(duration_s)}, and no end was seen`) + (late ? " · from late data" : "");
}

export function describeReview({ event, verdict, truth, acknowledged }) {
  if (event === "marked") return "Marked";
  if (verdict) return verdict === "true" ? "True alarm" : `False alarm: ${spoken(truth)}`;
  return acknowledged ? "Acknowledged" : "";
}

let lastLive, isLocked;

function showTrouble(trouble, detail = "") {
  const [word, sentence] = TROUBLES[trouble] ?? ["Live", ""];
  if (trouble) document.title = `${word} · vitalgate`;
  else lastLive = Date.now();
  const since = lastLive && !isLocked ? ` Last live at ${clock(lastLive / 1000)}.` : "";
  fill(document, { "#link": word, "#trouble": trouble ? detail || sentence + since : "" });
  find("#trouble").hidden = !trouble;
  document.body.dataset.link = trouble ? "down" : "live";
}

/** Whoever now sits at this screen may not be meant to see what it showed. */
function lock() {
  isLocked = true;
  for (const part of document.querySelectorAll("main, h1 bdi, h1 small")) part.replaceChildren();
  showTrouble("locked");
}

/** Ask for `path` each second, and say when that fails. Returns a function that asks at once. */
export function follow(path, query, show, onTrouble = () => {}) {
  let timer, request;
  async function refresh() {
    clearTimeout(timer);
    request?.abort();
    if (isLocked) return;
    const mine = (request = new AbortController());
    timer = setTimeout(() => mine.abort(), GIVE_UP_MS);
    // A phone that wakes must not show the old answers as live while it waits for new ones.
    if (Date.now() - lastLive > POLL_MS + GIVE_UP_MS && find("#trouble").hidden) showTrouble("lost");
    let trouble = "lost", detail;
    try {
      const answer = await get(path, query, { signal: mine.signal });
      show(answer);
      trouble = answer.trouble;
    } catch (error) {
      if (mine !== request || isLocked) return;
      if (error.status === 400) detail = error.message;
    }
    showTrouble(trouble, detail);
    if (trouble) onTrouble();
    clearTimeout(timer);
    timer = setTimeout(refresh, POLL_MS);
  }
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  refresh();
  return refresh;
}
