// Scoring every label against a labelled file.

import { interval } from "./accuracy.js";
import { ask } from "./api.js";
import { fill, h, userText } from "./dom.js";
import { field, form } from "./form.js";
import { count, number, percent, score } from "./format.js";
import { itemList } from "./item-list.js";
import { badge, card, heading } from "./widgets.js";

export const MOST_BYTES = 2_900_000; // a request takes 4 MB, and base64 adds a third
const PATIENCE = 900_000;
const COLUMNS = { text: "Text column", label: "Label column" };

/** Throws the error again, with this page's fields in place of the command's flags. */
function withFields({ message }) {
  const named = message.replace(/--(text|label)-column/g, (_, kind) => `"${COLUMNS[kind]}"`);
  throw new Error(named.replace(/; [^;]*--[^;]*/g, ""));
}

export function scoreView(query, signal) {
  const chooser = h("input", { type: "file", required: true });
  const [text, labels] = ["text", "labels"].map((placeholder) => h("input", { placeholder }));
  const results = h("div.stack");

  async function run() {
    const [file] = chooser.files;
    if (file.size > MOST_BYTES) throw new Error("the file is over 2.9 MB: use `labels score`");
    fill(results);
    const columns = { text_column: text.value.trim() || null, label_column: labels.value.trim() || null };
    const fields = { name: file.name, data: await base64(file), ...columns };
    fill(results, report(await ask("score", fields, PATIENCE).catch(withFields), signal));
  }

  const hint = "CSV, xlsx or JSON Lines. It teaches nothing.";
  const body = [field("Labelled file", chooser, hint), field(COLUMNS.text, text), field(COLUMNS.label, labels)];
  const asking = form(body, [{ name: "Score", run }]);
  return h("div.narrow", heading("Score"), h("div.stack", h("div.card", asking), results));
}

export function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split("base64,")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

function report({ items, examples_among_them: seen, overall, labels }, signal) {
  const head = ["Precision", "Recall", "F1", "Tagged", "True"].map((name) => h("th.number", name));
  const name = ({ label, served }) => [userText(label), !served && [" ", badge("not live")]];
  const rows = [...labels.map((each) => row(name(each), each)), row("All live labels", overall)];
  const table = h("div.wide", h("table.figures", h("thead", h("tr", h("th", "Label"), head)), h("tbody", rows)));
  const flattered = seen > 0 && h("p.muted", `${number(seen)} are examples, which flatters the figures.`);
  const wrong = labels.filter((each) => each.served && each.false_tags.length + each.missed.length);
  return [
    card(count(items, "item"), [flattered, table], h("small", "With 90% intervals")),
    wrong.length > 0 && card("Mistakes", wrong.map((each) => mistakes(each, signal))),
  ];
}

function row(name, figures) {
  const share = (key) => {
    const ends = figures[`${key}_interval`];
    return ends ? [percent(figures[key]), h("small", interval(...ends))] : "–";
  };
  const { f1, tagged, positives } = figures;
  const cells = [share("precision"), share("recall"), score(f1), number(tagged), number(positives)];
  return h("tr", h("td", name), cells.map((cell) => h("td.number", cell)));
}

function mistakes({ label, false_tags: falseTags, missed, precision, tagged, positives }, signal) {
  const total = tagged + positives - 2 * Math.round(precision * tagged);
  const asItem = (note) => (each) => ({ id: `row ${each.row}`, text: each.item, score: each.score, note });
  const all = [...falseTags.map(asItem("false tag")), ...missed.map(asItem("missed"))];
  const fetch = (limit) => ({ items: all.slice(0, limit), total });
  const beside = (item) => h("span.number.muted", score(item.score));
  const list = itemList("Mistakes", signal, { fetch, most: Infinity, beside });
  list.show(fetch(list.limit));
  return h("details", h("summary", userText(label), " ", h("small", count(total, "mistake"))), list.element);
}
