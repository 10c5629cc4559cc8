// What a label was taught, and the box that teaches it more.

import { teach } from "./annotate.js";
import { get } from "./api.js";
import { checkNamed } from "./catalogue.js";
import { contentBox, contentNoun, typedItems } from "./content.js";
import { h } from "./dom.js";
import { explain } from "./explain.js";
import { confirmForget } from "./forget.js";
import { field, form } from "./form.js";
import { itemList } from "./item-list.js";
import { may } from "./status.js";
import { button, card } from "./widgets.js";

export function teachingForm(label) {
  const box = contentBox({ rows: 3 });
  const adding = (answer) => async () => {
    const typed = box.value;
    await checkNamed(label.receipt.label);
    await teach(typedItems(typed), label.receipt.label, answer);
    // Whatever was typed in the meantime stays.
    if (box.value.startsWith(typed)) box.value = box.value.slice(typed.length).trimStart();
  };
  return form(field(`${contentNoun()}, one item a line`, box), [
    { name: "Add as examples", run: adding("yes") },
    { name: "Add as counterexamples", run: adding("no") },
  ]);
}

/** Makes the card of a label's `side`: "positives" or "negatives". */
export function exampleList(title, side, label, signal, advice) {
  const from = (answer) => ({ items: answer[side], total: answer.receipt[side] });
  const list = itemList(title, signal, {
    fetch: async (limit) => from(await get("label", { label: label.receipt.label, limit }, signal)),
    label: () => label.receipt.label,
    actions: (item) => actions(item, label),
  });
  const none = h("p.muted", `None yet. ${advice}`);
  return {
    element: card(title, [list.element, none]),
    list,
    show(answer) {
      list.show({ ...from(answer), items: answer[side].slice(0, list.limit) });
      none.hidden = answer.receipt[side] > 0;
    },
  };
}

function actions(item, label) {
  async function retract() {
    await checkNamed(label.receipt.label);
    await teach([item], label.receipt.label, "retract");
  }

  return [
    button("Explain", () => explain(item, label.receipt.label, label.refresh), { class: "quiet" }),
    may("admin") && button("Retract", retract, { class: "quiet" }),
    may("admin") && button("Forget…", () => confirmForget([item.id], label.refresh), { class: "quiet" }),
  ];
}
