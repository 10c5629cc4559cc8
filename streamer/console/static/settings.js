// What concerns the whole cluster: calibration, approval, export and forgetting.

import { download, get, post } from "./api.js";
import { calibration } from "./calibration.js";
import { confirm } from "./dialog.js";
import { h, userText } from "./dom.js";
import { attempt, notify, problemLine } from "./feedback.js";
import { confirmForget } from "./forget.js";
import { field, form } from "./form.js";
import { count } from "./format.js";
import { poll } from "./poll.js";
import { card, heading } from "./widgets.js";

const EVERY = 10_000;
const MOST_NAMED = 10;

export function settingsView(query, signal) {
  return h(
    "div.narrow",
    heading("Settings"),
    h(
      "div.stack",
      card("Calibration", calibration(signal)),
      card("Approval", approval(signal)),
      card("Export", exportForm()),
      card("Forget items", forgetForm()),
    ),
  );
}

function approval(signal) {
  const problem = problemLine({ polled: true });
  const box = h("input", { type: "checkbox", disabled: true, onchange });
  const refresh = poll(signal, EVERY, problem, async (own) => {
    const { required } = await get("approval", {}, own);
    if (!box.ariaBusy) box.checked = required;
    box.disabled = false;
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
