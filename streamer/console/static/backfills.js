// Tagging earlier items with labels that came after them.

import { get, post } from "./api.js";
import { labelPicker } from "./catalogue.js";
import { fill, h, say, userText } from "./dom.js";
import { notify, problemLine } from "./feedback.js";
import { form } from "./form.js";
import * as format from "./format.js";
import { keyedList } from "./list.js";
import { poll } from "./poll.js";
import { badge, button, card, empty, field, heading, select, timeOf } from "./widgets.js";

const [BUSY, IDLE] = [1000, 5000];
const TONES = { running: "collecting", done: "live" };

export function backfillsView({ label }, signal) {
  const problem = problemLine({ polled: true });
  const list = h("ol.rows.backfills");
  const none = h("div");
  const showRows = keyedList(list, {
    key: ({ id }) => id,
    render: (backfill) => row(backfill, () => refresh()),
    update,
  });
  let running = false;

  const pause = () => (running ? BUSY : IDLE);
  const refresh = poll(signal, pause, problem, async (own) => {
    const backfills = await get("backfills", {}, own);
    running = backfills.some(({ state }) => state === "running");
    showRows(backfills);
    const advice = "A backfill tags earlier items with labels that came after them.";
    fill(none, !backfills.length && empty("No backfills yet", advice));
  });

  return h(
    "div.narrow",
    heading("Backfills"),
    problem.element,
    h("div.stack", card("New backfill", startForm(label, refresh)), card("History", [list, none])),
  );
}

function startForm(label, onStarted) {
  const chosen = new Set(label ? [label] : []);
  const chips = h("div.tags");
  const { input, suggestions } = labelPicker({ required: false, onkeydown });
  const kind = select({ since: "Time", offset: "Offset" }, "since", {
    "aria-label": "Kind of start",
  });
  const from = h("input", { required: true, value: "1h" });
  kind.addEventListener("change", () => (from.value = kind.value === "since" ? "1h" : "0"));

  function showChosen() {
    fill(chips, [...chosen].map(chip));
    input.placeholder = chosen.size ? "Another label" : "All labels";
  }

  function chip(name) {
    const remove = () => {
      chosen.delete(name);
      showChosen();
      input.focus();
    };
    const cross = button("×", remove, { class: "reject", "aria-label": `Remove ${name}` });
    return h("span.chip", h("span", userText(name)), cross);
  }

  function add() {
    if (input.value.trim()) chosen.add(input.value.trim());
    input.value = "";
    showChosen();
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    add();
  }

  async function run() {
    add();
    const start = from.value.trim();
    const value = /^\d+$/.test(start) ? Number(start) : start;
    await post("backfills", { labels: [...chosen], [kind.value]: value });
    notify("The backfill has started.");
    await onStarted();
  }

  showChosen();
  const hint = "An age such as 2h or 7d, a time in ISO 8601, or an offset of the items topic.";
  const body = [
    field("Labels", input, null, [suggestions, button("Add", add)]),
    chips,
    field("From", from, hint, kind),
  ];
  return form(body, [{ name: "Start backfill", run }]);
}

function row({ id, labels, started }, onCancelled) {
  const names = labels.map((name, position) => [position > 0 && ", ", userText(name)]);
  const cancel = () => post("backfills/cancel", { id }).then(onCancelled);
  return h(
    "li",
    h(
      "div.line",
      h("span.state"),
      h("strong", labels.length ? names : "All labels"),
      h("div.tools", timeOf(started), button("Cancel", cancel)),
    ),
    h("progress", { "aria-label": "Progress" }),
    h("p.muted"),
  );
}

// In place, since a button that is replaced every second can miss a click.
function update(node, { state, total, done, items, tagged, skipped }) {
  const share = total ? done / total : Number(state === "done");
  const counts = [
    format.percent(share),
    format.count(items, "item"),
    `${format.number(tagged)} tagged`,
    skipped > 0 && `${format.number(skipped)} skipped`,
  ];
  fill(node.querySelector(".state"), badge(state, TONES[state]));
  node.querySelector("progress").value = share;
  node.querySelector("progress").hidden = node.querySelector("button").hidden = state !== "running";
  say(node.querySelector("p"), counts.filter(Boolean).join(" · "));
}
