// A label's settings. An empty box means the default.

import { h } from "./dom.js";
import { notify } from "./feedback.js";
import { field, form } from "./form.js";
import { previewPatterns } from "./preview.js";
import { may } from "./status.js";
import { button, labelName, select } from "./widgets.js";

export function labelSettings(label) {
  const numeric = { type: "number", placeholder: "Default" };
  const inputs = {
    description: h("textarea", { rows: 2, dir: "auto" }),
    group: h("input", { dir: "auto", maxlength: 128, placeholder: "None" }),
    parent: h("input", { dir: "auto", maxlength: 128, placeholder: "None" }),
    always: h("input", { spellcheck: "false", placeholder: "None" }),
    never: h("input", { spellcheck: "false", placeholder: "None" }),
    fallback: select({ "": "No", true: "Yes" }, ""),
    topic: h("input", { spellcheck: "false", maxlength: 249, placeholder: "None" }),
    threshold: h("input", { ...numeric, min: 0, max: 1, step: "any" }),
    precision: h("input", { ...numeric, placeholder: "None", min: 0.01, max: 99.9, step: "any" }),
    shots: h("input", { ...numeric, min: 0, max: 128, step: 1 }),
  };
  // What each box held when it last agreed with the receipt. A box that differs is being edited.
  const agreed = Object.fromEntries(Object.keys(inputs).map((name) => [name, ""]));
  const stored = {};
  const isEdited = (name) => inputs[name].value !== agreed[name];
  const resets = may("admin") ? { threshold: reset("threshold"), shots: reset("shots") } : {};
  for (const input of Object.values(inputs)) input.disabled = !may("admin");

  let revision; // it stays behind while someone else has changed what is being edited

  function show() {
    let clash = false;
    // With a precision target, the audits set the threshold, so its box stays empty.
    const { target, threshold } = label.receipt;
    const own = { precision: target?.precision, threshold: target ? undefined : threshold };
    const receipt = { ...label.receipt, ...own };
    inputs.threshold.placeholder = target && threshold ? `From audits (${threshold})` : "Default";
    for (const [name, input] of Object.entries(inputs)) {
      const value = String(receipt[name] ?? "");
      if (!isEdited(name) && input.value !== value) input.value = value;
      if (input.value === value) agreed[name] = input.value;
      clash ||= agreed[name] !== value;
      stored[name] = value;
      if (resets[name]) resets[name].ariaDisabled = String(receipt[name] === undefined);
    }
    if (!clash) ({ revision } = label);
    if (receipt.shots === undefined) inputs.shots.placeholder = `Default (${receipt.needed})`;
  }

  function valueOf(name) {
    const text = inputs[name].value.trim();
    if (!text) return null;
    if (name === "fallback") return true;
    if (name === "always" || name === "never") return inputs[name].value; // whose spaces count
    return inputs[name].type === "number" ? Number(text) : text;
  }

  // Only what was edited is sent, so that someone else's change to another setting survives.
  async function save(names) {
    const sent = Object.fromEntries(names.map((name) => [name, inputs[name].value]));
    const fields = Object.fromEntries(names.map((name) => [name, valueOf(name)]));
    if (!names.length) return notify("Nothing has changed.");
    try {
      await label.change("set", fields, revision);
      Object.assign(agreed, sent);
    } catch (error) {
      // The user has now been told, so saving again overrules the other change.
      for (const name of Object.keys(inputs).filter(isEdited)) agreed[name] = stored[name];
      throw error;
    } finally {
      show();
    }
    notify("Saved the settings of ", labelName(label.receipt.label), ".");
  }

  function reset(name) {
    return button("Use default", () => {
      inputs[name].value = "";
      return label.receipt[name] !== undefined && save([name]);
    });
  }

  function tryPatterns() {
    const patterns = () => ({ always: inputs.always.value, never: inputs.never.value });
    return may("admin") && button("Try patterns", () => previewPatterns(label.receipt.label, patterns()));
  }

  const body = [
    field("Description", inputs.description),
    field("Group", inputs.group, "An item gets at most one tag of a group."),
    field("Parent", inputs.parent, "An item with this label also gets that one."),
    field("Always", inputs.always, "A text with this RE2 pattern gets the tag.", tryPatterns()),
    field("Never", inputs.never, "A text with this pattern does not."),
    field("Fallback", inputs.fallback, "For items with no other tag of its group, or none at all."),
    field("Topic", inputs.topic, "Its items are also written to this topic."),
    field(
      "Threshold",
      inputs.threshold,
      "Preview shows what each value would tag.",
      resets.threshold,
    ),
    field("Precision target", inputs.precision, "Such as 0.9, or 90 for 90%. Audits then set the threshold."),
    field("Examples needed", inputs.shots, "With 0, it is live from its name alone.", resets.shots),
  ];
  const run = () => save(Object.keys(inputs).filter(isEdited));
  return { element: form(body, [may("admin") && { name: "Save", style: "", run }]), show };
}
