// Why a label does or does not fire on an item.

import { teach } from "./annotate.js";
import { post } from "./api.js";
import { barChart, gauge } from "./charts.js";
import { openDialog } from "./dialog.js";
import { fill, h } from "./dom.js";
import { problemLine } from "./feedback.js";
import * as format from "./format.js";
import { loader } from "./poll.js";
import { badge, itemText, labelLink, working } from "./widgets.js";

const PARTS = {
  feature: "The extractor's features",
  label: "The past labels' logits",
  attention: "The past labels' probabilities",
  input: "The encoder's vector itself",
  mention: "The label's name occurring in the text",
  activity: "How strongly any past label responds",
  prior: "The logit of an average item",
  choice: "The label's share among all labels",
  scope: "The belief that the item is near enough to the likeliest label",
};

/** With `onAnswer`, the user can also say "yes" or "no", which it is then told. */
export function explain(item, label, onAnswer) {
  const problem = problemLine();
  const result = h("div.stack", working("Running the model…"));
  const answering = (answer) => async () => {
    await teach([item], label, answer);
    onAnswer(answer);
  };
  const { signal } = openDialog({
    title: ["Explain ", labelLink(label)],
    wide: true,
    body: [h("blockquote", itemText(item)), problem.element, result],
    actions: onAnswer && [
      { name: "Applies", style: "", run: answering("yes") },
      { name: "Does not apply", run: answering("no") },
    ],
  });
  const subject = item.content ? { item: item.content } : { item_id: item.id };
  loader(signal, problem, async () => {
    fill(result, explanation(await post("explain", { label, ...subject })));
  })();
}

function explanation(answer) {
  const { score, threshold, said, levels, factors, nearest } = answer;
  const bar = threshold === undefined ? "" : `, threshold ${format.score(threshold)}`;
  const bars = (parts) =>
    Object.entries(parts).map(([name, value]) => ({ name, value, hint: PARTS[name] }));
  return [
    h(
      "div.verdict",
      h("p", h("strong", verdict(answer)), ` Score ${format.score(score)}${bar}.`),
      said && saidBadge(said, `a person said ${said}`),
    ),
    gauge(score, threshold),
    levels && section("Levels", "They add up to the score's logit.", barChart(bars(levels))),
    factors && section("Factors", "Their product is the score.", barChart(bars(factors), 1)),
    nearest?.length > 0 &&
      section("Nearest examples", "By similarity.", h("ol.rows.scored", nearest.map(exampleRow))),
  ];
}

function verdict({ tagged, state }) {
  if (state === "live") return tagged ? "It fires." : "It does not fire.";
  return `It is ${state}; if live, it would ${tagged ? "fire" : "not fire"}.`;
}

const section = (title, note, body) => h("section", h("h3", title, " ", h("small", note)), body);

const saidBadge = (said, text = said) => badge(text, said === "yes" ? "live" : "bad");

function exampleRow(example) {
  const similarity = h("span.number", example.similarity.toFixed(2));
  return h("li", similarity, itemText(example), saidBadge(example.said));
}
