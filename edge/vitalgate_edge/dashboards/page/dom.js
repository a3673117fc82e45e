// Build a page's parts. Names and notes come from others, so they reach a page only as text.

const SVG_TAGS = new Set(["svg", "path", "rect", "text"]);
const HANDLERS = ["onclick"];

export const find = (selector) => document.querySelector(selector);
const given = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** An element, from such as "p.hint". An attribute or child that is null or false is left out. */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElementNS(`http://www.w3.org/${SVG_TAGS.has(tag) ? "2000/svg" : "1999/xhtml"}`, tag);
  if (classes.length) made.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(key)) made[key] = value;
    else if (value != null && value !== false) made.setAttribute(key, value);
  }
  made.append(...given(children));
  return made;
}

/** Give `parent` these children. Those that it has are changed in place, matched by `data-key` or
 * else by position, so that the focus, a selection and a click under way all survive. */
export function show(parent, ...children) {
  if (typeof parent === "string") parent = find(parent);
  const wanted = given(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const keyOf = (node, at) => `${node.nodeName} ${node.dataset?.key ?? at}`;
  const kept = new Map([...parent.childNodes].map((node, at) => [keyOf(node, at), node]));
  const nodes = wanted.map((node, at) => {
    const old = kept.get(keyOf(node, at));
    kept.delete(keyOf(node, at));
    return old ? update(old, node) : node;
  });
  const staying = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!staying.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const handler of HANDLERS) old[handler] = fresh[handler];
  show(old, [...fresh.childNodes]);
  return old;
}

/** On a phone each row is a block, and each cell is named by its `data-name`. */
export function table(heads, rows) {
  const cell = (content, at) => (at ? h("td", { "data-name": heads[at] }, content) : h("th", { scope: "row" }, content));
  const head = h("thead", {}, h("tr", {}, heads.map((text) => h("th", {}, text))));
  return h("table.figures", {}, head, h("tbody", {}, rows.map((cells) => h("tr", {}, cells.map(cell)))));
}

/** What the reader has chosen is kept in the address, so that a reload or Back finds it again. */
export const address = Object.fromEntries(new URLSearchParams(location.search));

export function remember(changes) {
  const kept = Object.entries(Object.assign(address, changes)).filter(([, value]) => value);
  history.replaceState(null, "", location.pathname + (kept.length ? `?${new URLSearchParams(kept)}` : ""));
}
