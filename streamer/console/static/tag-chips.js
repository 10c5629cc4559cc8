// An item's tags, each of which can be explained or rejected.

import { teach, undo } from "./annotate.js";
import { h, userText } from "./dom.js";
import { explain } from "./explain.js";
import * as format from "./format.js";
import { takesAnswers } from "./item-list.js";
import { may } from "./status.js";
import { badge, button } from "./widgets.js";

const MOST_TAGS = 6;

export function tagChips(item) {
  const chips = (tags) => tags.map((tag) => tagChip(item, tag));
  const rest = item.tags.slice(MOST_TAGS);
  const more = rest.length > 0 && button(`+${rest.length}`, showRest, { class: "quiet" });

  function showRest() {
    const added = chips(rest);
    more.replaceWith(...added);
    added[0].querySelector("button")?.focus();
  }

  return [
    item.backfill && badge("backfill"),
    chips(item.tags.slice(0, MOST_TAGS)),
    more,
    !item.tags.length && !item.backfill && h("span.untagged", "no tag"),
    item.replaced && badge("replaced"),
  ];
}

function tagChip(item, { label, score, confirmed, rule }) {
  const said = item.said.find((verdict) => verdict.label === label)?.yes;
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
