// Proposals: groups of recent items that no label covers.

import { announce } from "./annotate.js";
import { get, post } from "./api.js";
import { fill, h, userText } from "./dom.js";
import { notify, problemLine } from "./feedback.js";
import { field, form } from "./form.js";
import { count, percent } from "./format.js";
import { loader } from "./poll.js";
import { may } from "./status.js";
import { tickList } from "./ticks.js";
import { watchVerdicts } from "./verdicts.js";
import { badge, button, empty, heading, labelLink, working } from "./widgets.js";

const GROWING = 2;

export function discoverView(query, signal) {
  const problem = problemLine();
  const cards = h("div.stack");
  let lists = [];

  const load = loader(signal, problem, async (own) => {
    fill(cards, working("Reading recent items…"));
    const proposals = await get("discover", {}, own);
    lists = proposals.map(() => tickList({ checked: true }));
    const shown = proposals.map((proposal, place) => proposalCard(proposal, lists[place], !place));
    const advice = "A proposal needs five or more similar recent items that no label tags.";
    fill(cards, shown.length ? shown : h("div.card", empty("Nothing to propose", advice)));
  });
  const everyItem = () => lists.flatMap((list) => list.items());
  watchVerdicts(signal, everyItem, ({ isForgotten }) => {
    for (const list of lists) list.show(list.items().filter((item) => !isForgotten(item)));
  });
  load();

  async function restore() {
    notify(`Restored ${count((await post("discover/restore", {})).restored, "proposal")}.`);
    await load();
  }

  const tools = [
    may("admin") && button("Restore dismissed", restore, { class: "quiet" }),
    button("Look again", load),
  ];
  return h("div.narrow", heading("Discover", h("div.tools", tools)), problem.element, cards);
}

function proposalCard(proposal, list, open) {
  const { name, keywords, size, share, growth, part_of: partOf, examples } = proposal;
  const label = h("input", { required: true, dir: "auto", value: partOf ?? name });
  const ids = (items) => items.map(({ id }) => id);
  list.show(examples);

  async function accept() {
    const said = { item_ids: ids(list.ticked()), not_item_ids: ids(list.unticked()) };
    if (!said.item_ids.length) throw new Error("no item is ticked, and a label needs examples");
    announce(await post("discover/accept", { label: label.value, ...said }));
    element.remove();
  }

  async function dismiss() {
    await post("discover/dismiss", { name, item_ids: ids(list.items()) });
    notify("Dismissed ", userText(name), ".");
    element.remove();
  }

  const element = h(
    "details.card.proposal",
    { open, "aria-label": name },
    h(
      "summary",
      h("strong", userText(name)),
      h("span.muted", `${count(size, "item")}, ${percent(share)}`),
      badge(`growth ${growth.toFixed(1)}×`, growth >= GROWING && "awaiting"),
      partOf && badge("part of a label"),
      h("small", userText(keywords.join(", "))),
    ),
    partOf && h("p.muted", "These look like items that ", labelLink(partOf), " misses."),
    form(
      [list.element, may("admin") && field("Label", label, "Untick the items that do not belong.")],
      [
        may("admin") && { name: "Accept", run: accept },
        may("admin") && { name: "Dismiss", validate: false, run: dismiss },
      ],
    ),
  );
  return element;
}
