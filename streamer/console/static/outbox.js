// Review answers on their way to the worker. It outlives the view, so none is lost by leaving.
//
// Answers go one at a time, so that an undo follows what it undoes. An outage is waited out. An
// answer that the worker refuses stays in a banner until the user retries or discards it.

import { annotate } from "./annotate.js";
import { fill, h, userText } from "./dom.js";
import { notifyError } from "./feedback.js";
import { count } from "./format.js";
import { button } from "./widgets.js";

const RETRY_AFTER = 3000;

const pending = [];
let refused = [];
let stalled = false;
let shown = "";

/** Sends a "change" event whenever an answer is added or dealt with. */
export const outbox = new EventTarget();

/** The answers for a label that the worker does not have. */
export const unsent = (label) => [...pending, ...refused].filter((entry) => entry.label === label);

export function submit(item, label, answer) {
  refused = refused.filter((entry) => entry.item.id !== item.id || entry.label !== label);
  pending.push({ item, label, answer });
  if (pending.length === 1) drain();
  changed();
}

async function drain() {
  while (pending.length) {
    stalled = !(await deliver(pending[0]));
    if (!stalled) pending.shift();
    changed();
    if (stalled) await new Promise((resolve) => setTimeout(resolve, RETRY_AFTER));
  }
}

/** Returns false if it is worth trying again. */
async function deliver(entry) {
  const { item, label, answer } = entry;
  try {
    await annotate([item], label, answer);
  } catch (error) {
    if (error.isOutage) return false;
    const superseded = pending.slice(1).some((e) => e.item.id === item.id && e.label === label);
    // With 504 the answer is stored, and only not applied yet.
    if (error.status === 504) notifyError(error);
    else if (!superseded) refused.push({ ...entry, reason: error.message });
  }
  return true;
}

function changed() {
  const state = JSON.stringify([stalled && pending.length, refused.length]);
  if (state !== shown) fill(document.getElementById("unsent"), stalledLine(), refusedLine());
  shown = state;
  outbox.dispatchEvent(new Event("change"));
}

function stalledLine() {
  const waiting = count(pending.length, "review answer");
  return stalled && h("p", `${waiting} not sent yet. Keep this tab open: it keeps trying.`);
}

function refusedLine() {
  if (!refused.length) return null;
  const retry = () => refused.forEach(({ item, label, answer }) => submit(item, label, answer));
  const discard = () => {
    refused = [];
    changed();
  };
  const what = `${count(refused.length, "review answer")} not saved: `;
  const text = h("span", what, userText(refused.at(-1).reason));
  return h("p", text, button("Retry", retry), button("Discard", discard));
}

addEventListener("beforeunload", (event) => {
  if (pending.length || refused.length) event.preventDefault();
});
