// Building elements. Strings only ever become text nodes or attribute values, never markup.

const SVG_TAGS = new Set(["svg", "g", "line", "path", "rect", "title"]);
const BIDI_OVERRIDES = /[\u202d\u202e]/g;

/**
 * `h("a.quiet", { href, onclick }, "text", node, [more])`. The attributes are optional.
 * Attributes and children that are null, undefined or false are left out.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (!isPresent(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.classList.add(...classes);
  return fill(element, children);
}

/** Replaces an element's children. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return element;
}

/** Sets a live region's text. The same text is not set again, or it would be read out again. */
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Text that someone else wrote. It gets a box of its own, so that it cannot reorder or cover its
 * neighbours, and the characters that would make it read backwards are shown, not obeyed.
 */
export function userText(text) {
  return h("bdi", text.replace(BIDI_OVERRIDES, "\ufffd"));
}

function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}
