// Who said or changed what, taking changes back, and backups.

import { ask, download, get, post } from "./api.js";
import { openDialog } from "./dialog.js";
import { h, userText } from "./dom.js";
import { notify, problemLine } from "./feedback.js";
import { field, form } from "./form.js";
import { count, dayAndMinute, percent } from "./format.js";
import { keyedList } from "./list.js";
import { poll } from "./poll.js";
import { go, href } from "./router.js";
import { base64, MOST_BYTES } from "./score.js";
import { may } from "./status.js";
import { badge, button, card, heading, itemText, timeOf } from "./widgets.js";

const EVERY = 10_000;
const [PAGE, BRIEF, MOST] = [50, 5, 1000];
const PATIENCE = 900_000;
const FILTERS = { label: "Label", source: "Source", since: "Since", until: "Until" };
const HINTS = { since: "An age such as 2h, or a time such as 2026-01-31T08:00Z." };

export function historyView(query, signal) {
  const boxes = Object.keys(FILTERS).map((name) => [name, h("input", { value: query[name] ?? "" })]);
  const given = (pairs) => Object.fromEntries(pairs.filter(([name, value]) => FILTERS[name] && value));
  const typed = () => given(boxes.map(([name, box]) => [name, box.value.trim()]));
  const filters = form(
    boxes.map(([name, box]) => field(FILTERS[name], box, HINTS[name])),
    [
      { name: "Show", run: () => go("history", typed()) },
      may("admin") && { name: "Revert…", style: "danger", run: () => confirmRevert(typed()) },
    ],
  );
  const changes = changeList(() => given(Object.entries(query)), PAGE, signal);
  const cards = h("div.stack", h("div.card", filters), card("Changes", changes));
  return h("div.narrow", heading("History"), cards);
}

/** A label's last changes, for its page. */
export function historyCard(label, signal) {
  const all = h("a", { href: href("history", { label: label.receipt.label }) }, "Filter or revert");
  return card("History", changeList(() => ({ label: label.receipt.label }), BRIEF, signal), all);
}

function changeList(filters, limit, signal) {
  const problem = problemLine({ polled: true });
  const list = h("ol.rows");
  const none = h("p.muted", { hidden: true }, "There are no such changes.");
  const older = button("Show older", showOlder, { class: "quiet", hidden: true });
  const key = ({ ts, source, what, item }) => JSON.stringify([ts, source, what, item?.id]);
  const showRows = keyedList(list, { key, render: changeRow });
  const refresh = poll(signal, EVERY, problem, async (own) => {
    const { changes, more } = await get("history", { ...filters(), limit }, own);
    showRows(changes);
    none.hidden = changes.length > 0;
    older.hidden = !more;
    older.disabled = limit === MOST;
  });

  function showOlder() {
    limit = Math.min(4 * limit, MOST);
    return refresh();
  }

  document.addEventListener("changed", refresh, { signal });
  return [problem.element, list, none, older];
}

function changeRow({ ts, source, what, item, state }) {
  const did = h("p", userText(what), " ", state && badge(state));
  const subject = item?.text !== undefined && itemText(item);
  return h("li", h("div.grow", byline({ ts, source, id: item?.id }), did, subject));
}

/** Shows when something was said, by whom, and of which item. */
function byline({ ts, source, id }) {
  const parts = [source, id].filter(Boolean).map((part) => [" · ", userText(part)]);
  return h("div.origin", timeOf(ts), parts);
}

async function confirmRevert(filters) {
  const shown = await ask("revert", { ...filters, dry_run: true }, PATIENCE);
  const old = shown.too_old > 0 && `${count(shown.too_old, "change")} too old to take back.`;
  if (!shown.reverted) throw new Error(old || "there is no such change to take back");

  async function run() {
    const { since, until } = shown;
    const { reverted } = await post("revert", { ...filters, since, until }, PATIENCE);
    notify(`Took back ${count(reverted, "change")}.`);
  }

  const cut = shown.changes.length < shown.reverted;
  openDialog({
    title: `Take back ${count(shown.reverted, "change")}?`,
    body: [
      differences(shown.labels),
      old && h("p", old),
      shown.model_changes > 0 && h("p", "The model stays. Settings can undo its calibration or tuning."),
      cut && h("p.muted", `The newest ${shown.changes.length}:`),
      h("ol.rows", shown.changes.map(changeRow)),
    ],
    actions: [{ name: "Take back", style: "primary danger", run }],
    wide: true,
  });
}

function differences(labels) {
  const fact = ([name, [before, after]]) => `${name} ${before ?? "none"} → ${after ?? "none"}`;
  const row = ([label, facts]) =>
    h("li", h("strong", userText(label)), ": ", userText(Object.entries(facts).map(fact).join(", ")));
  const rows = Object.entries(labels).map(row);
  return rows.length ? h("ul", rows) : h("p", "No label changes.");
}

export function backupForm() {
  const chooser = h("input", { type: "file", required: true });
  const save = () => download("backup", {}, "backup.jsonl.gz");

  async function load() {
    const [file] = chooser.files;
    if (file.size > MOST_BYTES) throw new Error("the file is over 2.9 MB: use `backup load`");
    const data = await base64(file);
    const shown = await ask("backup", { data, dry_run: true }, PATIENCE);
    const run = () => post("backup", { data }, PATIENCE).then(() => notify("The backup is loaded."));
    openDialog({
      title: `Load the backup of ${dayAndMinute(shown.backup.ts)}?`,
      body: [differences(shown.labels), loadEffects(shown).map((line) => line && h("p", line))],
      actions: [{ name: "Load", style: "primary danger", run }],
    });
  }

  const hint = "All that decides the tags. Loading reverts what the cluster has beyond it.";
  return form(field("Backup file", chooser, hint), [
    { name: "Download a backup", style: "", run: save, validate: false },
    { name: "Load…", style: "danger", run: load },
  ]);
}

const loadEffects = ({ reverted, forgets, model, compared, share_changed: share }) => [
  `It takes back ${count(reverted, "change")}, and forgets ${count(forgets, "item")}.`,
  model === "changes" && "The workers move to the backup's fitted model.",
  model === "does not fit" && "It was saved with another model, so scores will differ.",
  compared > 0 && `${percent(share)} of ${count(compared, "recent item")} would get other tags.`,
];
