// Text reaches the document only as text nodes, so nothing in a trace can become markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  fill(made, ...children);
  return made;
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(
    ...children.filter((child) => typeof child === "string" || child instanceof Node),
  );
}

/**
 * @param {string} label
 * @param {() => unknown} action
 */
export function button(label, action, hint = "") {
  const made = element("button", "", label);
  made.onclick = action;
  if (hint) made.title = made.ariaLabel = hint;
  return made;
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export const card = (title, ...children) =>
  element("section", "card", title && element("h2", "", title), ...children);

/** @param {string} text */
export const note = (text) => element("p", "note", text);

export const waiting = () => element("p", "note waiting", "Reading the trace…");

/** @param {number} share */
export const percent = (share) => `${100 * share}%`;
