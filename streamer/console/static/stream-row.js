// One prediction of the stream.

import { teach } from "./annotate.js";
import { h, userText } from "./dom.js";
import { explain } from "./explain.js";
import * as format from "./format.js";
import { openItem } from "./item.js";
import { badge, button, itemText, timeOf } from "./widgets.js";

const MOST_TAGS = 6;

// A prediction never changes, so the page remembers which tags were rejected on it.
const rejected = new Set();

export function streamRow(item, onForgotten) {
  const chips = (tags) => tags.map((tag) => tagChip(item, tag));
  const rest = item.tags.slice(MOST_TAGS);
  const more = rest.length > 0 && button(`+${rest.length}`, showRest, { class: "quiet" });

  function showRest() {
    const added = chips(rest);
    more.replaceWith(...added);
    added[0].querySelector("button").focus();
  }

  return h(
    "li",
    h("div.origin", timeOf(item.ts), h("span.id", { title: item.id }, userText(item.id))),
    itemText(item),
    h(
      "div.tags",
      item.backfill && badge("backfill"),
      chips(item.tags.slice(0, MOST_TAGS)),
      more,
      !item.tags.length && !item.backfill && h("span.untagged", "no tag"),
    ),
    button("Teach…", () => openItem(item, onForgotten), { class: "quiet" }),
  );
}

function tagChip(item, { label, score, confirmed }) {
  const key = JSON.stringify([item.id, label]);
  const figure = h("span.score", confirmed ? "confirmed" : format.score(score));
  const why = button([userText(label), figure], () => explain(item, label, mark), {
    title: "Why this tag?",
  });
  const reject = button("×", toggle, { class: "reject", "aria-label": `Reject ${label}` });

  async function toggle() {
    const answer = rejected.has(key) ? "retract" : "no";
    await teach([item], label, answer);
    mark(answer);
  }

  function mark(answer) {
    if (answer === "no") rejected.add(key);
    else if (answer) rejected.delete(key);
    reject.ariaPressed = String(rejected.has(key));
    reject.title = rejected.has(key) ? "Take the rejection back" : "This tag is wrong";
    reject.textContent = rejected.has(key) ? "↺" : "×";
  }

  mark();
  return h("span.chip", why, reject);
}
