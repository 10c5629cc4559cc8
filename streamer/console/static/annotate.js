// Saying that a label applies to an item, that it does not, or taking that back.

import { post } from "./api.js";
import { notify } from "./feedback.js";
import { count } from "./format.js";
import { labelName, stateOf } from "./widgets.js";

const FIELDS = { yes: "labels", no: "not_labels", retract: "retract" };

/** `answer` is "yes", "no" or "retract". Returns the label's receipt. */
export async function annotate(items, label, answer) {
  const annotations = items.map(({ id, content }) => ({
    item_id: id,
    [FIELDS[answer]]: [label],
    item: answer === "retract" ? undefined : content,
  }));
  const [receipt] = await post("annotations", { annotations });
  return receipt;
}

/** The same, with a notice of where the label now stands. */
export async function teach(items, label, answer) {
  const receipt = await annotate(items, label, answer);
  if (receipt) notify(labelName(receipt.label), ` ${standing(receipt)}.`);
}

function standing(receipt) {
  const { positives, negatives, needed } = receipt;
  const state = stateOf(receipt);
  if (state === "collecting") return `has ${positives} of the ${count(needed, "example")} it needs`;
  const now = state === "awaiting" ? "needs approval" : `is ${state}`;
  return `${now}, with ${count(positives, "example")} and ${count(negatives, "counterexample")}`;
}
