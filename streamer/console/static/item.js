// What can be done with one item: teach it to any label, ask about it, or forget it.

import { teach } from "./annotate.js";
import { labelPicker, meant } from "./catalogue.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { explain } from "./explain.js";
import { confirmForget } from "./forget.js";
import { field } from "./form.js";
import { may } from "./status.js";
import { itemText } from "./widgets.js";

// The label last taught is offered again, since examples for one label tend to come in a row.
let lastLabel = "";

/** Opens an item's dialog. With `onForgotten`, the item can be forgotten too. */
export function openItem(item, onForgotten) {
  const { input, suggestions } = labelPicker({ value: lastLabel, autofocus: true });
  const label = () => (lastLabel = input.value.trim());
  const forget = {
    name: "Forget item…",
    style: "danger",
    validate: false,
    // Wait until this dialog has closed, and given its focus back.
    run: () => void closed.then(() => confirmForget([item.id], onForgotten)),
  };
  const { closed } = openDialog({
    title: "Teach this item",
    body: [
      h("blockquote", itemText(item)),
      field("Label", input, may("admin") && "A name that is new creates the label.", suggestions),
    ],
    actions: [
      { name: "Applies", run: () => teach([item], label(), "yes") },
      { name: "Does not apply", run: async () => (await meant(label())) && teach([item], label(), "no") },
      { name: "Explain", stay: true, run: () => explain(item, label()) },
      onForgotten && may("admin") && forget,
    ],
  });
  input.select();
}
