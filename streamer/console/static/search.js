// Finding items by their words and meaning, and teaching several at once.

import { teach } from "./annotate.js";
import { get } from "./api.js";
import { labelPicker, meant } from "./catalogue.js";
import { fill, h, say } from "./dom.js";
import { problemLine } from "./feedback.js";
import { field, form } from "./form.js";
import { count } from "./format.js";
import { itemList, versionOf } from "./item-list.js";
import { loader } from "./poll.js";
import { go, href, remember } from "./router.js";
import { may, status } from "./status.js";
import { button, card, empty, heading, working } from "./widgets.js";

// Kept outside the view, so that examples can be gathered over several searches.
let gathered = [];

export function searchView(query, signal) {
  const problem = problemLine();
  const byId = Boolean(query.like || status.features);
  const box = h("input", { type: "search", required: true, autofocus: true, dir: "auto" });
  const [placeholder, reach] = [h("div"), h("small")];
  const picker = labelPicker({ value: query.label });
  const label = () => picker.input.value.trim();
  const similar = ({ id, digest }) => go("search", { like: id, shown: digest, label: label() });
  const list = itemList("Results", signal, {
    fetch: async (limit) => withTicked(await get("search", { ...asked, limit }, signal)),
    label,
    tick: () => false,
    actions: (item) => button("Similar", () => similar(item), { class: "quiet" }),
  });
  const results = card("Results", [may("reviewer") && teachingForm(list, picker), list.element], reach);
  let asked;

  function withTicked({ items, more }) {
    const found = new Set(items.map(versionOf));
    return { items: [...list.ticked().filter((item) => !found.has(versionOf(item))), ...items], more };
  }

  function show(found) {
    list.show(withTicked(found));
    results.hidden = !list.items().length;
    fill(placeholder);
  }

  const load = loader(signal, problem, async (own) => {
    asked = { [byId ? "like" : "q"]: box.value, shown: box.value === query.like ? query.shown : undefined };
    remember("search", { ...asked, label: label() });
    fill(placeholder, working("Searching…"));
    const found = await get("search", { ...asked, limit: list.limit }, own);
    const among = `among ${count(found.searched, "item")}`;
    say(reach, `The nearest ${among}`);
    show(found.close ? found : { items: [] });
    if (!found.items.length) return fill(placeholder, empty("No items", "Send some, and search again."));
    const anyway = button("Show the nearest anyway", () => show(found), { class: "quiet" });
    if (!found.close) fill(placeholder, empty("Nothing close", `There is none like it ${among}. `, anyway));
  });
  box.value = query.like ?? query.q ?? "";
  list.show({ items: gathered });
  list.tickOnly(gathered);
  show({ items: [] });
  signal.addEventListener("abort", () => (gathered = list.ticked()));
  if (box.value) load();

  const asking = byId
    ? field("Items like the one with this id", box)
    : field("What the items are about", box, "In any words, or a code as it is spelt.");
  const byText = byId && !status.features && h("a", { href: href("search") }, "Search by text");
  return h(
    "div.narrow",
    heading("Search", h("div.tools", byText)),
    problem.element,
    h("div.stack", h("div.card", form(asking, [{ name: "Search", run: load }])), placeholder, results),
  );
}

function teachingForm(list, { input, suggestions }) {
  const teaching = (answer) => async () => {
    const [items, label] = [list.ticked(), input.value.trim()];
    if (!items.length) throw new Error("no item is ticked: tick those that you mean");
    if (new Set(items.map(({ id }) => id)).size < items.length) {
      throw new Error("two ticked items have the same id, which takes one answer: untick one");
    }
    if (answer === "no" && !(await meant(label))) return;
    await teach(items, label, answer);
    list.tickOnly([]);
  };
  const hint = may("admin") && "A name that is new creates the label.";
  return form(field("Label", input, hint, suggestions), [
    { name: "Teach as examples", run: teaching("yes") },
    { name: "Teach as counterexamples", run: teaching("no") },
  ]);
}
