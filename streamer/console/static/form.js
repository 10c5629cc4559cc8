// Labelled fields, and forms whose buttons call the API.

import { h } from "./dom.js";
import { attempt, problemLine } from "./feedback.js";

/**
 * An action is `{ name, run, style, validate }`. The first is the main one: Enter runs it, or
 * Ctrl+Enter in a text area. `extra` goes beside the buttons. What `run` throws is shown in place.
 * An action that is false is left out.
 */
export function form(body, offered, extra) {
  const actions = offered.filter(Boolean);
  const problem = problemLine();
  const buttons = actions.map(({ name, style, validate = true }, position) => {
    const look = style ?? (position === 0 ? "primary" : null);
    return h("button", { class: look, formnovalidate: !validate }, name);
  });
  const element = h("form", { onsubmit, onkeydown }, body, problem.element);
  element.append(h("div.actions", buttons, extra));

  function onsubmit(event) {
    event.preventDefault();
    const chosen = Math.max(buttons.indexOf(event.submitter), 0);
    if (buttons.length && !buttons.some((button) => button.ariaBusy)) {
      attempt(buttons[chosen], actions[chosen].run, problem);
    }
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    element.requestSubmit();
  }

  return element;
}

let fields = 0;

/** Wraps a control with its label and hint. `beside` follows the control on its line. */
export function field(name, control, hint, beside) {
  control.id = `field-${++fields}`;
  const note = hint && h("small", { id: `${control.id}-hint` }, hint);
  if (note) control.setAttribute("aria-describedby", note.id);
  return h(
    "div.field",
    h("label", { for: control.id }, name),
    h("div.line", control, beside),
    note,
  );
}
