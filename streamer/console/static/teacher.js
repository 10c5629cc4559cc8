// Having a language model answer a label's questions, and checking the examples that look wrong.

import { get, post } from "./api.js";
import { openDialog } from "./dialog.js";
import { fill, h, userText } from "./dom.js";
import { problemLine } from "./feedback.js";
import { field } from "./form.js";
import { count } from "./format.js";
import { itemList, versionOf } from "./item-list.js";
import { submit } from "./outbox.js";
import { loader } from "./poll.js";
import { href } from "./router.js";
import { may } from "./status.js";
import { button, card, labelName } from "./widgets.js";

const PATIENCE = 3_600_000;

/** Opens the dialog that asks the teacher about one label, or without one about all. */
export async function askTeacher(label) {
  const { model } = await get("teacher");
  const title = ["Ask the teacher about ", label ? labelName(label) : "every label"];
  if (!model) {
    const how = ["Start the workers with ", h("code", "SIN_TEACHER_URL"), " and ", h("code", "SIN_TEACHER_MODEL")];
    return void openDialog({ title, body: h("p", how, ", and a language model can answer in your place.") });
  }
  const most = h("input", { type: "number", required: true, min: 1, max: 1000, value: 100 });
  const outcome = h("div", { role: "status" });

  async function run() {
    const { source, requests, tokens, failure, labels } = await post("ask", { label, count: most.valueAsNumber }, PATIENCE);
    const undo = h("a", { href: href("history", { source, label }) }, "History can take its answers back");
    fill(
      outcome,
      h("ul", labels.map(({ summary }) => h("li", userText(summary)))),
      h("p.muted", `${count(requests, "request")} and ${count(tokens, "token")}. `, undo, "."),
    );
    if (failure) throw new Error(failure);
  }

  const sent = h("p", "Recent items and some examples are sent to ", h("strong", userText(model)), ". It is examined first.");
  const body = [sent, field("Questions a label", most), outcome];
  openDialog({ title, body, wide: true, actions: [{ name: "Ask", stay: true, run }] });
}

/** A card of the examples that are most likely wrong. It is hidden while there are none. */
export function suspectsCard(label, signal) {
  const problem = problemLine();

  async function fetch(limit) {
    const { suspects, total } = await get("suspects", { label, limit }, signal);
    return { total, items: suspects.map((each) => ({ ...each.item, label: each.label, note: each.reason })) };
  }

  const answer = (item, said, name) => button(name, () => submit(item, item.label, said, "answers"), { class: "quiet" });
  const list = itemList("Suspects", signal, {
    fetch,
    page: 10,
    key: (item) => versionOf(item) + item.label,
    label: (item) => item.label,
    actions: (item) => may("reviewer") && [answer(item, "yes", "Applies"), answer(item, "no", "Does not apply")],
  });
  const element = card("Suspects", list.element, h("small", "Examples that the rest contradicts"));
  element.hidden = true;
  loader(signal, problem, async () => {
    list.show(await fetch(list.limit));
    element.hidden = !list.items().length;
  })();
  return [problem.element, element];
}
