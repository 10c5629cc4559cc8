// Forgetting items, which cannot be undone.

import { post } from "./api.js";
import { openDialog } from "./dialog.js";
import { h, userText } from "./dom.js";
import { notify, notifyError } from "./feedback.js";
import { count, number } from "./format.js";

const MOST_SHOWN = 5;

function some(ids) {
  const rest = ids.length > MOST_SHOWN ? ` and ${number(ids.length - MOST_SHOWN)} more` : "";
  return ids.slice(0, MOST_SHOWN).map((id) => `“${id}”`).join(", ") + rest;
}

/** Confirms and forgets items. `onForgotten` is given the ids of which nothing was found. */
export function confirmForget(ids, onForgotten) {
  async function run() {
    const { items, examples, receipts, unknown, slow_topics, retuning } = await post("forget", { item_ids: ids });
    const lost = `${count(receipts.length, "label")} lost ${count(examples, "example")}`;
    const known = ids.filter((id) => !unknown.includes(id));
    const forgot = `Forgot ${count(items - unknown.length, "item")}`;
    if (known.length) notify(`${forgot}: `, userText(some(known)), ".", examples > 0 && ` ${lost}.`, retuning && " The model is being tuned again without them.");
    if (unknown.length) {
      const advice = "Check the spelling, and give one id a line.";
      notifyError(new Error(`Nothing was found of ${some(unknown)}. ${advice}`));
    }
    if (slow_topics) {
      const slow = `The bytes may stay too long in ${slow_topics.join(", ")}.`;
      notifyError(new Error(`${slow} The command doctor says which configs are missing.`));
    }
    onForgotten(unknown);
  }

  const shown = ids.slice(0, MOST_SHOWN).map((id) => h("li", h("code", userText(id))));
  const rest = ids.length - shown.length;
  openDialog({
    title: `Forget ${count(ids.length, "item")}?`,
    body: [
      h("ul", shown, rest > 0 && h("li", `and ${number(rest)} more`)),
      h(
        "p",
        "Labels lose these examples at once; Kafka deletes the bytes later. This cannot be undone.",
      ),
    ],
    actions: [{ name: "Forget", style: "primary danger", run }],
  });
}
