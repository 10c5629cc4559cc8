// One label: where it stands, what it was taught, and how often it tags.

import { accuracy } from "./accuracy.js";
import { get, post } from "./api.js";
import { moved } from "./catalogue.js";
import { rateChart } from "./charts.js";
import { fill, h, userText } from "./dom.js";
import { problemLine } from "./feedback.js";
import * as format from "./format.js";
import { historyCard } from "./history.js";
import { labelActions } from "./label-actions.js";
import { exampleList, teachingForm } from "./label-examples.js";
import { labelSettings } from "./label-settings.js";
import { keyedList } from "./list.js";
import { poll } from "./poll.js";
import { preview } from "./preview.js";
import { watchRates } from "./rates.js";
import { href, remember } from "./router.js";
import { may } from "./status.js";
import { card, empty, labelLink, progress, stateBadge, stateOf, working } from "./widgets.js";

const EVERY = 5000;
const PAGE = 25;

const MEANINGS = {
  live: "It tags new items.",
  collecting: "It tags nothing until it has its examples.",
  awaiting: "It has its examples. Preview it, and approve it to make it live.",
  muted: "It keeps learning, and tags nothing.",
  retired: "It tags nothing, and stays retired until it is restored.",
};

export function labelView({ name = "", preview: previewing }, signal) {
  const problem = problemLine({ polled: true });
  const page = h("div", working("Reading the label…"));
  const elsewhere = h("p.problem", { role: "status" });
  let show;

  // What the parts of the page share.
  const label = {
    receipt: null,
    revision: null,
    limit: () => PAGE, // of its examples
    refresh: () => refresh(),
    /** Changes the label, unless someone else has since the page had this `revision`. */
    change(route, fields, revision = label.revision) {
      const changing = previous.then(() => send(route, fields, revision));
      previous = changing.catch(() => {});
      return changing;
    },
  };

  // The user's changes go one at a time. One that waited behind another of theirs builds on it.
  let previous = Promise.resolve();
  let own = { before: [] }; // the revisions that their changes in a row have replaced, and the last
  let isChanging = false; // `send` then refreshes the page, once it knows the label's new name

  async function send(route, fields, seen) {
    const revision = own.before.includes(seen) && seen !== label.revision ? own.after : seen;
    try {
      isChanging = true;
      const receipt = await post(`label/${route}`, { label: name, revision, ...fields });
      name = receipt.label;
      await refresh();
      own = { before: [...(revision === own.after ? own.before : []), revision], after: label.revision };
      return receipt;
    } catch (error) {
      await refresh();
      throw error;
    } finally {
      isChanging = false;
    }
  }

  const refresh = poll(signal, EVERY, problem, async (own) => {
    const answer = await get("label", { label: name, limit: label.limit() }, own);
    // The page does not follow someone else's merge, or its buttons would change another label.
    const hasMoved = label.receipt && name !== answer.receipt.label;
    fill(elsewhere, hasMoved && [userText(`${moved(name, answer.receipt)}.`), " Open ", labelLink(answer.receipt.label)]);
    if (hasMoved) return;
    Object.assign(label, { receipt: answer.receipt, revision: answer.revision });
    remember("label", { name: (name = label.receipt.label) });
    show ??= build(page, label, signal);
    show(answer);
    if (previewing) preview(label);
    previewing = false;
  });
  document.addEventListener("changed", () => isChanging || refresh(), { signal });

  return h("div", h("a.back", { href: href("labels") }, "Labels"), problem.element, elsewhere, page);
}

/** Fills the page, and returns the function that brings it up to date. */
function build(page, label, signal) {
  const [summary, actions, measured] = [h("div"), h("div.tools"), h("div")];
  const showSummary = keyedList(summary, { key: () => "", render: describe });
  const showActions = labelActions(actions, label);
  const settings = labelSettings(label);
  const positives = exampleList("Examples", "positives", label, signal, "Teach it above, or from the stream.");
  const negatives = exampleList("Counterexamples", "negatives", label, signal, "Rejected tags end up here.");
  label.limit = () => Math.max(positives.list.limit, negatives.list.limit);

  fill(
    page,
    h("header.heading.top", summary, actions),
    h(
      "div.beside.even",
      h("div.stack", may("admin") && card("Teach", teachingForm(label)), positives.element, negatives.element),
      h(
        "div.stack",
        card("Accuracy", measured),
        rateCard(label, signal),
        card("Settings", settings.element),
        historyCard(label, signal),
      ),
    ),
  );

  return (answer) => {
    showSummary([answer.receipt]);
    showActions();
    fill(measured, accuracy(answer.receipt));
    settings.show();
    positives.show(answer);
    negatives.show(answer);
  };
}

function describe(receipt) {
  const { label, aliases, adapting, unusable, past } = receipt;
  const otherNames = aliases?.map((alias, position) => [position > 0 && ", ", userText(alias)]);
  return h(
    "div.summary",
    h("div.line", h("h1", userText(label)), stateBadge(receipt), progress(receipt)),
    h(
      "p.muted",
      MEANINGS[stateOf(receipt)],
      receipt.group && [" It competes in the group ", userText(receipt.group), "."],
      receipt.parent && [" It is under ", labelLink(receipt.parent), "."],
      receipt.fallback && " It is a fallback.",
      past && " The model was trained on it.",
      receipt.answers > 0 && ` A teacher has given ${format.count(receipt.answers, "answer")}.`,
      adapting && " Its newest examples are not applied yet.",
      receipt.over_limit && " There is no room for it: retire a label, or raise SIN_MAX_LABELS.",
      unusable > 0 && ` ${format.count(unusable, "example")} cannot teach this model.`,
      aliases?.length > 0 && [" Also known as ", otherNames, "."],
    ),
  );
}

function rateCard(label, signal) {
  const problem = problemLine({ polled: true });
  const chart = h("div", working("Reading the predictions…"));
  const span = watchRates(signal, problem, (rates) => {
    if (!rates.total) return fill(chart, empty("No items", "None was scored in this span."));
    const share = rates.share(label.receipt);
    const sample = ` of ${format.count(rates.total, "sampled item")}`;
    fill(
      chart,
      h("p.muted", h("strong.figure", format.percent(share)), sample),
      share > 0 && rateChart(rates.steps(label.receipt)),
    );
  });
  return card("Share of items", [problem.element, chart], span);
}
