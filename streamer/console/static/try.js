// A box to try a text. Nothing is stored unless the user teaches it.

import { ask } from "./api.js";
import { gauge } from "./charts.js";
import { contentBox, contentNoun, typedItem } from "./content.js";
import { fill, h } from "./dom.js";
import { explain } from "./explain.js";
import { field, form } from "./form.js";
import * as format from "./format.js";
import { openItem } from "./item.js";
import { may } from "./status.js";
import { button, card, heading, labelLink } from "./widgets.js";

// Kept outside the view, so that following a link and coming back does not lose the text.
let draft = "";

export function tryView(query, signal) {
  const box = contentBox({ rows: 5, autofocus: true, oninput: edited });
  const results = h("div.stack", { "aria-live": "polite" });
  let tried;
  box.value = draft;

  function edited() {
    draft = box.value;
    results.classList.toggle("stale", box.value !== tried);
  }

  // What was just taught changes the figures.
  const again = () => tried !== undefined && run(tried).catch(() => fill(results));
  document.addEventListener("changed", again, { signal });

  async function run(typed = box.value) {
    const item = typedItem(typed);
    const { tags, near } = await ask("try", item.content);
    const rows = (found) =>
      h(
        "ol.rows.brief",
        found.map((tag) => tagRow(item, tag)),
      );
    fill(
      results,
      card("Tags", tags.length ? rows(tags) : h("p.muted", "No live label tags this.")),
      near.length > 0 && card("Nearest that do not tag it", rows(near)),
    );
    tried = typed;
    edited();
  }

  const hint =
    "It is scored as an item of the stream would be, and not stored. Ctrl+Enter tries it.";
  const actions = [
    { name: "Try", run },
    may("admin") && { name: "Teach…", run: () => openItem(typedItem(box.value)) },
  ];
  return h(
    "div.narrow",
    heading("Try"),
    h("div.stack", h("div.card", form(field(contentNoun(), box, hint), actions)), results),
  );
}

function tagRow(item, { label, score }) {
  const why = button("Explain", () => explain(item, label, () => {}), { class: "quiet" });
  return h("li", labelLink(label), gauge(score), h("span.number", format.score(score)), why);
}
