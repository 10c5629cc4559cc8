// Fitting the cluster's model to its recent items, and undoing that.

import { get, post } from "./api.js";
import { fill, h, userText } from "./dom.js";
import { notify, problemLine } from "./feedback.js";
import { form } from "./form.js";
import { count } from "./format.js";
import { poll } from "./poll.js";
import { href } from "./router.js";
import { may } from "./status.js";

const EVERY = 10_000;
const CHANGES = {
  loaded: "loaded a backup",
  calibrated: "calibrated the model",
  rejected: "rejected a calibration that tagged the examples worse",
  undone: "undid the calibration",
  erased: "erased forgotten items from the model",
  pruned: "pruned a calibration",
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
      { name: "Calibrate from the stream", run: () => change({}) },
      { name: "Undo calibration", run: () => change({ undo: true }) },
    ],
  );
  const undo = controls.querySelectorAll("button")[1];
  undo.hidden = true;

  function show(state) {
    fill(summary, describe(state));
    fill(history, state.changes.map(entry).reverse());
    undo.hidden = !state.calibrated;
  }

  async function change(fields) {
    const state = await post("calibrate", fields, PATIENCE);
    show(state);
    notify(`The workers now tag with model ${state.model}.`);
  }

  poll(signal, EVERY, problem, async (own) => show(await get("calibrate", {}, own)));
  return [problem.element, summary, history, may("admin") && controls];
}

/** A line that appears if the cluster would gain from calibrating. */
export function calibrationHint(signal) {
  const link = h("a", { href: href("settings") }, "Calibrate it in Settings");
  const hint = h("p.muted", { hidden: true }, "The model is not fitted to this stream. ", link, ".");
  // Ignore a failure: the page reports an outage by itself, and the hint is optional.
  get("calibrate", {}, signal).then(
    ({ suggested }) => (hint.hidden = !(suggested && may("admin"))),
    () => {},
  );
  return hint;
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
