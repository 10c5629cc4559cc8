// The queue of answers on their way to the worker. It outlives the view, so leaving loses none.
//
// Answers go in order, so that an undo follows what it undoes. An outage is waited out. An
// answer that the worker refuses stays in a banner until the user retries or discards it.

import { shownIn } from "./annotate.js";
import { nonce, post } from "./api.js";
import { fill, h, userText } from "./dom.js";
import { notifyError } from "./feedback.js";
import { count } from "./format.js";
import { button } from "./widgets.js";

const RETRY_AFTER = 3000;
const MOST = 200;

const pending = [];
const requests = new WeakMap(); // the request that gave each item's last answer
let refused = [];
let stalled = false;
let shown = "";

/** Sends a "change" event whenever an answer is added or dealt with. */
export const outbox = new EventTarget();

/** Lists a label's answers that have not reached the worker yet. */
export const unsent = (label) => [...pending, ...refused].filter((entry) => entry.label === label);

/** Queues an answer: "yes", "no" or "undo". `route` is "answers" or "audit". */
export function submit(item, label, answer, route) {
  const before = refused.length;
  refused = refused.filter((entry) => !isAbout(entry, item, label));
  // An answer that was refused needs no undoing.
  if (answer !== "undo" || refused.length === before) {
    pending.push({ item, label, answer, route });
    if (pending.length === 1) drain();
  }
  changed();
}

const isAbout = (entry, item, label) => entry.item.id === item.id && entry.label === label;

/** Picks the first entries that can go in one request. A retry sends the same ones. */
function nextBatch() {
  const [first] = pending;
  if (!first.request) {
    const fits = ({ label, route, answer, alone }) =>
      label === first.label && route === first.route && answer !== "undo" && !alone;
    const end = pending.findIndex((entry) => !fits(entry));
    const request = nonce();
    for (const entry of pending.slice(0, end < 0 ? MOST : end || 1)) entry.request = request;
  }
  return pending.filter(({ request }) => request === first.request);
}

async function drain() {
  while (pending.length) {
    stalled = !(await deliver(nextBatch()));
    changed();
    if (stalled) await new Promise((resolve) => setTimeout(resolve, RETRY_AFTER));
  }
}

/** Sends the entries, and returns false if it is worth trying again. */
async function deliver(batch) {
  const [{ item, label, answer, route, request }] = batch;
  const answers = Object.fromEntries(batch.map((entry) => [entry.item.id, entry.answer === "yes"]));
  try {
    if (answer === "undo") {
      await post("answers/undo", { label, item_id: item.id, request, answer: requests.get(item) });
    } else {
      for (const entry of batch) requests.set(entry.item, request);
      const shown = shownIn(batch.map((entry) => entry.item));
      await post(route, { label, answers, shown, request });
    }
  } catch (error) {
    if (error.isOutage) return false;
    if (error.isPending) notifyError(error);
    else if (batch.length > 1) {
      for (const entry of batch) Object.assign(entry, { request: undefined, alone: true });
      return true;
    } else {
      const undone = pending.findIndex((entry, place) => place && isAbout(entry, item, label));
      if (pending[undone]?.answer === "undo") pending.splice(undone, 1);
      else refused.push({ ...batch[0], reason: error.message });
    }
  }
  pending.splice(0, batch.length);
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
  const retry = () => refused.splice(0).forEach((x) => submit(x.item, x.label, x.answer, x.route));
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
