// The one list of items: verdicts with their source, ticks, keys, paging and download.

import { get, save } from "./api.js";
import { toCsv } from "./csv.js";
import { h, say, userText } from "./dom.js";
import { explain } from "./explain.js";
import { notify } from "./feedback.js";
import { count, number } from "./format.js";
import { openItem } from "./item.js";
import { keyedList } from "./list.js";
import { submit } from "./outbox.js";
import { may } from "./status.js";
import { isForgotten, verdictBadges, verdictsOn, watchVerdicts } from "./verdicts.js";
import { button, itemText, timeOf } from "./widgets.js";

const MOST_SHOWN = 1000;
const ANSWERS = { y: "yes", n: "no", u: "undo" };
const STEPS = { j: 1, ArrowDown: 1, k: -1, ArrowUp: -1 };

/** Tells apart the contents that have come under one id. */
export const versionOf = ({ id, digest }) => JSON.stringify([id, digest]);

// An id has one verdict a label, so an answer for a replaced item would oust that of the new one.
export const takesAnswers = ({ digest, replaced }) => Boolean(digest) && !replaced;

/**
 * Makes a list called `name`, which lives until `signal` aborts. All options may be left out.
 *
 * - `fetch(limit)` resolves to `{ items, total, more }`. The list asks for `page` items at first,
 *   and for up to `most` when it downloads.
 * - `label(item)` names the label that the keys answer for.
 * - With `tick`, each item has a box, which is ticked if `tick(item)` until the user decides.
 * - `beside(item)` follows an item's verdicts, and `actions(item)` ends its row.
 */
export function itemList(name, signal, options = {}) {
  const { fetch, page = 25, most = MOST_SHOWN, label, tick, beside, actions, key = versionOf } = options;
  const rows = h("ol.rows.items", { "aria-label": name, onkeydown });
  const extent = h("span", { role: "status" });
  const more = button("Show more", showMore, { class: "quiet", hidden: true });
  const keys = h("span.keys", keyHints());
  const footer = h("footer", { hidden: true }, extent, more, keys, button("Download", download, { class: "quiet" }));
  const chosen = new Map();
  const isTicked = (item) => Boolean(chosen.get(key(item)) ?? tick?.(item));
  const showRows = keyedList(rows, { key: ({ item }) => key(item), render });
  let shown = { items: [] };
  let items = []; // those of `shown` that are not forgotten, with their verdicts

  function render({ item, checked }) {
    const onchange = (event) => setTick(item, event.target.checked);
    const box = tick && h("input", { type: "checkbox", "aria-label": item.text || item.id, checked, onchange });
    return h(
      "li",
      { tabindex: -1 },
      h("div.origin", timeOf(item.ts), h("span.id", { title: item.id }, userText(item.id))),
      h(box ? "label.subject" : "div.subject", box, h("div.grow", itemText(item), item.note && h("small", userText(item.note)))),
      h("div.marks", h("div.tags", verdictBadges(item.said), beside?.(item)), h("div.line", actions?.(item))),
    );
  }

  function draw() {
    items = shown.items.filter((item) => !isForgotten(item)).map(withVerdicts);
    showRows(items.map((item) => ({ item, checked: isTicked(item) })));
    const [size, ticks] = [shown.items.length, tick ? list.ticked().length : 0];
    const part = shown.total > size ? `${number(size)} of ${count(shown.total, "item")}` : count(items.length, "item");
    say(extent, `${shown.more ? "The first " : ""}${part}${ticks ? `, ${number(ticks)} ticked` : ""}`);
    more.hidden = !(fetch && (shown.more || shown.total > size) && size >= list.limit && list.limit < MOST_SHOWN);
    keys.hidden = !(may("reviewer") && items.some(takesAnswers));
    footer.hidden = !items.length;
  }

  function setTick(item, ticked) {
    chosen.set(key(item), ticked);
    draw();
  }

  function keyHints() {
    const hints = [["j k", "move"], tick && ["x", "tick"], label && ["y n", "answer"], ["t", "teach"]];
    return hints.filter(Boolean).map(([pressed, does]) => [h("kbd", pressed), does]);
  }

  function onkeydown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const place = [...rows.children].indexOf(event.target.closest("li"));
    const [item, pressed] = [items[place], event.key];
    const move = (step) => rows.children[place + step]?.focus();
    if (Object.hasOwn(STEPS, pressed)) move(STEPS[pressed]);
    else if (event.repeat || !item) return;
    else if (pressed === "x" && tick) setTick(item, !isTicked(item));
    else if (!takesAnswers(item)) return;
    else if (pressed === "e" && label?.(item)) explain(item, label(item), () => {});
    else if (!may("reviewer")) return;
    else if (Object.hasOwn(ANSWERS, pressed) && label?.(item)) {
      submit(item, label(item), ANSWERS[pressed], "answers");
      if (pressed !== "u") move(1);
    } else if (["t", "y", "n"].includes(pressed)) openItem(item, () => {});
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  async function showMore() {
    list.limit = Math.min(4 * list.limit, MOST_SHOWN);
    list.show(await fetch(list.limit));
  }

  async function download() {
    const all = fetch ? await fetch(shown.more ? list.limit : most) : shown;
    const table = [];
    for (const item of all.items.filter((each) => !isForgotten(each))) {
      const { text } = item.more ? await get("item", { id: item.id, more: item.more }) : item;
      table.push({ id: item.id, text, tags: item.tags?.map((tag) => tag.label).join(", "), score: item.score ?? item.similarity, note: item.note });
    }
    save(toCsv(table), `${name.toLowerCase().replace(/\W+/g, "-")}.csv`);
    if (all.total > table.length) notify(`The file has the first ${number(table.length)} of ${count(all.total, "item")}.`);
  }

  const list = {
    element: h("div.list", rows, footer),
    rows,
    limit: page,
    /** Shows `{ items, total, more }`. */
    show(fresh) {
      shown = fresh;
      draw();
      checkVerdicts();
    },
    redraw: draw,
    items: () => items,
    ticked: () => items.filter(isTicked),
    unticked: () => items.filter((item) => !isTicked(item)),
    /** Ticks these items, and no others. */
    tickOnly(some) {
      chosen.clear();
      for (const item of some) chosen.set(key(item), true);
      draw();
    },
  };
  const checkVerdicts = watchVerdicts(signal, () => shown.items, draw);
  return list;
}

const withVerdicts = (item) => ({ ...item, said: verdictsOn(item) });

// From anywhere but a field, `j` goes to the first item that can be seen.
document.addEventListener("keydown", (event) => {
  if (event.key !== "j" || event.target.closest("input, textarea, select")) return;
  const within = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document;
  [...within.querySelectorAll(".items > li")].find((row) => row.checkVisibility())?.focus();
});
