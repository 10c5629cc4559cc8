// Scoring every label against a labelled file.

import { interval } from "./accuracy.js";
import { ask } from "./api.js";
import { fill, h, userText } from "./dom.js";
import { field, form } from "./form.js";
import { count, number, percent, score } from "./format.js";
import { badge, card, heading, itemText } from "./widgets.js";

export const MOST_BYTES = 2_900_000; // a request takes 4 MB, and base64 adds a third
const PATIENCE = 900_000;

export function scoreView() {
  const chooser = h("input", { type: "file", required: true });
  const results = h("div.stack");

  async function run() {
    const [file] = chooser.files;
    if (file.size > MOST_BYTES) throw new Error("the file is over 2.9 MB: use `labels score`");
    fill(results);
    fill(results, report(await ask("score", { name: file.name, data: await base64(file) }, PATIENCE)));
  }

  const hint = "CSV, xlsx or JSON Lines, with the columns text and labels. It teaches nothing.";
  const asking = form(field("Labelled file", chooser, hint), [{ name: "Score", run }]);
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

function report({ items, examples_among_them: seen, overall, labels }) {
  const head = ["Precision", "Recall", "F1", "Tagged", "True"].map((name) => h("th.number", name));
  const name = ({ label, served }) => [userText(label), !served && [" ", badge("not live")]];
  const rows = [...labels.map((each) => row(name(each), each)), row("All live labels", overall)];
  const table = h("div.wide", h("table.figures", h("thead", h("tr", h("th", "Label"), head)), h("tbody", rows)));
  const flattered = seen > 0 && h("p.muted", `${number(seen)} are examples, which flatters the figures.`);
  const wrong = labels.filter((each) => each.served && each.false_tags.length + each.missed.length);
  return [
    card(count(items, "item"), [flattered, table], h("small", "With 90% intervals")),
    wrong.length > 0 && card("Mistakes", wrong.map(mistakes)),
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

function mistakes({ label, false_tags: falseTags, missed }) {
  const line = (kind) => (each) =>
    h("li", h("span.number", score(each.score)), itemText({ text: each.item }), badge(kind));
  const list = h("ol.rows.scored", falseTags.map(line("false tag")), missed.map(line("missed")));
  return h("details", h("summary", userText(label)), list);
}
