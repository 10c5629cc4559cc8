// One prediction of the stream.

import { teach, undo } from "./annotate.js";
import { h, userText } from "./dom.js";
import { explain } from "./explain.js";
import * as format from "./format.js";
import { openItem } from "./item.js";
import { may } from "./status.js";
import { badge, button, itemText, timeOf } from "./widgets.js";

const MOST_TAGS = 6;

export function streamRow(item, onForgotten) {
  const chips = (tags) => tags.map((tag) => tagChip(item, tag));
  const rest = item.tags.slice(MOST_TAGS);
  const more = rest.length > 0 && button(`+${rest.length}`, showRest, { class: "quiet" });

  function showRest() {
    const added = chips(rest);
    more.replaceWith(...added);
    added[0].querySelector("button")?.focus();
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
    item.replaced
      ? badge("replaced")
      : may("reviewer") && button("Teach…", () => openItem(item, onForgotten), { class: "quiet" }),
  );
}

function tagChip(item, { label, score, confirmed, rule }) {
  const figure = h("span.score", confirmed ? "confirmed" : (rule ?? format.score(score)));
  // A replaced item takes no answer: its id now stands for other content, which that would teach.
  if (item.replaced) return h("span.chip", h("span.past", userText(label), figure));
  const rejected = item.rejected.includes(label);
  const why = button([userText(label), figure], () => explain(item, label, () => {}), {
    title: "Why this tag?",
  });
  const toggle = () => (rejected ? undo(item, label) : teach([item], label, "no"));
  const reject = button(rejected ? "↺" : "×", toggle, {
    class: "reject",
    title: rejected ? "Take the rejection back" : "This tag is wrong",
    "aria-label": `Reject ${label}`,
    "aria-pressed": String(rejected),
  });
  return h("span.chip", why, may("reviewer") && reject);
}
