// The live stream, with the busiest labels beside it.

import { get } from "./api.js";
import { calibrationHint } from "./calibration.js";
import { fill, h, say } from "./dom.js";
import { problemLine } from "./feedback.js";
import { keyedList } from "./list.js";
import { poll } from "./poll.js";
import { status } from "./status.js";
import { busiestLabels } from "./stream-labels.js";
import { streamRow } from "./stream-row.js";
import { watchVerdicts } from "./verdicts.js";
import { button, empty, heading, working } from "./widgets.js";

const EVERY = 1500;

const keyOf = ({ id, ts, backfill, replaced }) => JSON.stringify([id, ts, backfill, replaced]);

export function streamView(query, signal) {
  const problem = problemLine({ polled: true });
  const list = h("ol.rows.stream", { "aria-label": "Newest items" });
  const placeholder = h("div", working("Reading the stream…"));
  const flow = h("span.flow");
  const catchUp = button("", show, { class: "quiet", hidden: true });
  const pause = button("Pause", togglePause);
  const showRows = keyedList(list, {
    key: keyOf,
    render: (item) => streamRow(item, () => refresh().then(show)),
  });
  let [newest, rows, shown] = [[], [], new Set()];
  let stored = { isForgotten: () => false, said: () => new Map() };
  let [paused, pointing, tabbing] = [false, false, false];

  // Rows must not move under someone who is about to act on one.
  function isHeld() {
    const focused = tabbing && list.contains(document.activeElement);
    const inUse = focused || document.querySelector("dialog[open]");
    return paused || (shown.size > 0 && (pointing || Boolean(inUse)));
  }

  function show() {
    rows = newest;
    shown = new Set(rows.map(keyOf));
    draw();
    describe();
  }

  function draw() {
    const kept = rows.filter((item) => !stored.isForgotten(item));
    showRows(kept.map((item) => ({ ...item, said: [...stored.said(item)] })));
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

  list.addEventListener("pointerenter", point);
  list.addEventListener("pointerleave", point);
  list.addEventListener("keyup", ({ key }) => {
    tabbing ||= key === "Tab";
    describe();
  });
  document.addEventListener("changed", () => (tabbing = false), { signal });
  const checkVerdicts = watchVerdicts(
    signal,
    () => [...rows, ...newest],
    (fresh) => {
      stored = fresh;
      draw();
    },
  );
  const refresh = poll(signal, EVERY, problem, async (own) => {
    const first = !newest.length;
    newest = await get("stream", {}, own);
    if (first) checkVerdicts();
    fill(placeholder, !newest.length && nothingYet());
    update();
  });

  return h(
    "div.beside",
    h(
      "div",
      heading("Stream", flow, h("div.tools", catchUp, pause)),
      calibrationHint(signal),
      problem.element,
      h("div.card.flush", list, placeholder),
    ),
    busiestLabels(signal),
  );
}

function nothingYet() {
  const advice = [
    "Items sent to ",
    h("code", `${status.prefix}.items`),
    " appear here with their ",
  ];
  return empty("No items yet", advice, "tags. Try ", h("code", "sin-streamer send FILE"), ".");
}
