// Creating a label, and changing its name or its state.

import { get, post } from "./api.js";
import { labelPicker } from "./catalogue.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { notify } from "./feedback.js";
import { keyedList } from "./list.js";
import { preview } from "./preview.js";
import { go } from "./router.js";
import { button, field, labelName } from "./widgets.js";

const nameInput = (value) => h("input", { required: true, dir: "auto", autofocus: true, value });

export function newLabel() {
  const name = nameInput();
  const description = h("textarea", { rows: 2, dir: "auto" });

  async function run() {
    // Or the description would replace that of the label which has the name.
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

async function exists(label) {
  try {
    await get("label", { label, limit: 1 });
    return true;
  } catch (error) {
    if (error.status === 404) return false;
    throw error;
  }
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
  if (state === "retired") return [action("life", "Restore", changing("restore"), "primary")];
  return [
    awaiting
      ? action("preview", "Preview and approve…", () => preview(label), "primary")
      : action("preview", "Preview…", () => preview(label)),
    action("review", "Review", () => go("review", { label: label.receipt.label })),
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

async function change(label, route, fields) {
  const receipt = await post(`label/${route}`, { label: label.receipt.label, ...fields });
  notify(labelName(receipt.label), ` is ${receipt.state}.`);
  await label.refresh();
}

function rename(label) {
  const name = nameInput(label.receipt.label);
  openDialog({
    title: ["Rename ", labelName(label.receipt.label)],
    body: field("New name", name, "New tags carry it. The old name keeps working."),
    actions: [{ name: "Rename", run: () => change(label, "rename", { name: name.value }) }],
  });
  name.select();
}

function merge(label) {
  const { input, suggestions } = labelPicker({ autofocus: true });
  const run = () => change(label, "merge", { into: input.value });
  openDialog({
    title: ["Merge ", labelName(label.receipt.label)],
    body: [
      field("Into", input, "That label gains this one's examples and names.", suggestions),
      h("p", "A merge cannot be undone."),
    ],
    actions: [{ name: "Merge", style: "primary danger", run }],
  });
}
