// Topics that no label covers, new ones first, and labels whose rates have changed.

import { announce, shownIn } from "./annotate.js";
import { get, post, save } from "./api.js";
import { findLabel, isSameName } from "./catalogue.js";
import { toCsv } from "./csv.js";
import { confirm } from "./dialog.js";
import { fill, h, userText } from "./dom.js";
import { notify, problemLine } from "./feedback.js";
import { field, form } from "./form.js";
import { count, number, percent } from "./format.js";
import { itemList } from "./item-list.js";
import { loader } from "./poll.js";
import { may } from "./status.js";
import { badge, button, empty, heading, labelLink, labelName, working } from "./widgets.js";

const GROWING = 2;
const [PAGE, MOST] = [20, 200];

const ids = (items) => items.map(({ id }) => id);

export function topicsView(query, signal) {
  const problem = problemLine();
  const [changes, cards] = [h("div.stack"), h("div.stack")];
  let most = PAGE;

  const load = loader(signal, problem, async (own) => {
    fill(cards, working("Reading recent items…"));
    const proposals = await get("discover", { count: most }, own);
    const isCut = proposals.length === most;
    const extent = [
      `${isCut ? "The first " : ""}${count(proposals.length, "proposal")} `,
      isCut && most < MOST && button("Show more", showMore, { class: "quiet" }),
      button("Download", () => save(toCsv(proposals.map(asRow)), "proposals.csv"), { class: "quiet" }),
    ];
    const advice = "A proposal needs five or more similar recent items that no label tags.";
    fill(
      cards,
      proposals.map((proposal, place) => proposalCard(proposal, !place, own)),
      proposals.length ? h("p.muted", extent) : h("div.card", empty("Nothing to propose", advice)),
    );
    const drift = await get("drift", {}, own);
    const rates = drift.alerts.filter(({ label }) => label).map((alert) => rateCard(alert, own));
    fill(changes, !drift.alerts.length && h("p.muted", steady(drift)), rates);
  });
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
  return h("div.narrow", heading("Topics", h("div.tools", tools)), problem.element, h("div.stack", cards, changes));
}

const asRow = ({ name, size, share, keywords, part_of, examples }) => ({
  name,
  size,
  share,
  part_of,
  keywords: keywords.join(", "),
  example: examples[0].text,
});

/**
 * Makes the `body` and `actions` of a form that accepts or dismisses a proposal. It asks before it
 * adds to an existing label or overrules a verdict, and calls `onDone` once either is done.
 */
export function proposalForm({ name, size, part_of: partOf, examples }, signal, onDone) {
  const input = h("input", { required: true, dir: "auto", value: partOf ?? name });
  const verdictOn = (item, label) => item.said.find((said) => isSameName(said.label, label))?.yes;
  const list = itemList("Typical items", signal, { tick: (item) => verdictOn(item, input.value) !== false });
  list.element.classList.add("scrolling");
  input.addEventListener("input", list.redraw);
  list.show({ items: examples, total: size });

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
    onDone();
  }

  async function dismiss() {
    await post("discover/dismiss", { name, item_ids: ids(list.items()) });
    notify("Dismissed ", userText(name), ".");
    onDone();
  }

  const naming = field("Label", input, "Untick the items that do not belong.");
  const actions = [
    { name: "Accept", run: accept },
    { name: "Dismiss", validate: false, run: dismiss },
  ];
  return may("admin") ? { body: [naming, list.element], actions } : { body: list.element, actions: [] };
}

function proposalCard(proposal, open, signal) {
  const { name, keywords, size, share, growth, rise, part_of: partOf } = proposal;
  const { body, actions } = proposalForm(proposal, signal, () => element.remove());
  const element = h(
    "details.card.proposal",
    { open, "aria-label": name },
    h(
      "summary",
      h("strong", userText(name)),
      h("span.muted", `${count(size, "item")}, ${percent(share)}`),
      rise ? badge("new", "awaiting") : growth >= GROWING && badge(`growth ${growth.toFixed(1)}×`),
      partOf && badge("part of a label"),
      h("small", userText(keywords.join(", "))),
    ),
    rise && change(rise),
    partOf && h("p.muted", "These look like items that ", labelLink(partOf), " misses."),
    form(body, actions),
  );
  return element;
}

function change({ share, before, window }) {
  const rest = ` of the last ${count(window, "item")}, against ${percent(before)} before`;
  return h("p.muted", h("strong.figure", percent(share)), rest);
}

function rateCard(alert, signal) {
  const { label, share, before, items } = alert;
  const list = itemList("Changed items", signal, { label: () => label });
  list.show({ items });
  const title = h("h2", labelLink(label), share > before ? " tags more" : " tags less");
  return h("section.card", h("header", title), change(alert), list.element);
}

function steady({ compared, newest, earlier }) {
  if (!compared) return "It takes about 200 items to tell whether the stream has changed.";
  return `No drift: the newest ${number(newest)} items are like ${number(earlier)} earlier ones.`;
}
