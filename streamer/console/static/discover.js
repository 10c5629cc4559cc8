// Proposals: groups of recent items that no label covers.

import { announce, shownIn } from "./annotate.js";
import { get, post } from "./api.js";
import { findLabel, isSameName } from "./catalogue.js";
import { confirm } from "./dialog.js";
import { fill, h, userText } from "./dom.js";
import { notify, problemLine } from "./feedback.js";
import { field, form } from "./form.js";
import { count, percent } from "./format.js";
import { itemList, watchLists } from "./item-list.js";
import { loader } from "./poll.js";
import { may } from "./status.js";
import { badge, button, empty, heading, labelLink, labelName, working } from "./widgets.js";

const GROWING = 2;
const [PAGE, MOST] = [20, 200];

const ids = (items) => items.map(({ id }) => id);

export function discoverView(query, signal) {
  const problem = problemLine();
  const cards = h("div.stack");
  let [lists, most] = [[], PAGE];

  const load = loader(signal, problem, async (own) => {
    fill(cards, working("Reading recent items…"));
    const proposals = await get("discover", { count: most }, own);
    const shown = proposals.map((proposal, place) => proposalCard(proposal, !place));
    lists = shown.map(({ list }) => list);
    const advice = "A proposal needs five or more similar recent items that no label tags.";
    const more = most < MOST && button("Show more", showMore, { class: "quiet" });
    fill(
      cards,
      shown.map(({ element }) => element),
      !shown.length && h("div.card", empty("Nothing to propose", advice)),
      shown.length === most && h("p.muted", `These are the first ${most}. `, more),
    );
    checkVerdicts();
  });
  const checkVerdicts = watchLists(signal, () => lists);
  load();

  function showMore() {
    most = Math.min(2 * most, MOST);
    return load();
  }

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

/**
 * Makes the list of a topic's items and a box for its label's name. `accept` teaches them, and
 * resolves to whether it did. It asks before it adds to an existing label or overrules a verdict.
 */
export function topicForm(items, name, partOf) {
  const input = h("input", { required: true, dir: "auto", value: partOf ?? name });
  const verdictOn = (item, label) => item.said?.find(([other]) => isSameName(other, label))?.[1];
  const list = itemList({ tick: (item) => verdictOn(item, input.value) !== false });
  input.addEventListener("input", () => list.show(list.items()));
  list.show(items);

  async function accept() {
    const [ticked, unticked] = [list.ticked(), list.unticked()];
    if (!ticked.length) throw new Error("no item is ticked, and a label needs examples");
    const existing = findLabel(await get("labels"), input.value)?.label;
    const against = (yes) => (item) => existing && verdictOn(item, existing) === !yes;
    const overrule = ids([...ticked.filter(against(true)), ...unticked.filter(against(false))]);
    if (existing && (existing !== partOf || overrule.length)) {
      const changes = overrule.length > 0 && ` That overrules ${count(overrule.length, "earlier answer")}.`;
      const body = h("p", "The label ", labelName(existing), " exists, and would learn from these items.", changes);
      if (!(await confirm("Add to an existing label?", body, "Add to it"))) return false;
    }
    const said = { item_ids: ids(ticked), not_item_ids: ids(unticked), shown: shownIn(list.items()) };
    announce(await post("discover/accept", { label: input.value, ...said, overrule }));
    return true;
  }

  const naming = may("admin") && field("Label", input, "Untick the items that do not belong.");
  return { body: [list.element, naming], list, accept };
}

function proposalCard(proposal, open) {
  const { name, keywords, size, share, growth, part_of: partOf, examples } = proposal;
  const { body, list, accept } = topicForm(examples, name, partOf);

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
    form(body, [
      may("admin") && { name: "Accept", run: async () => (await accept()) && element.remove() },
      may("admin") && { name: "Dismiss", validate: false, run: dismiss },
    ]),
  );
  return { element, list };
}
