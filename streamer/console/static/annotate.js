// Saying that a label applies to an item, that it does not, or taking that back.

import { nonce, post } from "./api.js";
import { notify } from "./feedback.js";
import { count } from "./format.js";
import { labelName, stateOf, stateWords } from "./widgets.js";

const FIELDS = { yes: "labels", no: "not_labels", retract: "retract" };

/** Names the content that each item had on the page, so that its answer is stored with that. */
export const shownIn = (items) => Object.fromEntries(items.map(({ id, digest }) => [id, digest]));

/** Sends "yes", "no" or "retract" for an item, and returns the label's receipt. */
export async function annotate(items, label, answer) {
  // For an item of the stream, the worker finds the content.
  if (answer !== "retract" && !items.some(({ content }) => content)) {
    const answers = Object.fromEntries(items.map(({ id }) => [id, answer === "yes"]));
    return post("answers", { label, answers, shown: shownIn(items), request: nonce() });
  }
  const annotations = items.map(({ id, content }) => ({
    item_id: id,
    [FIELDS[answer]]: [label],
    item: answer === "retract" ? undefined : content,
  }));
  const [receipt] = await post("annotations", { annotations });
  return receipt;
}

/** Sends an answer, and shows a notice of where the label now stands. */
export async function teach(items, label, answer) {
  announce(await annotate(items, label, answer));
}

/** Takes back the user's own last answer. */
export async function undo(item, label) {
  announce(await post("answers/undo", { label, item_id: item.id, request: nonce() }));
}

export function announce(receipt) {
  if (receipt) notify(labelName(receipt.label), ` ${standing(receipt)}.`);
}

function standing(receipt) {
  const { positives, negatives, needed } = receipt;
  const state = stateOf(receipt);
  if (state === "collecting") return `has ${positives} of the ${count(needed, "example")} it needs`;
  const taught = `${count(positives, "example")} and ${count(negatives, "counterexample")}`;
  return `${stateWords(receipt)}, with ${taught}`;
}
