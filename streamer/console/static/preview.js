// What a label would tag among recent items, before it is approved or its settings are changed.

import { interval } from "./accuracy.js";
import { get } from "./api.js";
import { histogram, precisionChart } from "./charts.js";
import { openDialog } from "./dialog.js";
import { fill, h } from "./dom.js";
import { notify, problemLine } from "./feedback.js";
import * as format from "./format.js";
import { itemList } from "./item-list.js";
import { debounced, loader } from "./poll.js";
import { may } from "./status.js";
import { badge, empty, labelName, stateWords, working } from "./widgets.js";

const PAGE = 100;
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
  const [placeholder, items] = [h("div", working("Scoring recent items…")), h("div.scrolling")];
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
    list.show({ items: passing, total: tagged });
    fill(placeholder, !tagged && h("p.muted", "No recent item scores this high."));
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
    body: [problem.element, controls, placeholder, items],
    actions: [
      may("admin") && label.receipt.awaiting_approval && { name: "Approve", run: approve },
      may("admin") && { name: "Set threshold", run: setThreshold },
    ],
  });
  const list = itemList("Items that would be tagged", signal, {
    async fetch(limit) {
      answer = await get("preview", { label: name, threshold: chosen, limit }, signal);
      return { items: answer.items, total: answer.tagged };
    },
    page: PAGE,
    label: () => name,
    beside: ({ score }) => h("span.number.muted", format.score(score)),
  });
  fill(items, list.element);
  const load = loader(signal, problem, async (own) => {
    const threshold = chosen;
    const fresh = await get("preview", { label: name, threshold, limit: list.limit }, own);
    if (threshold !== chosen) return;
    answer = fresh;
    if (!answer.sampled) return fill(placeholder, empty("No recent items", "Send some, and look again."));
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
  const [summary, items] = [h("div", working("Scoring recent items…")), h("div.scrolling")];
  const title = ["Try patterns for ", labelName(name)];
  const { signal } = openDialog({ title, wide: true, body: [problem.element, summary, items] });

  async function fetch(limit) {
    const { sampled, changes } = await get("preview", { label: name, ...patterns, limit }, signal);
    const counts = `${format.number(changes.gained)} would gain the tag and ${format.number(changes.lost)} lose it`;
    fill(summary, h("p.muted", { role: "status" }, `Of ${format.count(sampled, "recent item")}, ${counts}.`));
    return { items: changes.items, total: changes.gained + changes.lost };
  }

  const beside = ({ tagged }) => (tagged ? badge("gains", "live") : badge("loses", "bad"));
  const list = itemList("Items that would change", signal, { fetch, page: PAGE, label: () => name, beside });
  fill(items, list.element);
  loader(signal, problem, async () => list.show(await fetch(PAGE)))();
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
