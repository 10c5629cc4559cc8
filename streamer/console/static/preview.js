// What a label would tag among recent items, before it is approved or its settings are changed.

import { interval } from "./accuracy.js";
import { get } from "./api.js";
import { histogram, precisionChart } from "./charts.js";
import { openDialog } from "./dialog.js";
import { fill, h } from "./dom.js";
import { notify, problemLine } from "./feedback.js";
import * as format from "./format.js";
import { debounced, loader } from "./poll.js";
import { may } from "./status.js";
import { badge, empty, itemText, labelName, stateWords, working } from "./widgets.js";

const LIMIT = 200;
const STEP = 0.001;

export function preview(label) {
  const name = label.receipt.label;
  const problem = problemLine();
  const slider = h("input", { type: "range", min: STEP, max: 1, step: STEP, oninput: slide });
  const [share, chart, reading] = [h("p.muted", { role: "status" }), h("div"), h("output")];
  const audited = h("div");
  const controls = h(
    "div.preview",
    { hidden: true },
    share,
    chart,
    h("label", slider, h("span", "Threshold ", reading)),
    audited,
  );
  const items = h("div", working("Scoring recent items…"));
  let { revision } = label;
  let answer;
  let chosen; // undefined until the slider has moved

  function show(threshold, tagged) {
    const { sampled, scores } = answer;
    const part = `${format.number(tagged)} of ${format.count(sampled, "recent item")}`;
    fill(share, h("strong.figure", format.percent(tagged / sampled)), " would be tagged: ", part);
    fill(chart, histogram(scores, threshold ?? scores[tagged - 1] ?? 1));
    fill(reading, threshold?.toFixed(3) ?? "not set");
    fill(audited, answer.curve?.length > 0 && byAudits(answer.curve, threshold));
    const passing = answer.items.filter(({ score }) => chosen === undefined || score >= chosen);
    fill(items, scoredList(passing, tagged));
  }

  // The share follows at once. The items that a lower threshold adds must be fetched.
  function slide() {
    chosen = slider.valueAsNumber;
    show(chosen, answer.scores.filter((score) => score >= chosen).length);
    loadSoon();
  }

  async function change(route, fields) {
    const receipt = await label.change(route, fields, revision);
    ({ revision } = label);
    return receipt;
  }

  async function setThreshold() {
    if (chosen === undefined) throw new Error("the threshold has not changed: move the slider");
    await change("set", { threshold: chosen });
    notify(labelName(name), ` has the threshold ${chosen}.`);
  }

  // Approving also saves the threshold that was previewed.
  async function approve() {
    if (chosen !== undefined) await setThreshold();
    notify(labelName(name), ` ${stateWords(await change("approve"))}.`);
  }

  const { signal } = openDialog({
    title: ["Preview ", labelName(name)],
    wide: true,
    body: [problem.element, controls, items],
    actions: [
      may("admin") && label.receipt.awaiting_approval && { name: "Approve", run: approve },
      may("admin") && { name: "Set threshold", run: setThreshold },
    ],
  });
  const load = loader(signal, problem, async (own) => {
    const threshold = chosen;
    const fresh = await get("preview", { label: name, threshold, limit: LIMIT }, own);
    if (threshold !== chosen) return;
    answer = fresh;
    if (!answer.sampled) return fill(items, empty("No recent items", "Send some, and look again."));
    controls.hidden = false;
    if (chosen === undefined) slider.value = answer.threshold ?? 0;
    show(answer.threshold, answer.tagged);
  });
  const loadSoon = debounced(load, 500);
  load();
}

/** Shows the recent items that `{ always, never }` would add to a label's tags, or take away. */
export function previewPatterns(name, patterns) {
  const problem = problemLine();
  const result = h("div", working("Scoring recent items…"));
  const title = ["Try patterns for ", labelName(name)];
  const { signal } = openDialog({ title, wide: true, body: [problem.element, result] });
  loader(signal, problem, async (own) => {
    const fields = { label: name, ...patterns, limit: LIMIT };
    const { sampled, changes } = await get("preview", fields, own);
    const { gained, lost, items } = changes;
    const row = (item) =>
      h("li", item.tagged ? badge("gains", "live") : badge("loses", "bad"), itemText(item));
    const rest = gained + lost - items.length;
    const counts = `${format.number(gained)} would gain the tag and ${format.number(lost)} lose it`;
    fill(
      result,
      h("p.muted", { role: "status" }, `Of ${format.count(sampled, "recent item")}, ${counts}.`),
      h(
        "ol.rows.scored.scrolling",
        { tabindex: 0, "aria-label": "Items that would change" },
        items.map(row),
        rest > 0 && h("li.muted", `and ${format.number(rest)} more`),
      ),
    );
  })();
}

function byAudits(curve, threshold = 0) {
  const point = curve.findLast((each) => each.threshold >= threshold - 1e-6) ?? curve[0];
  const { precision, low, high, answers } = point;
  const basis = `likely ${interval(low, high)}, from ${format.count(answers, "answer")}`;
  return [
    h("p.muted", h("strong.figure", format.percent(precision)), ` precision here, ${basis}`),
    precisionChart(curve, point),
  ];
}

function scoredList(items, tagged) {
  const row = (item) => h("li", h("span.number", format.score(item.score)), itemText(item));
  const rest = tagged - items.length;
  return h(
    "ol.rows.scored.scrolling",
    { tabindex: 0, "aria-label": "Items that would be tagged" },
    items.map(row),
    rest > 0 && h("li.muted", `and ${format.number(rest)} more`),
    !tagged && h("li.muted", "No recent item scores this high."),
  );
}
