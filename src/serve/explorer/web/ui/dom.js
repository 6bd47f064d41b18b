// The only way into the page. Strings become text nodes, so nothing from a server is ever markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties, ...children) {
  return fill(Object.assign(document.createElement(tag), properties), ...children);
}

/**
 * Replaces the children, leaving out those that a condition made false.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(.../** @type {(Node | string)[]} */ (children.filter(Boolean)));
  return parent;
}

/** @param {string} selector Of an element that the page's HTML has. */
export function part(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/**
 * The second click of a double click does nothing.
 * @param {string} label
 * @param {() => void} action
 */
export function button(label, action, className = "") {
  const onclick = (/** @type {MouseEvent} */ event) => {
    if (event.detail < 2) action();
  };
  return element("button", { type: "button", className, onclick }, label);
}

/** @param {Partial<HTMLInputElement>} properties */
export function textBox(properties) {
  return element("input", { spellcheck: false, autocomplete: "off", autocapitalize: "off", ...properties });
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function labelled(label, control) {
  return element("label", { className: "labelled" }, element("span", {}, label), control);
}

/**
 * @param {string} label
 * @param {HTMLInputElement} box
 */
export function checkable(label, box) {
  return element("label", { className: "checkable" }, box, label);
}

/** @typedef {"" | "good" | "warning" | "bad"} Tone */

/**
 * @param {Tone} tone
 * @param {...Child} children
 */
export function notice(tone, ...children) {
  return element("p", { className: `notice ${tone}`, role: tone === "bad" ? "alert" : null }, ...children);
}

/** @param {unknown} error */
export function failureNotice(error) {
  return notice("bad", error instanceof Error ? error.message : String(error));
}

/**
 * @param {string} label
 * @param {Tone} tone
 */
export function badge(label, tone = "") {
  return element("span", { className: `badge ${tone}` }, label);
}

/** @param {string} text */
export function code(text) {
  return element("code", {}, text);
}

/** @param {string} text */
export function codeBlock(text) {
  return element("pre", { tabIndex: 0 }, text);
}

/**
 * Joins the lines that were wrapped for a source file's width.
 * @param {string | undefined} text
 */
export function prose(text) {
  return text && element("p", { className: "prose" }, String(text).replace(/(?<=[^\n]{60})\n(?=[\p{L}"'`(])/gu, " "));
}

/**
 * A kind's name, which may break between its words.
 * @param {string} name
 */
export function breakable(name) {
  return name
    .split(/(?<=[a-z])(?=[A-Z])/)
    .flatMap((word) => [word, element("wbr", {})])
    .slice(0, -1);
}

/** @param {...Child} children */
export function faint(...children) {
  return element("span", { className: "faint" }, ...children);
}

/** @param {...Child} children */
export function row(...children) {
  return element("div", { className: "row" }, ...children);
}

/**
 * The content is made when it is first opened.
 * @param {Child[]} summary
 * @param {() => Child[]} content
 */
export function disclosure(summary, content, isOpen = false) {
  const details = element("details", { open: isOpen }, element("summary", {}, ...summary));
  const addContent = () => details.append(element("div", {}, ...content()));
  if (isOpen) addContent();
  else details.addEventListener("toggle", addContent, { once: true });
  return details;
}

/**
 * A list that is made a batch at a time, and says how much it has left out.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => HTMLElement} view
 * @param {number} batch
 * @param {{first?: number, onMore?: (shown: number) => void}} [memory] For a list that is to come back as it was left.
 */
export function longList(items, view, batch, { first = batch, onMore } = {}) {
  const list = element("ul", { className: "rows" });
  const rest = row();
  const extend = (/** @type {number} */ count) => {
    const added = items.slice(list.children.length, list.children.length + count).map(view);
    list.append(...added.map((child) => element("li", {}, child)));
    const shown = list.children.length;
    const more = button("Show more", showMore);
    fill(rest, ...(shown < items.length ? [faint(`The first ${shown} of ${items.length} are shown.`), more] : []));
    return added;
  };
  const showMore = () => {
    const [next] = extend(batch);
    (next.querySelector("summary") ?? next.querySelector("a") ?? next).focus();
    onMore?.(list.children.length);
  };
  extend(first);
  return element("div", {}, list, rest);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
