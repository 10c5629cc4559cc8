// Answering from the keyboard: the items that a label is least sure of, or an audit's sample.

import { accuracy } from "./accuracy.js";
import { findLabel, labelPicker, watchLabels } from "./catalogue.js";
import { gauge } from "./charts.js";
import { fill, h, say, userText } from "./dom.js";
import { explain } from "./explain.js";
import { problemLine } from "./feedback.js";
import { field, form } from "./form.js";
import * as format from "./format.js";
import { itemList } from "./item-list.js";
import { keyedList } from "./list.js";
import { ReviewQueue } from "./review-queue.js";
import { go, href } from "./router.js";
import { may } from "./status.js";
import { askTeacher, suspectsCard } from "./teacher.js";
import {
  badge,
  button,
  card,
  empty,
  heading,
  itemText,
  labelLink,
  progress,
  timeOf,
  working,
} from "./widgets.js";

const SUGGESTED = 12;
const RECENT = 6;
const TONES = { yes: "live", no: "bad" };

export const reviewView = ({ label }, signal) => (label ? reviewing("review", label, signal) : choosing(signal));

export const auditView = ({ label }, signal) => (label ? reviewing("audit", label, signal) : choosing(signal));

function choosing(signal) {
  const problem = problemLine({ polled: true });
  const { input, suggestions } = labelPicker();
  const list = h("ul.rows.brief");
  const showRows = keyedList(list, { key: ({ label }) => label, render: suggestionRow });
  const none = h("p.muted", { hidden: true }, "No label has an example yet. Teach one first.");
  watchLabels(signal, problem, (receipts) => {
    const taught = receipts.filter(({ state, positives }) => state !== "retired" && positives > 0);
    taught.sort((a, b) => a.positives + a.negatives - (b.positives + b.negatives));
    showRows(taught.slice(0, SUGGESTED));
    none.hidden = taught.length > 0;
  });
  const hint = "A review asks about the items that it is least sure of. An audit measures it on a random sample.";
  const starting = (mode) => () => go(mode, { label: input.value.trim() });
  const actions = [
    { name: "Review", run: starting("review") },
    { name: "Audit", run: starting("audit") },
    may("admin") && { name: "Ask the teacher…", validate: false, run: () => askTeacher(input.value.trim() || undefined) },
  ];
  return h(
    "div.narrow",
    heading("Review"),
    problem.element,
    h(
      "div.stack",
      h("div.card", form(field("Label", input, hint, suggestions), actions)),
      suspectsCard(undefined, signal),
      card("Labels with the fewest answers", [list, none]),
    ),
  );
}

function suggestionRow(receipt) {
  const { label } = receipt;
  const link = (mode, name) => h("a", { href: href(mode, { label }) }, name);
  return h("li", labelLink(label), progress(receipt), link("review", "Review"), link("audit", "Audit"));
}

function reviewing(mode, label, signal) {
  if (!may("reviewer")) return empty("Viewers cannot answer", "Ask an admin for the role reviewer.");
  const problem = problemLine();
  const queue = new ReviewQueue(label, mode === "audit", signal, problem, show);
  const question = h("div.question", { "aria-live": "polite" });
  const tally = h("span.muted");
  const beside = ({ answer }) => badge(answer, TONES[answer]);
  const recent = itemList("Your answers", signal, { fetch: answers, page: RECENT, beside });
  const answered = card("Your answers", recent.element, tally);
  const keys = {
    y: ["Yes", () => queue.answer("yes")],
    n: ["No", () => queue.answer("no")],
    s: ["Skip", () => queue.answer("skip")],
    u: ["Undo", () => queue.undo()],
    e: ["Explain", () => queue.items[0] && explain(queue.items[0], label)],
  };
  if (mode === "audit") delete keys.e; // seeing the explanation would sway the answer
  const buttons = Object.entries(keys).map(([key, [name, onclick]]) =>
    h(
      "button",
      { onclick, "aria-keyshortcuts": key },
      name,
      h("kbd", { "aria-hidden": "true" }, key),
    ),
  );
  let onScreen;

  function show() {
    const [item] = queue.items;
    const subject = item ?? queue.loading;
    if (subject !== onScreen) fill(question, item ? ask(item, queue.threshold) : waiting(queue));
    onScreen = subject;
    for (const control of buttons) {
      const isUndo = control.ariaKeyShortcuts === "u";
      control.ariaDisabled = String(isUndo ? !queue.history.length : !item);
    }
    say(tally, totals(queue));
    recent.show(answers(recent.limit));
    answered.hidden = !queue.history.length;
  }

  function answers(limit) {
    const items = queue.history.slice(-limit).map(({ item, answer }) => ({ ...item, answer }));
    return { items: items.reverse(), total: queue.history.length };
  }

  function onKey(event) {
    const plain = !(event.repeat || event.ctrlKey || event.metaKey || event.altKey);
    const key = event.key?.toLowerCase();
    if (!plain || !Object.hasOwn(keys, key) || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    keys[key][1]();
  }

  document.addEventListener("keydown", onKey, { signal });
  queue.load();
  const measured = mode === "audit" && accuracyCard(label, signal);
  const other = h("div.tools", h("a", { href: href("review") }, "Another label"));
  return h(
    "div.narrow",
    heading(["Does ", labelLink(label), " apply?"], other),
    problem.element,
    h("div.stack", h("div.card", question, h("div.actions", buttons)), measured, answered, mode === "review" && suspectsCard(label, signal)),
  );
}

function accuracyCard(label, signal) {
  const [problem, body] = [problemLine({ polled: true }), h("div")];
  watchLabels(signal, problem, (receipts) => {
    const receipt = findLabel(receipts, label);
    if (receipt) fill(body, accuracy(receipt));
  });
  return card("Accuracy", [problem.element, body]);
}

function ask(item, threshold) {
  const origin = h("div.origin", timeOf(item.ts), h("span.id", userText(item.id)));
  if (item.score === undefined) return [origin, itemText(item)];
  const bar = threshold === undefined ? "" : `, threshold ${format.score(threshold)}`;
  const guess = `The model says ${item.tagged ? "yes" : "no"}: score ${format.score(item.score)}`;
  return [
    origin,
    itemText(item),
    h("div.guess", gauge(item.score, threshold), h("span.muted", guess, bar)),
  ];
}

function waiting(queue) {
  if (queue.loading) return working("Looking for items…");
  const again = button("Look again", () => queue.restart());
  const why = queue.failed
    ? empty("The queue could not be read")
    : empty("Nothing to review", "No more recent items wait for an answer.");
  return h("div.done", why, again);
}

function totals({ history, saving }) {
  const given = (wanted) => history.filter(({ answer }) => answer === wanted).length;
  const counts = `${given("yes")} yes · ${given("no")} no · ${given("skip")} skipped`;
  return `${counts} · ${saving ? `${saving} to save` : "all saved"}`;
}
