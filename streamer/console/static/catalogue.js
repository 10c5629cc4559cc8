// The list of all labels: keeping it fresh, searching it, and picking from it.

import { get } from "./api.js";
import { confirm } from "./dialog.js";
import { fill, h, userText } from "./dom.js";
import { notifyError } from "./feedback.js";
import { poll } from "./poll.js";

const EVERY = 4000;
const SUGGESTIONS = 12;

let pickers = 0;

/** Normalises a name nearly as the workers do: JavaScript has no case folding. */
function fold(text) {
  const visible = text.normalize("NFKC").replace(/[\u00ad\u200b\u200e\u200f\u2060\ufeff]/g, "");
  return visible.replace(/\s+/g, " ").trim().toLowerCase().toUpperCase().toLowerCase();
}

export const isSameName = (one, other) => fold(one) === fold(other);

/** Normalises a text for searching, which also drops its accents. */
const bare = (text) =>
  fold(text)
    .normalize("NFD")
    .replace(/[\u0300-\u036f]/g, "")
    .replaceAll("ς", "σ");

const namesOf = (receipt) => [receipt.label, ...(receipt.aliases ?? [])];

export const findLabel = (receipts, name) =>
  receipts.find((receipt) => namesOf(receipt).map(fold).includes(fold(name)));

export async function exists(label) {
  return Boolean(findLabel(await get("labels"), label));
}

/** Throws if the label has been renamed or merged since a page got this name. */
export async function checkNamed(label) {
  const { receipt } = await get("label", { label, limit: 1 });
  if (!isSameName(receipt.label, label)) throw new Error(`${moved(label, receipt)}: nothing was changed`);
}

export const moved = (name, { label }) =>
  `'${name}' has meanwhile been renamed or merged, and is now '${label}'`;

/** Confirms a "no" for an unknown label, likely a typo. Resolves to whether to go on. */
export async function meant(label) {
  if (await exists(label)) return true;
  const body = h("p", "No label is called ", h("strong", userText(label)), ". Is it misspelt?");
  return confirm("Create a new label?", body, "Create it");
}

/** Polls the receipts and gives them to `show`; less often when there are thousands. */
export function watchLabels(signal, problem, show) {
  let receipts = [];
  const pause = () => Math.max(EVERY, receipts.length);
  const refresh = poll(signal, pause, problem, async (own) => {
    receipts = await get("labels", {}, own);
    show(receipts);
  });
  document.addEventListener("changed", refresh, { signal });
}

/** Puts children after their parent, and gives each receipt its `depth`. */
export function asTree(receipts) {
  const listed = new Set(receipts.map(({ label }) => label));
  const children = Map.groupBy(receipts, ({ parent }) => (listed.has(parent) ? parent : null));
  const under = (name, depth) =>
    (children.get(name) ?? []).flatMap((x) => [{ ...x, depth }, ...under(x.label, depth + 1)]);
  return under(null, 0);
}

/** The receipts whose names, group, parent or description hold every word of the query. */
export function search(receipts, query) {
  const words = bare(query).split(/\s+/).filter(Boolean);
  if (!words.length) return receipts;
  return receipts.filter((receipt) => {
    const { group, parent, description } = receipt;
    const text = bare([...namesOf(receipt), group, parent, description].join(" "));
    return words.every((word) => text.includes(word));
  });
}

/** An input that suggests labels. `suggestions` must be put on the page too. */
export function labelPicker(attributes = {}) {
  const suggestions = h("datalist", { id: `labels-${++pickers}` });
  const input = h("input", {
    list: suggestions.id,
    required: true,
    autocomplete: "off",
    dir: "auto",
    oninput: suggest,
    ...attributes,
  });
  let receipts = [];

  function suggest() {
    const found = search(receipts, input.value).slice(0, SUGGESTIONS);
    const options = found.map(({ label }) => h("option", { value: label }));
    fill(suggestions, options);
  }

  async function load() {
    receipts = (await get("labels")).filter(({ state }) => state !== "retired");
    suggest();
  }

  input.addEventListener("focus", () => load().catch(notifyError), { once: true });
  return { input, suggestions };
}
