// Creating a label, and changing its name or its state.

import { get, post } from "./api.js";
import { exists, labelPicker } from "./catalogue.js";
import { confirm, openDialog } from "./dialog.js";
import { h, userText } from "./dom.js";
import { notify } from "./feedback.js";
import { field } from "./form.js";
import { keyedList } from "./list.js";
import { preview } from "./preview.js";
import { go } from "./router.js";
import { may } from "./status.js";
import { askTeacher } from "./teacher.js";
import { button, labelName, stateWords } from "./widgets.js";

const nameInput = (value) => h("input", { required: true, dir: "auto", autofocus: true, value });

export function newLabel() {
  const name = nameInput();
  const description = h("textarea", { rows: 2, dir: "auto" });

  async function run() {
    // Check that the name is free, or this would replace an existing label's description.
    if (await exists(name.value)) throw new Error("a label has that name already");
    const fields = { label: name.value, description: description.value.trim() || null };
    go("label", { name: (await post("label/set", fields)).label });
  }

  openDialog({
    title: "New label",
    body: [
      field("Name", name, "The model reads it, so plain words work best."),
      field("Description", description, "Optional: what the label means, in a sentence."),
    ],
    actions: [{ name: "Create", run }],
  });
}

/** Returns a function that fills `parent` with the buttons that suit the label's state. */
export function labelActions(parent, label) {
  const show = keyedList(parent, {
    key: ({ slot }) => slot,
    render: ({ name, run, style }) => h("span", button(name, run, { class: style })),
  });
  return () => show(actionsFor(label));
}

function actionsFor(label) {
  const { state, awaiting_approval: awaiting } = label.receipt;
  const action = (slot, name, run, style) => ({ slot, name, run, style });
  const changing = (route) => () => change(label, route);
  const looking = action("preview", "Preview…", () => preview(label));
  const answering = [
    action("review", "Review", () => go("review", { label: label.receipt.label })),
    action("audit", "Audit", () => go("audit", { label: label.receipt.label })),
  ];
  if (!may("admin")) return state === "retired" ? [] : [looking, ...(may("reviewer") ? answering : [])];
  if (state === "retired") return [action("life", "Restore", changing("restore"), "primary")];
  return [
    awaiting
      ? action("preview", "Preview and approve…", () => preview(label), "primary")
      : looking,
    ...answering,
    action("ask", "Ask the teacher…", () => askTeacher(label.receipt.label)),
    state === "live" &&
      action("backfill", "Backfill…", () => go("backfills", { label: label.receipt.label })),
    action("rename", "Rename…", () => rename(label)),
    action("merge", "Merge…", () => merge(label)),
    state === "muted"
      ? action("mute", "Unmute", changing("unmute"), "primary")
      : action("mute", "Mute", changing("mute")),
    action("life", "Retire", changing("retire"), "danger"),
  ].filter(Boolean);
}

async function change(label, route, fields, revision) {
  const receipt = await label.change(route, fields, revision);
  notify(labelName(receipt.label), ` ${stateWords(receipt)}.`);
}

function rename(label) {
  const { revision } = label;
  const name = nameInput(label.receipt.label);
  openDialog({
    title: ["Rename ", labelName(label.receipt.label)],
    body: field("New name", name, "New tags carry it. The old name keeps working."),
    actions: [{ name: "Rename", run: () => change(label, "rename", { name: name.value }, revision) }],
  });
  name.select();
}

function merge(label) {
  const { input, suggestions } = labelPicker({ autofocus: true });
  const { revision } = label;

  async function run() {
    const { warnings } = await get("label/merge", { label: label.receipt.label, into: input.value });
    const body = h("ul", warnings.map((warning) => h("li", userText(`${warning}.`))));
    if (warnings.length && !(await confirm("Merge all the same?", body, "Merge anyway"))) return false;
    await change(label, "merge", { into: input.value }, revision);
  }

  openDialog({
    title: ["Merge ", labelName(label.receipt.label)],
    body: [
      field("Into", input, "That label gains this one's examples and names.", suggestions),
      h("p", "History can take a merge back."),
    ],
    actions: [{ name: "Merge", style: "primary danger", run }],
  });
}
