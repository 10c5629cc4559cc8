// Small pieces that several views show.

import { get } from "./api.js";
import { fill, h, userText } from "./dom.js";
import { attempt } from "./feedback.js";
import * as format from "./format.js";
import { href } from "./router.js";

/** A button that is busy while `run` runs, and reports its failure. */
export function button(name, run, attributes = {}) {
  const onclick = () => attempt(element, run);
  const element = h("button", { type: "button", onclick, ...attributes }, name);
  return element;
}

/** A drop-down list. `options` maps values to their names. */
export function select(options, chosen, attributes = {}) {
  const option = ([value, name]) => h("option", { value, selected: value === chosen }, name);
  return h("select", attributes, Object.entries(options).map(option));
}

export const heading = (title, ...tools) => h("header.heading", h("h1", title), tools);

export function card(title, body, ...tools) {
  return h("section.card", { "aria-label": title }, h("header", h("h2", title), tools), body);
}

export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", advice));

export const working = (text) => h("p.working", { role: "status" }, text);

export const labelName = (name) => h("strong", userText(name));

export const labelLink = (name) => h("a.name", { href: href("label", { name }) }, userText(name));

export const badge = (text, tone) => h("span.badge", { "data-tone": tone }, text);

/** A receipt's state, with waiting for approval as a state of its own. */
export const stateOf = (receipt) => (receipt.awaiting_approval ? "awaiting" : receipt.state);

export function stateBadge(receipt) {
  const state = stateOf(receipt);
  return badge(state === "awaiting" ? "needs approval" : state, state);
}

/** Words a label's state to follow its name in a sentence, as in "is muted". */
export const stateWords = (receipt) =>
  receipt.awaiting_approval ? "needs approval" : `is ${receipt.state}`;

/** Shows how many of the examples that it needs a label has. */
export function progress({ positives, needed, past, state }) {
  if (state === "live" && !past && !positives && needed) return h("span.muted", "by rule");
  if (past && !positives) return h("span.muted", "from training");
  const reached = past || positives >= needed;
  const bar = h("progress", {
    max: needed || 1,
    value: reached ? needed || 1 : positives,
    "aria-hidden": "true",
  });
  const text = reached ? format.number(positives) : `${positives} of ${needed}`;
  return h("span.progress", { "data-reached": reached }, bar, text);
}

/** Shows an item's text. Of a long one the worker sends the start, and a button fetches all. */
export function itemText({ id, text, more }) {
  if (text === undefined) return h("p.text.muted", "The content is no longer at hand.");
  if (!text.trim() && !more) return h("p.text.muted", "Blank");
  const showAll = async () => {
    fill(element, userText((await get("item", { id, more })).text)).classList.add("whole");
  };
  const rest = more && id && button("Show all", showAll, { class: "quiet" });
  const element = h("p.text", userText(more ? `${text}…` : text), rest);
  return element;
}

export function timeOf(ts) {
  return ts !== undefined && h("time", { title: new Date(ts).toString() }, format.time(ts));
}
