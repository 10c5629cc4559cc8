// The access token. It lasts as long as the tab.

import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { field } from "./form.js";

const KEY = "sin-streamer.token";
let asking = null;

export const token = () => sessionStorage.getItem(KEY);

export function signOut() {
  sessionStorage.removeItem(KEY);
  location.reload();
}

/** Resolves once a token has been entered. Requests that are refused together share one prompt. */
export function askForToken() {
  asking ??= prompt().finally(() => (asking = null));
  return asking;
}

async function prompt() {
  const input = h("input", {
    type: "password",
    required: true,
    pattern: "[ -~]+",
    title: "Letters, digits and punctuation, without accents",
    autocomplete: "current-password",
  });
  await openDialog({
    title: "Sign in",
    required: true,
    body: [
      token() && h("p.problem", { role: "alert" }, "The worker refused that token."),
      field("Token", input, "Your own, or SIN_WEB_TOKEN. It is kept until you close this tab."),
    ],
    actions: [{ name: "Continue", run: () => sessionStorage.setItem(KEY, input.value.trim()) }],
  }).closed;
}
