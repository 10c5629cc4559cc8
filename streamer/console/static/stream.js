// The live stream, with the busiest labels beside it.

import { get } from "./api.js";
import { fill, h, say } from "./dom.js";
import { problemLine } from "./feedback.js";
import { openItem } from "./item.js";
import { itemList, takesAnswers } from "./item-list.js";
import { poll } from "./poll.js";
import { href } from "./router.js";
import { may, status } from "./status.js";
import { busiestLabels } from "./stream-labels.js";
import { tagChips } from "./tag-chips.js";
import { button, empty, heading, working } from "./widgets.js";

const EVERY = 1500;

const keyOf = ({ id, ts, backfill, replaced }) => JSON.stringify([id, ts, backfill, replaced]);

const streamed = (items, limit) => ({ items, more: items.length === limit });

export function streamView(query, signal) {
  const problem = problemLine({ polled: true });
  const teaching = (item) => button("Teach…", () => openItem(item, () => refresh().then(show)), { class: "quiet" });
  const list = itemList("Newest items", signal, {
    fetch: async (limit) => streamed(await get("stream", { limit }, signal), limit),
    page: 50,
    key: keyOf,
    beside: tagChips,
    actions: (item) => takesAnswers(item) && may("reviewer") && teaching(item),
  });
  const placeholder = h("div", working("Reading the stream…"));
  const flow = h("span.flow");
  const catchUp = button("", show, { class: "quiet", hidden: true });
  const pause = button("Pause", togglePause);
  let [newest, shown] = [[], new Set()];
  let [paused, pointing, tabbing] = [false, false, false];

  // Rows must not move under someone who is about to act on one.
  function isHeld() {
    const focused = tabbing && list.rows.contains(document.activeElement);
    const inUse = focused || document.querySelector("dialog[open]");
    return paused || (shown.size > 0 && (pointing || Boolean(inUse)));
  }

  function show() {
    shown = new Set(newest.map(keyOf));
    list.show(streamed(newest, list.limit));
    describe();
  }

  function describe() {
    const waiting = new Set(newest.map(keyOf).filter((key) => !shown.has(key))).size;
    say(flow, paused ? "Paused" : isHeld() ? "Held while you use it" : "Live");
    flow.classList.toggle("held", isHeld());
    say(catchUp, `Show ${waiting}${waiting === newest.length ? "+" : ""} new`);
    catchUp.hidden = !waiting;
  }

  function update() {
    if (isHeld()) describe();
    else show();
  }

  function togglePause() {
    paused = !paused;
    say(pause, paused ? "Resume" : "Pause");
    update();
  }

  function point(event) {
    pointing = event.type === "pointerenter";
    describe();
  }

  list.element.addEventListener("pointerenter", point);
  list.element.addEventListener("pointerleave", point);
  list.rows.addEventListener("keyup", ({ key }) => {
    tabbing ||= ["Tab", "j", "k", "ArrowDown", "ArrowUp"].includes(key);
    describe();
  });
  document.addEventListener("changed", () => (tabbing = false), { signal });
  const refresh = poll(signal, EVERY, problem, async (own) => {
    newest = await get("stream", { limit: list.limit }, own);
    fill(placeholder, !newest.length && nothingYet());
    update();
  });

  return h(
    "div.beside",
    h(
      "div",
      heading("Stream", h("div.tools", flow, catchUp, pause)),
      problem.element,
      h("div.card.flush", list.element, placeholder),
    ),
    busiestLabels(signal),
  );
}

function nothingYet() {
  const start = h("a", { href: href("home") }, "Send the first");
  return empty("No items yet", "Items sent to ", h("code", `${status.prefix}.items`), " appear here with their tags. ", start, ".");
}
