// Calibrating the cluster's model on its recent items, tuning it on the examples, and undoing either.

import { get, post } from "./api.js";
import { fill, h, userText } from "./dom.js";
import { notify, problemLine } from "./feedback.js";
import { form } from "./form.js";
import { count } from "./format.js";
import { poll } from "./poll.js";
import { may } from "./status.js";
import { button, card } from "./widgets.js";

const [EVERY, BUSY] = [10_000, 1500];
const UNDER_WAY = ["waiting", "running", "switching"];
const CHANGES = {
  loaded: "loaded a backup",
  calibrated: "calibrated the model",
  rejected: "rejected a calibration that tagged the examples worse",
  undone: "undid the calibration",
  erased: "erased forgotten items from the model",
  pruned: "pruned a calibration",
  tuned: "tuned the model",
  "tuning rejected": "rejected a tuning that tagged the examples no better",
  untuned: "undid the tuning",
};
const PATIENCE = 900_000; // long texts take minutes to encode, and many labels to relearn

/** Builds the body of the calibration card. */
export function calibration(signal) {
  const problem = problemLine({ polled: true });
  const summary = h("p", { role: "status" });
  const history = h("ul.muted");
  const controls = form(
    h("small", "Every worker relearns its labels and then switches. Tagging goes on meanwhile."),
    [
      { name: "Calibrate from the stream", run: () => changeModel("calibrate", {}) },
      { name: "Undo calibration", run: () => changeModel("calibrate", { undo: true }) },
    ],
  );
  const undo = controls.querySelectorAll("button")[1];
  undo.hidden = true;

  function show(state) {
    fill(summary, describe(state));
    fill(history, state.changes.map(entry).reverse());
    undo.hidden = !state.calibrated;
  }

  const refresh = poll(signal, EVERY, problem, async (own) => show(await get("calibrate", {}, own)));
  document.addEventListener("changed", refresh, { signal });
  return [problem.element, summary, history, may("admin") && controls];
}

/** Sends a change of the model, and says so once all workers have switched. */
export async function changeModel(route, fields) {
  notify(`The workers now tag with model ${(await post(route, fields, PATIENCE)).model}.`);
}

export const startTuning = () => post("tune", {});

/** Builds the tuning card, which is hidden if the model cannot be tuned. */
export function tuningCard(signal) {
  const problem = problemLine({ polled: true });
  const [summary, bar] = [h("p", { role: "status" }), h("progress", { "aria-label": "Progress" })];
  const start = button("Tune on the examples", startTuning);
  const cancel = button("Cancel tuning", () => post("tune/cancel", {}));
  const undo = button("Undo tuning", () => changeModel("tune", { undo: true }));
  const hint = h("small", "It takes minutes, and is kept only if it tags held-out examples better. Tagging goes on.");
  const controls = may("admin") && [hint, h("div.actions", start, cancel, undo)];
  const element = card("Tuning", h("div.stack.tight", problem.element, summary, bar, controls));
  let busy = false;
  element.hidden = true;

  const refresh = poll(signal, () => (busy ? BUSY : EVERY), problem, async (own) => {
    const state = await get("tune", {}, own);
    const { job } = state;
    busy = UNDER_WAY.includes(job?.state);
    fill(summary, describeTuning(state));
    if (job?.total) bar.value = (job.done ?? 0) / job.total;
    else bar.removeAttribute("value");
    [element.hidden, bar.hidden, start.hidden] = [!state.tunable, !busy, busy];
    [cancel.hidden, undo.hidden] = [!busy || job.state === "switching", busy || !state.tuned];
  });
  document.addEventListener("changed", refresh, { signal });
  return element;
}

function describeTuning({ tuned, tuned_on: tunedOn, examples, suggested, relearning, job }) {
  if (job?.state === "waiting") return "The tuning waits for an adapter.";
  if (job?.state === "running") return `${job.step ?? "Tuning"}…`;
  if (job?.state === "switching") return `The workers switch after relearning ${count(relearning, "more label")}.`;
  const standing = tuned ? `Tuned on ${count(tunedOn, "example")}.` : "The model is not tuned.";
  const outcome = job?.summary && [` The last tuning ${job.state === "failed" ? "failed" : "said"}: `, userText(job.summary)];
  return [standing, suggested && ` There are ${count(examples, "example")} now, so a tuning should help.`, outcome];
}

function entry({ ts, source, action }) {
  return h("li", `${new Date(ts).toLocaleString()}: `, userText(source), ` ${CHANGES[action]}.`);
}

function describe({ calibrated, items, ts, relearning, automatic, suggested }) {
  if (relearning) return `The workers switch after relearning ${count(relearning, "more label")}.`;
  if (calibrated) return `Fitted to ${count(items, "item")} on ${new Date(ts).toLocaleString()}.`;
  if (automatic) return "The model is as it was deployed. It will fit itself to the stream.";
  const advice = suggested ? " There are enough recent items, and calibrating improves tags." : "";
  return `The model is as it was deployed.${advice}`;
}
