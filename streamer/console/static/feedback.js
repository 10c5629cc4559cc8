// Telling the user what happened: passing notices, and errors that stay.

import { fill, h, userText } from "./dom.js";

const NOTICE_FOR = 5000;
const MOST_NOTICES = 3;

export function notify(...message) {
  const notices = document.getElementById("notices");
  const notice = h("p.notice", h("span", message));
  notices.append(notice);
  [...notices.querySelectorAll(".notice:not(.error)")]
    .slice(0, -MOST_NOTICES)
    .forEach((old) => old.remove());
  setTimeout(() => notice.remove(), NOTICE_FOR);
}

/** Shows an error that has no place of its own, until it is dismissed. */
export function notifyError(error) {
  const dismiss = h("button.quiet", { onclick: () => notice.remove() }, "Dismiss");
  const notice = h("p.notice.error", { role: "alert" }, userText(error.message), dismiss);
  document.getElementById("notices").append(notice);
  afterOutage(error, () => notice.remove());
}

/** Clears an error that an outage caused, once the outage is over. */
function afterOutage(error, clear) {
  if (error.isOutage || error.isPending) {
    document.addEventListener("recovered", clear, { once: true });
  }
}

/**
 * Makes a line that shows errors. With `polled`, it stays silent about an outage while the outage
 * banner is up.
 */
export function problemLine({ polled = false } = {}) {
  const element = h("p.problem", { role: "alert" });
  let shown = null;
  const line = {
    element,
    show(error) {
      element.classList.toggle("outage", polled && Boolean(error.isOutage));
      if (error.message === shown) return;
      fill(element, userText((shown = error.message)));
      afterOutage(error, () => shown === error.message && line.clear());
    },
    clear() {
      shown = null;
      fill(element);
    },
  };
  return line;
}

/**
 * Runs what the user asked of `control`, once at a time. A failure goes to `problem` if that is
 * still on the page, else to a notice. The control is not disabled, which would drop its focus.
 */
export async function attempt(control, task, problem) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  problem?.clear();
  try {
    await task();
  } catch (error) {
    if (problem?.element.isConnected) problem.show(error);
    else notifyError(error);
  } finally {
    control.ariaBusy = null;
  }
}
