// What a label was taught, and the box that teaches it more.

import { teach } from "./annotate.js";
import { checkNamed } from "./catalogue.js";
import { contentBox, contentNoun, typedItems } from "./content.js";
import { h, say } from "./dom.js";
import { explain } from "./explain.js";
import { confirmForget } from "./forget.js";
import { field, form } from "./form.js";
import { number } from "./format.js";
import { byline } from "./history.js";
import { keyedList } from "./list.js";
import { may } from "./status.js";
import { button, card, itemText } from "./widgets.js";

export function teachingForm(label) {
  const box = contentBox({ rows: 3 });
  const adding = (answer) => async () => {
    const typed = box.value;
    await checkNamed(label.receipt.label);
    await teach(typedItems(typed), label.receipt.label, answer);
    // Whatever was typed in the meantime stays.
    if (box.value.startsWith(typed)) box.value = box.value.slice(typed.length).trimStart();
    await label.refresh();
  };
  return form(field(`${contentNoun()}, one item a line`, box), [
    { name: "Add as examples", run: adding("yes") },
    { name: "Add as counterexamples", run: adding("no") },
  ]);
}

export function exampleList(title, label, advice) {
  const list = h("ol.rows.examples");
  const total = h("span.muted");
  const none = h("p.muted", `None yet. ${advice}`);
  const more = button("Show more", label.showMore, { class: "quiet" });
  const showRows = keyedList(list, { key: ({ id }) => id, render: (item) => row(item, label) });
  return {
    element: card(title, [list, none, more], total),
    show(items, all) {
      showRows(items);
      say(total, items.length < all ? `newest ${items.length} of ${number(all)}` : number(all));
      none.hidden = all > 0;
      more.hidden = items.length >= all || items.length < label.limit;
    },
  };
}

function row(item, label) {
  async function retract() {
    await checkNamed(label.receipt.label);
    await teach([item], label.receipt.label, "retract");
    await label.refresh();
  }

  return h(
    "li",
    h("div.grow", itemText(item), byline(item)),
    button("Explain", () => explain(item, label.receipt.label, label.refresh), { class: "quiet" }),
    may("admin") && button("Retract", retract, { class: "quiet" }),
    may("admin") && button("Forget…", () => confirmForget([item.id], label.refresh), { class: "quiet" }),
  );
}
