// What the worker says of itself, and the banner for when it cannot serve.

import { get } from "./api.js";
import { say } from "./dom.js";
import { poll } from "./poll.js";

const EVERY = 3000;
const PATIENCE = 15_000;

/** The latest answer of `GET /api/status`. */
export let status = {};

/** Polls the status, and fires "recovered" after an outage. Resolves after the first try. */
export function watchStatus() {
  return new Promise((resolve) => {
    const banner = {
      clear: () => resolve(announce(trouble())),
      show: (error) => resolve(announce(unreachable(error))),
    };
    poll(new AbortController().signal, EVERY, banner, async (signal) => {
      status = await get("status", {}, signal, PATIENCE);
      describe();
    });
  });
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
