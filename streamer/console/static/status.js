// What the worker says of itself, and the banner for when it cannot serve.

import { get } from "./api.js";
import { fill, h, say, userText } from "./dom.js";
import { poll } from "./poll.js";
import { signOut } from "./token.js";

const EVERY = 3000;
const PATIENCE = 15_000;
const ROLES = ["viewer", "reviewer", "admin"];

/** The latest answer of `GET /api/status`. */
export let status = {};

/** Whether the user has at least this role. Where no token is needed, everyone is an admin. */
export const may = (role) => ROLES.indexOf(status.role ?? "admin") >= ROLES.indexOf(role);

/** Polls the status, and fires "recovered" after an outage. Resolves after the first try. */
export function watchStatus() {
  return new Promise((resolve) => {
    const banner = {
      clear: () => resolve(announce(trouble())),
      show: (error) => resolve(announce(unreachable(error))),
    };
    poll(new AbortController().signal, EVERY, banner, async (signal) => {
      const { user, role } = status;
      status = await get("status", {}, signal, PATIENCE);
      if (status.user !== user || status.role !== role) showUser();
      describe();
    });
  });
}

/** Says who is signed in, and has the view drawn again with the controls of their role. */
function showUser() {
  const leave = h("button.quiet", { onclick: signOut }, "Sign out");
  const who = status.user && [userText(status.user), `, ${status.role} `, leave];
  fill(document.getElementById("user"), who);
  dispatchEvent(new Event("hashchange"));
}

function trouble() {
  if (!status.broker) return "The Kafka broker does not answer. The console resumes when it does.";
  if (!status.ready) return `The worker is not ready: ${status.reasons.join("; ")}.`;
  return "";
}

function unreachable(error) {
  if (error.isOutage) return "The worker does not answer. The console resumes when it does.";
  return `The worker refuses this page: ${error.message}`;
}

function announce(text) {
  say(document.getElementById("outage"), text);
  const wasDown = document.body.classList.contains("down");
  document.body.classList.toggle("down", Boolean(text));
  if (wasDown && !text) document.dispatchEvent(new Event("recovered"));
}

function describe() {
  const { prefix, model, exclusive, features } = status;
  const facts = [
    `topics ${prefix}.*`,
    model && `model ${model}`,
    features && `${features} features`,
    exclusive && "exclusive",
  ];
  say(document.getElementById("cluster"), facts.filter(Boolean).join(" · "));
}
