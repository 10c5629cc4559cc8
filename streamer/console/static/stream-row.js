// One prediction of the stream.

import { teach, undo } from "./annotate.js";
import { h, userText } from "./dom.js";
import { explain } from "./explain.js";
import * as format from "./format.js";
import { openItem } from "./item.js";
import { may } from "./status.js";
import { verdictBadges } from "./verdicts.js";
import { badge, button, itemText, timeOf } from "./widgets.js";

const MOST_TAGS = 6;

export function streamRow(item, onForgotten) {
  const chips = (tags) => tags.map((tag) => tagChip(item, tag));
  const taught = item.said.filter(([label]) => !item.tags.some((tag) => tag.label === label));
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
      verdictBadges(taught),
    ),
    item.replaced && badge("replaced"),
    takesAnswers(item) && may("reviewer") && button("Teach…", () => openItem(item, onForgotten), { class: "quiet" }),
  );
}

// An id has one verdict a label, so an answer for a replaced item would oust that of the new one.
const takesAnswers = ({ digest, replaced }) => Boolean(digest) && !replaced;

function tagChip(item, { label, score, confirmed, rule }) {
  const said = new Map(item.said).get(label);
  const figure = h("span.score", confirmed || said ? "confirmed" : (rule ?? format.score(score)));
  if (!takesAnswers(item)) return h("span.chip", h("span.past", userText(label), figure));
  const rejected = said === false;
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
