// What concerns the whole cluster: the model, approval, export, forgetting and users.

import { download, get, post } from "./api.js";
import { confirm, openDialog } from "./dialog.js";
import { h, userText } from "./dom.js";
import { attempt, notify, problemLine } from "./feedback.js";
import { confirmForget } from "./forget.js";
import { field, form } from "./form.js";
import { count } from "./format.js";
import { keyedList } from "./list.js";
import { backupForm } from "./history.js";
import { calibration, tuningCard } from "./model.js";
import { poll } from "./poll.js";
import { may, status } from "./status.js";
import { badge, button, card, heading, select } from "./widgets.js";

const EVERY = 10_000;
const MOST_NAMED = 10;
const NO_USERS = "To give each person a token and a role, start the workers with SIN_WEB_USERS.";
const ROLES = {
  viewer: "Viewer: reads",
  reviewer: "Reviewer: also answers and audits",
  admin: "Admin: does everything",
};

export function settingsView(query, signal) {
  return h(
    "div.narrow",
    heading("Settings"),
    h(
      "div.stack",
      card("Calibration", calibration(signal)),
      tuningCard(signal),
      card("Approval", approval(signal)),
      may("admin") && card("Export", exportForm()),
      may("admin") && card("Backup", backupForm()),
      may("admin") && card("Forget items", forgetForm()),
      may("admin") && card("Users", status.named_users ? users(signal) : h("p.muted", NO_USERS)),
    ),
  );
}

function approval(signal) {
  const problem = problemLine({ polled: true });
  const box = h("input", { type: "checkbox", disabled: true, onchange });
  const refresh = poll(signal, EVERY, problem, async (own) => {
    const { required } = await get("approval", {}, own);
    if (!box.ariaBusy) box.checked = required;
    box.disabled = !may("admin");
  });

  async function onchange() {
    const wanted = box.checked;
    await attempt(box, async () => {
      box.checked = !wanted; // until the worker agrees
      if (!wanted && !(await mayRelease())) return;
      box.checked = (await post("approval", { required: wanted })).required;
      notify(box.checked ? "New labels now need approval." : "New labels go live by themselves.");
    });
    refresh();
  }

  return [
    problem.element,
    h("label.line", box, "New labels need approval"),
    h("small", "A label that has its examples then waits until someone previews and approves it."),
  ];
}

async function mayRelease() {
  const waiting = (await get("labels")).filter((receipt) => receipt.awaiting_approval);
  if (!waiting.length) return true;
  const names = waiting.slice(0, MOST_NAMED).map(({ label }) => h("li", userText(label)));
  const body = [h("p", `${count(waiting.length, "waiting label")} would go live at once.`), h("ul", names)];
  return confirm("Switch approval off?", body, "Switch it off");
}

function exportForm() {
  const saving = (format) => () => download("export", { format }, `labels.${format}`);
  return form(
    h("p.muted", "Every label's examples and settings, as a file that can teach another cluster."),
    [
      { name: "Download JSON Lines", style: "", run: saving("jsonl") },
      { name: "Download CSV", run: saving("csv") },
    ],
  );
}

function forgetForm() {
  const box = h("textarea.code", { rows: 3, required: true, spellcheck: "false" });

  function run() {
    const ids = new Set(box.value.split("\n").map((id) => id.trim()));
    ids.delete("");
    if (!ids.size) throw new Error("the box is blank: give an id");
    confirmForget([...ids], (unknown) => (box.value = unknown.join("\n")));
  }

  const hint = "All that was sent or said of them so far is voided.";
  return form(field("Item ids, one a line", box, hint), [
    { name: "Forget…", style: "danger", run },
  ]);
}

function users(signal) {
  const problem = problemLine({ polled: true });
  const list = h("ul.rows.brief");
  const showRows = keyedList(list, { key: ({ name }) => name, render });
  const refresh = poll(signal, EVERY, problem, async (own) => showRows(await get("users", {}, own)));
  const [box, roles] = [h("input", { required: true }), select(ROLES, "reviewer")];

  function render({ name, role }) {
    const away = button("Remove…", () => remove(name), { class: "quiet" });
    return h("li", h("strong", userText(name)), badge(role), away);
  }

  async function remove(name) {
    const body = h("p", "Their token stops working at once. What they have taught stays.");
    if (await confirm(["Remove ", userText(name), "?"], body, "Remove")) {
      await post("users/remove", { name });
      await refresh();
    }
  }

  async function run() {
    const { name, token } = await post("users", { name: box.value.trim(), role: roles.value });
    const shown = h("input.code", { readonly: true, value: token });
    const body = field("New token", shown, "Copy it now: it is not shown again.");
    openDialog({ title: ["Added ", userText(name)], body, wide: true });
    shown.select();
    box.value = "";
    await refresh();
  }

  const fields = [field("User's name", box), field("Role", roles)];
  return [problem.element, list, form(fields, [{ name: "Add user", run }])];
}
