// Finding recent items by meaning, and teaching several at once.

import { teach } from "./annotate.js";
import { get } from "./api.js";
import { labelPicker, meant } from "./catalogue.js";
import { fill, h, userText } from "./dom.js";
import { problemLine } from "./feedback.js";
import { field, form } from "./form.js";
import { loader } from "./poll.js";
import { go, href, remember } from "./router.js";
import { may, status } from "./status.js";
import { tickList } from "./ticks.js";
import { watchVerdicts } from "./verdicts.js";
import { badge, card, empty, heading, working } from "./widgets.js";

const LIMIT = 30;

export function searchView(query, signal) {
  const problem = problemLine();
  const byId = Boolean(query.like || status.features);
  const box = h("input", { type: "search", required: true, autofocus: true, dir: "auto" });
  const placeholder = h("div");
  const list = tickList({ beside: besideItem });
  const results = card("Results", [list.element, may("reviewer") && teachingForm(list)]);
  box.value = query.like ?? query.q ?? "";
  results.hidden = true;

  const load = loader(signal, problem, async (own) => {
    const asked = { [byId ? "like" : "q"]: box.value };
    remember("search", asked);
    fill(placeholder, working("Reading recent items…"));
    const { items } = await get("search", { ...asked, limit: LIMIT }, own);
    // What is ticked stays, so that examples can be gathered over several searches.
    const kept = list.ticked().filter(({ id }) => !items.some((item) => item.id === id));
    list.show([...kept, ...items]);
    results.hidden = !list.items().length;
    fill(placeholder, results.hidden && empty("No recent items", "Send some, and search again."));
    checkVerdicts();
  });
  const checkVerdicts = watchVerdicts(signal, list.items, ({ isForgotten, said }) => {
    const kept = list.items().filter((item) => !isForgotten(item));
    list.show(kept.map((item) => ({ ...item, said: [...said(item)] })));
  });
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

function besideItem({ id, said = [] }) {
  const verdict = ([label, yes]) => badge([!yes && "not ", userText(label)], yes ? "live" : "bad");
  const similar = h("button.quiet", { onclick: () => go("search", { like: id }) }, "Similar");
  return h("div.tags", said.map(verdict), similar);
}

function teachingForm(list) {
  const { input, suggestions } = labelPicker();
  const teaching = (answer) => async () => {
    const [items, label] = [list.ticked(), input.value.trim()];
    if (!items.length) throw new Error("no item is ticked: tick those that you mean");
    if (answer === "no" && !(await meant(label))) return;
    await teach(items, label, answer);
    list.clear();
  };
  const hint = may("admin") && "A name that is new creates the label.";
  return form(field("Label", input, hint, suggestions), [
    { name: "Teach as examples", run: teaching("yes") },
    { name: "Teach as counterexamples", run: teaching("no") },
  ]);
}
