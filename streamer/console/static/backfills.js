// Tagging earlier items with labels that came after them.

import { get, post } from "./api.js";
import { labelPicker } from "./catalogue.js";
import { openDialog } from "./dialog.js";
import { fill, h, say, userText } from "./dom.js";
import { notify, problemLine } from "./feedback.js";
import { field, form } from "./form.js";
import * as format from "./format.js";
import { itemList } from "./item-list.js";
import { keyedList } from "./list.js";
import { loader, poll } from "./poll.js";
import { remember } from "./router.js";
import { may } from "./status.js";
import { tagChips } from "./tag-chips.js";
import { badge, button, card, empty, heading, select, timeOf } from "./widgets.js";

const [BUSY, IDLE] = [1000, 5000];
const TONES = { running: "collecting", done: "live", incomplete: "awaiting" };
const UNITS = { s: 1e3, m: 60e3, h: 3600e3, d: 86_400e3 };

/** Parses a time to epoch milliseconds, or NaN. One without a zone is local, as on the page. */
function moment(typed) {
  const age = typed.match(/^(\d+(?:\.\d+)?) *([smhd])$/i);
  if (age) return Math.max(Date.now() - Math.round(age[1] * UNITS[age[2].toLowerCase()]), 0);
  if (/^(0|\d{12,14})$/.test(typed)) return Number(typed);
  if (/^\d{10}$/.test(typed)) return 1000 * typed;
  const [, year, month, day, time = "00:00"] =
    typed.match(/^(\d{4})-?(\d\d)-?(\d\d)(?:[T ](.+))?$/) ?? [];
  const exists = new Date(year, month - 1, day).getDate() === Number(day);
  return exists ? Date.parse(`${year}-${month}-${day}T${time}`) : NaN;
}

const local = (ts) => new Date(ts).toLocaleString([], { hourCycle: "h23", timeZoneName: "short" });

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
    h(
      "div.stack",
      may("admin") && card("New backfill", startForm(label, refresh)),
      card("History", [list, none]),
    ),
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
  const range = h("p.muted", { role: "status" });
  from.addEventListener("input", showRange);
  kind.addEventListener("change", () => {
    from.value = kind.value === "since" ? "1h" : "0";
    showRange();
  });

  function showRange() {
    const start = kind.value === "since" ? moment(from.value.trim()) : NaN;
    say(range, start <= Date.now() ? `It covers the items from ${local(start)} until now.` : "");
  }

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
    const value = kind.value === "since" ? moment(start) : Number(start);
    if (Number.isNaN(value)) throw new Error(`that is no start. ${hint}`);
    await post("backfills", { labels: [...chosen], [kind.value]: value });
    chosen.clear();
    showChosen();
    remember("backfills");
    notify("The backfill has started.");
    await onStarted();
  }

  showChosen();
  showRange();
  const hint = "Give an age such as 2h or 7d, a local time such as 2026-01-31 08:00, or an offset.";
  const body = [
    field("Labels", input, null, [suggestions, button("Add", add)]),
    chips,
    field("From", from, hint, kind),
    range,
  ];
  return form(body, [{ name: "Start backfill", run }]);
}

function row({ id, labels, started, since }, onCancelled) {
  const names = labels.map((name, position) => [position > 0 && ", ", userText(name)]);
  const cancel = () => post("backfills/cancel", { id }).then(onCancelled);
  const list = button("List tagged…", () => listTagged(id), { class: "quiet" });
  return h(
    "li",
    h(
      "div.line",
      h("span.state"),
      h("strong", labels.length ? names : "All labels"),
      h("div.tools", timeOf(started), button("Cancel", cancel, { disabled: !may("admin") }), list),
    ),
    since !== undefined && h("small", `Items from ${local(since)} to ${local(started)}`),
    h("progress", { "aria-label": "Progress" }),
    h("p.muted"),
  );
}

function listTagged(id) {
  const [problem, items] = [problemLine(), h("div.scrolling")];
  const { signal } = openDialog({ title: "Tagged items", wide: true, body: [problem.element, items] });
  const fetch = (limit) => get("backfills/tagged", { id, limit }, signal);
  const list = itemList("Tagged items", signal, { fetch, page: 100, most: 20_000, beside: tagChips });
  fill(items, list.element);
  loader(signal, problem, async () => list.show(await fetch(list.limit)))();
}

// Updates the row in place, since a button that is replaced every second can miss a click.
function update(node, { state, total, done, items, tagged, skipped, interrupted }) {
  const share = total ? done / total : Number(state === "done");
  const counts = [
    format.percent(share),
    format.count(items, "item"),
    `${format.number(tagged)} tagged`,
    skipped > 0 && `${format.number(skipped)} skipped`,
    interrupted && `${interrupted.join(", ")} stopped tagging during it`,
  ];
  fill(node.querySelector(".state"), badge(state, TONES[state]));
  node.querySelector("progress").value = share;
  node.querySelector("progress").hidden = node.querySelector("button").hidden = state !== "running";
  node.querySelector("button.quiet").hidden = !tagged;
  say(node.querySelector("p"), counts.filter(Boolean).join(" · "));
}
