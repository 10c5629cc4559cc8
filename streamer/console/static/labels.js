// Every label, a page at a time.

import { briefAccuracy } from "./accuracy.js";
import { asTree, search, watchLabels } from "./catalogue.js";
import { sparkline } from "./charts.js";
import { fill, h, say, userText } from "./dom.js";
import { problemLine } from "./feedback.js";
import * as format from "./format.js";
import { newLabel } from "./label-actions.js";
import { keyedList } from "./list.js";
import { NO_RATES, watchRates } from "./rates.js";
import { remember } from "./router.js";
import { may } from "./status.js";
import {
  button,
  empty,
  heading,
  labelLink,
  progress,
  select,
  stateBadge,
  stateOf,
  working,
} from "./widgets.js";

const PAGE = 25;
const STATES = {
  "": "All states",
  live: "Live",
  collecting: "Collecting",
  awaiting: "Needs approval",
  muted: "Muted",
  retired: "Retired",
};
const ORDERS = { "": "Taught first", rate: "Tagging most", examples: "Most examples" };

export function labelsView(query, signal) {
  const labelsProblem = problemLine({ polled: true });
  const ratesProblem = problemLine({ polled: true });
  const words = h("input", {
    type: "search",
    value: query.q,
    placeholder: "Search names, groups and descriptions",
    "aria-label": "Search labels",
    oninput: () => turnTo(0),
  });
  const state = select(STATES, query.state, { "aria-label": "State", onchange: () => turnTo(0) });
  const order = select(ORDERS, query.order, { "aria-label": "Order", onchange: () => turnTo(0) });
  const previous = button("Previous", () => turnTo(page - 1), { hidden: true });
  const next = button("Next", () => turnTo(page + 1), { hidden: true });
  const range = h("span.muted", { role: "status" });
  const rows = h("tbody");
  const table = h("table.labels", { hidden: true }, tableHead(), rows);
  const placeholder = h("div", working("Reading the labels…"));
  const showRows = keyedList(rows, { key: ({ receipt }) => receipt.label, render: labelRow });
  let [receipts, rates] = [null, NO_RATES];
  let page = Math.max(parseInt(query.page, 10) || 1, 1) - 1;

  function matching() {
    const found = search(receipts, words.value)
      .filter((receipt) => !state.value || stateOf(receipt) === state.value)
      .map((receipt) => ({ receipt, share: rates.share(receipt) }));
    if (order.value === "rate") found.sort((a, b) => b.share - a.share);
    if (order.value === "examples") found.sort((a, b) => b.receipt.positives - a.receipt.positives);
    return found;
  }

  function show() {
    if (!receipts) return;
    const found = matching();
    const last = Math.max(Math.ceil(found.length / PAGE) - 1, 0);
    page = Math.min(Math.max(page, 0), last);
    const shown = found.slice(page * PAGE, (page + 1) * PAGE);
    showRows(shown.map((entry) => ({ ...entry, steps: rates.steps(entry.receipt) })));

    const [from, to] = [page * PAGE + 1, page * PAGE + shown.length].map(format.number);
    say(range, `${last ? `${from}–${to} of ` : ""}${format.count(found.length, "label")}`);
    previous.hidden = next.hidden = !last;
    previous.ariaDisabled = String(page === 0);
    next.ariaDisabled = String(page === last);
    table.hidden = !found.length;
    fill(placeholder, !found.length && (receipts.length ? noMatch() : noLabels()));
  }

  function turnTo(wanted) {
    page = wanted;
    show();
    scrollTo(0, 0);
    const filters = { q: words.value, state: state.value, order: order.value };
    remember("labels", { ...filters, page: page && page + 1 });
  }

  watchLabels(signal, labelsProblem, (fresh) => {
    receipts = asTree(fresh);
    show();
  });
  const span = watchRates(signal, ratesProblem, (fresh) => {
    rates = fresh;
    show();
  });

  return h(
    "div",
    heading("Labels", h("div.tools", may("admin") && button("New label…", newLabel, { class: "primary" }))),
    h("div.toolbar", words, state, order, span, h("div.tools", range)),
    labelsProblem.element,
    ratesProblem.element,
    h("div.card.flush", table, placeholder),
    h("div.pager", previous, next),
  );
}

function tableHead() {
  const cells = [
    h("th", "Label"),
    h("th", "State"),
    h("th", "Examples"),
    h("th.number.optional", "Counterexamples"),
    h("th.number.optional", "Precision"),
    h("th.number", "Share of items"),
  ];
  return h("thead", h("tr", cells));
}

function labelRow({ receipt, share, steps }) {
  const { label, description, group, parent, depth, negatives } = receipt;
  const rate = h("span.number", share ? format.percent(share) : "–");
  return h(
    "tr",
    h(
      "td",
      depth > 0 && h("span.muted", { "aria-hidden": "true" }, `${"\u2003".repeat(depth - 1)}└ `),
      labelLink(label),
      parent && h("span.description", "Under: ", userText(parent)),
      group && h("span.description", "Group: ", userText(group)),
      description && h("span.description", userText(description)),
    ),
    h("td", stateBadge(receipt)),
    h("td", progress(receipt)),
    h("td.number.optional", negatives ? format.number(negatives) : "–"),
    h("td.number.optional", briefAccuracy(receipt)),
    h("td", h("span.rate", share > 0 && sparkline(steps), rate)),
  );
}

const noMatch = () => empty("No label matches", "Try fewer words, or another state.");

const noLabels = () =>
  empty("No labels yet", "Create one and give it a few examples, or teach an item of the stream.");
