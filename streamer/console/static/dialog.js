// Modal dialogs. The browser keeps the focus inside one, and gives it back afterwards.

import { h } from "./dom.js";
import { form } from "./form.js";

let opened = 0;

/** Asks the user to confirm, and resolves to whether they agreed. */
export async function confirm(title, body, name) {
  let agreed = false;
  await openDialog({ title, body, actions: [{ name, run: () => (agreed = true) }] }).closed;
  return agreed;
}

/**
 * Opens a dialog. `actions` are those of a form; one that succeeds closes the dialog, unless it has
 * `stay` or returns false. A `required` dialog closes in no other way. Returns `closed`, a promise,
 * and `signal`, which aborts on closing.
 */
export function openDialog({ title, body, actions = [], wide = false, required = false }) {
  const life = new AbortController();
  const id = `dialog-${++opened}`;
  let done = false;

  const closing = actions.filter(Boolean).map((action) => ({
    ...action,
    async run() {
      done = (await action.run()) !== false && !action.stay;
      if (done) dialog.close();
    },
  }));
  const leave = h("button", { type: "button", onclick: () => dialog.close() }, "Close");
  const dialog = h(
    "dialog",
    { "aria-labelledby": id },
    h("h2", { id }, title),
    form(body, closing, !required && leave),
  );
  dialog.classList.toggle("wide", wide);
  dialog.classList.toggle("required", required);
  dialog.addEventListener("close", () => {
    if (required && !done) return dialog.showModal();
    dialog.remove();
    life.abort();
  });
  document.body.append(dialog);
  dialog.showModal();
  // A stray Enter must not confirm what cannot be undone, nor teach anything.
  if (!dialog.querySelector("input, textarea")) leave.focus({ preventScroll: true });

  const closed = new Promise((resolve) => life.signal.addEventListener("abort", resolve));
  return { closed, signal: life.signal };
}
