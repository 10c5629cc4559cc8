// Why a label does or does not fire on an item.

import { teach } from "./annotate.js";
import { ask, get } from "./api.js";
import { checkNamed } from "./catalogue.js";
import { barChart, gauge } from "./charts.js";
import { openDialog } from "./dialog.js";
import { fill, h, userText } from "./dom.js";
import { problemLine } from "./feedback.js";
import * as format from "./format.js";
import { loader } from "./poll.js";
import { may } from "./status.js";
import { badge, itemText, labelLink, stateWords, working } from "./widgets.js";

const PARTS = {
  feature: "The extractor's features",
  label: "The other labels' examples, or a trained model's logits for its past labels",
  attention: "The past labels' probabilities",
  input: "The encoder's vector itself",
  neighbours: "The similar items of the background",
  passage: "The part of the text that fits the label best",
  mention: "Words of the label's name or examples in the text",
  activity: "How strongly any past label responds",
  prior: "The logit of an average item",
  relatives: "What the scores of its parents and children add",
  choice: "The label's share among all labels",
  scope: "The belief that the item is near enough to the likeliest label",
};

/** Opens the explanation. With `onAnswer`, the user can also answer "yes" or "no" there. */
export function explain(item, label, onAnswer) {
  const problem = problemLine();
  const quote = h("blockquote", itemText(item));
  const result = h("div.stack", working("Running the model…"));
  const answering = (answer) => async () => {
    await checkNamed(label);
    await teach([item], label, answer);
    onAnswer(answer);
  };
  // Typed content is no item of the stream, so only an admin can teach it.
  const allowed = may(item.content ? "admin" : "reviewer");
  const { signal } = openDialog({
    title: ["Explain ", labelLink(label)],
    wide: true,
    body: [quote, problem.element, result],
    actions: onAnswer && [
      allowed && { name: "Applies", style: "", run: answering("yes") },
      allowed && { name: "Does not apply", run: answering("no") },
    ],
  });
  const subject = item.content ? { item: item.content } : { item_id: item.id, shown: item.digest };
  loader(signal, problem, async () => {
    const answer = await ask("explain", { label, ...subject });
    if (answer.words?.length) {
      const { id, more } = answer.item;
      const cut = more && !item.content && (await get("item", { id, more }));
      fill(quote, marked(item.content?.text ?? (cut || answer.item).text, answer.words));
    }
    fill(result, explanation(answer, item.tags?.find((tag) => tag.label === label)));
  })();
}

/** Highlights the decisive words. Their places count code points, unlike a string's indices. */
function marked(text, words) {
  const letters = [...text];
  const piece = (start, end) => userText(letters.slice(start, end).join("")).textContent;
  const shown = words.filter((word) => word.start < letters.length);
  let done = 0;
  const pieces = shown
    .sort((a, b) => a.start - b.start)
    .map(({ start, end }) => [piece(done, start), h("mark", piece(start, (done = end)))]);
  return h("p.text", h("bdi", pieces, piece(done)));
}

/** `given` is the tag that the item got when it came, if it got one. */
function explanation(answer, given) {
  const { score, threshold, reason, said, levels, factors, nearest, words } = answer;
  const bar = threshold === undefined ? "" : `, threshold ${format.score(threshold)}`;
  const bars = (parts) =>
    Object.entries(parts)
      .filter(([, value]) => factors || value)
      .map(([name, value]) => ({ name, value, hint: PARTS[name] }));
  return [
    h(
      "div.verdict",
      h("p", h("strong", verdict(answer)), ` Score ${format.score(score)}${bar}.`),
      said && saidBadge(said, `a person said ${said}`),
    ),
    reason && h("p", userText(reason)),
    given && !said && changeSince(given, answer),
    gauge(score, threshold),
    words?.length > 0 &&
      section("Words that raise the score", "The strongest first.", h("p.words", words.map(word))),
    nearest?.length > 0 &&
      section("Nearest examples", "By similarity.", h("ol.rows.scored", nearest.map(exampleRow))),
    h(
      "details",
      h("summary", "Details"),
      levels && section("Levels", "They add up to the score's logit.", barChart(bars(levels))),
      factors && section("Factors", "Their product is the score.", barChart(bars(factors), 1)),
    ),
  ];
}

function changeSince(given, { tagged, score }) {
  const then = format.score(given.score);
  const note = `It was tagged with ${then} when it came. The labels or the model have changed since.`;
  return (!tagged || then !== format.score(score)) && h("p", note);
}

function verdict({ tagged, state, awaiting_approval }) {
  if (state === "live") return tagged ? "It gets the tag." : "It does not get the tag.";
  return `The label ${stateWords({ state, awaiting_approval })}. If live, it would ${tagged ? "" : "not "}tag this item.`;
}

const word = ({ text }) => h("mark", userText(text.length > 80 ? `${text.slice(0, 79)}…` : text));

const section = (title, note, body) => h("section", h("h3", title, " ", h("small", note)), body);

const saidBadge = (said, text = said) => badge(text, said === "yes" ? "live" : "bad");

function exampleRow(example) {
  const similarity = h("span.number", example.similarity.toFixed(2));
  return h("li", similarity, itemText(example), saidBadge(example.said));
}
