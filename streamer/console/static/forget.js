// Forgetting items, which cannot be undone.

import { post } from "./api.js";
import { openDialog } from "./dialog.js";
import { h, userText } from "./dom.js";
import { notify } from "./feedback.js";
import { count, number } from "./format.js";

const MOST_SHOWN = 5;

export function confirmForget(ids, onForgotten) {
  async function run() {
    const { items, examples, receipts } = await post("forget", { item_ids: ids });
    const lost = `${count(receipts.length, "label")} lost ${count(examples, "example")}`;
    notify(`Forgot ${count(items, "item")}.`, examples > 0 && ` ${lost}.`);
    onForgotten();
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
