// Finding recent items by meaning, and teaching several at once.

import { teach } from "./annotate.js";
import { get } from "./api.js";
import { labelPicker, meant } from "./catalogue.js";
import { fill, h, say } from "./dom.js";
import { problemLine } from "./feedback.js";
import { field, form } from "./form.js";
import { count } from "./format.js";
import { itemList, versionOf, watchLists } from "./item-list.js";
import { loader } from "./poll.js";
import { go, href, remember } from "./router.js";
import { may, status } from "./status.js";
import { button, card, empty, heading, working } from "./widgets.js";

const LIMIT = 30;

// Kept outside the view, so that examples can be gathered over several searches.
let gathered = [];

export function searchView(query, signal) {
  const problem = problemLine();
  const byId = Boolean(query.like || status.features);
  const box = h("input", { type: "search", required: true, autofocus: true, dir: "auto" });
  const [placeholder, reach] = [h("div"), h("small")];
  const list = itemList({ tick: () => false, beside: similarButton });
  const results = card("Results", [list.element, may("reviewer") && teachingForm(list)], reach);
  const checkVerdicts = watchLists(signal, () => [list]);

  function show(items) {
    const found = new Set(items.map(versionOf));
    list.show([...list.ticked().filter((item) => !found.has(versionOf(item))), ...items]);
    results.hidden = !list.items().length;
    fill(placeholder);
    checkVerdicts();
  }

  const load = loader(signal, problem, async (own) => {
    const shown = box.value === query.like ? query.shown : undefined;
    const asked = { [byId ? "like" : "q"]: box.value, shown };
    remember("search", asked);
    fill(placeholder, working("Reading recent items…"));
    const { items, searched, close } = await get("search", { ...asked, limit: LIMIT }, own);
    const among = `among the newest ${count(searched, "item")}`;
    say(reach, `The nearest ${among}`);
    show(close ? items : []);
    if (!items.length) return fill(placeholder, empty("No recent items", "Send some, and search again."));
    const anyway = button("Show the nearest anyway", () => show(items), { class: "quiet" });
    if (!close) fill(placeholder, empty("Nothing close", `There is none like it ${among}. `, anyway));
  });
  box.value = query.like ?? query.q ?? "";
  list.show(gathered);
  list.tickOnly(gathered);
  show([]);
  signal.addEventListener("abort", () => (gathered = list.ticked()));
  if (box.value) load();

  const asking = byId
    ? field("Items like the one with this id", box)
    : field("What the items are about", box, "They need not have the same words.");
  const byText = byId && !status.features && h("a", { href: href("search") }, "Search by text");
  return h(
    "div.narrow",
    heading("Search", h("div.tools", byText)),
    problem.element,
    h("div.stack", h("div.card", form(asking, [{ name: "Search", run: load }])), placeholder, results),
  );
}

function similarButton({ id, digest }) {
  return button("Similar", () => go("search", { like: id, shown: digest }), { class: "quiet" });
}

function teachingForm(list) {
  const { input, suggestions } = labelPicker();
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
