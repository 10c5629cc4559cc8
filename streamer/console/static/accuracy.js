// What the audits say of a label.

import { h } from "./dom.js";
import { count, percent } from "./format.js";
import { badge } from "./widgets.js";

const TONES = { met: "live", unproven: "awaiting", "out of reach": "bad" };

export const interval = (low, high) => `${percent(low)} to ${percent(high)}`;

export function accuracy({ accuracy: found, target }) {
  return [found ? figures(found) : h("p.muted", UNMEASURED), target && targetLine(target)];
}

const UNMEASURED = "Not measured. An audit gives a first figure after five answers.";

function figures({ precision, low, high, answers, widened, recall, recall_low, recall_high }) {
  const figure = (name, value, ...ends) =>
    h("p.muted", h("strong.figure", percent(value)), ` ${name}, likely ${interval(...ends)}`);
  return [
    figure("precision", precision, low, high),
    recall !== undefined && figure("recall", recall, recall_low, recall_high),
    h(
      "small",
      `From ${count(answers, "answer")}, with 90% intervals.`,
      widened && " They are wider because the label, the model or the stream has changed since.",
    ),
  ];
}

function targetLine({ precision, state, answers_needed: needed, measuring }) {
  const advice = {
    unproven: needed && ` It needs about ${count(needed, "more answer")}.`,
    "out of reach": " No threshold gives it. Teach the label more, then audit again.",
  };
  const name = `Target of ${percent(precision)} `;
  return h("p.target", name, measuring ? badge("measuring") : badge(state, TONES[state]), advice[state]);
}

/** Shows a label's accuracy briefly, for a table's cell. */
export function briefAccuracy({ accuracy: found }) {
  if (!found) return "–";
  const detail = `${interval(found.low, found.high)}, ${count(found.answers, "answer")}`;
  return [percent(found.precision), h("span.description", detail)];
}
