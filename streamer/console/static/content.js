// What is typed into a box, as an item: text, or a JSON list of numbers for a feature model.

import { h } from "./dom.js";
import { status } from "./status.js";

export const contentNoun = () => (status.features ? "Features" : "Text");

export function contentBox(attributes) {
  const placeholder = status.features && `A JSON list of ${status.features} numbers: [0, 1.5, …]`;
  return h("textarea", { required: true, dir: "auto", placeholder, ...attributes });
}

/** Makes an item that carries its own `content`. The same content always gets the same id. */
export function typedItem(typed) {
  const text = typed.trim();
  if (!text) throw new Error("the box is blank: type something first");
  const content = status.features ? { features: parseFeatures(text) } : { text };
  return { id: `typed-${fingerprint(JSON.stringify(content))}`, text, content };
}

/** Reads one item from each line, without repeats. */
export function typedItems(typed) {
  const lines = status.features ? typed.split(/(?<=\])\s*\n/) : typed.split("\n");
  const given = lines.filter((line) => line.trim());
  const items = (given.length ? given : [typed]).map(typedItem);
  return [...new Map(items.map((item) => [item.id, item])).values()];
}

function parseFeatures(text) {
  let values = null;
  try {
    values = JSON.parse(text);
  } catch {
    // Reported below, as any other wrong input is.
  }
  if (Array.isArray(values) && values.every(Number.isFinite)) return values;
  throw new Error(`this model reads features: give a JSON list of ${status.features} numbers`);
}

/** Hashes with 64-bit FNV-1a, since `crypto.subtle` is missing on plain HTTP. */
function fingerprint(text) {
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(text)) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  }
  return hash.toString(16).padStart(16, "0");
}
