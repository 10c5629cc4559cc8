// Small charts. Their text is HTML, so only the bars stretch.

import { h } from "./dom.js";
import * as format from "./format.js";

const DAY = 86_400_000;
const BINS = 50;

/** Draws columns of `{ value, title, faint }`. Null leaves a gap; 0 keeps its baseline. */
function columns(kind, description, entries) {
  const top = Math.max(...entries.map(({ value }) => value)) || 1;
  const bars = entries.map(({ value, title, faint }, x) => {
    if (value === null) return null;
    const height = Math.max((100 * value) / top, kind === "sparkline" ? 5 : 1);
    const box = { x: x + 0.12, width: 0.76, y: 100 - height, height };
    return h("rect", { ...box, class: (faint || !value) && "faint" }, title && h("title", title));
  });
  const frame = { viewBox: `0 0 ${entries.length || 1} 100`, preserveAspectRatio: "none" };
  return h(`svg.${kind}`, { ...frame, role: "img", "aria-label": description }, bars);
}

const axis = (...ticks) =>
  h(
    "div.axis",
    ticks.map((tick) => h("span", tick)),
  );

const peak = (steps) => format.percent(Math.max(0, ...steps.map(({ share }) => share)));

export function sparkline(steps) {
  const entries = steps.map(({ share }) => ({ value: share }));
  return columns("sparkline", `Share of items, at most ${peak(steps)}`, entries);
}

export function rateChart(steps) {
  const [first, last] = [steps[0].start, steps.at(-1).start];
  const when = last - first > DAY / 2 ? format.dayAndMinute : format.minute;
  const entries = steps.map(({ start, sampled, tagged, share }) => ({
    value: sampled ? share : null,
    title: `${when(start)}: ${format.percent(share)}, ${tagged} of ${format.number(sampled)}`,
  }));
  return h(
    "figure",
    axis(peak(steps)),
    columns("chart", `Share of items over time, at most ${peak(steps)}`, entries),
    axis(when(first), when(steps[steps.length >> 1].start), "now"),
  );
}

/** Draws a histogram of scores. Heights are logarithmic, or the low scores would hide the rest. */
export function histogram(scores, threshold) {
  const binOf = (score) => Math.min(Math.floor(score * BINS), BINS - 1);
  const counts = new Array(BINS).fill(0);
  for (const score of scores) counts[binOf(score)] += 1;
  const entries = counts.map((items, bin) => ({
    value: items ? Math.log1p(items) : null,
    title: `${format.count(items, "item")} from ${format.score(bin / BINS)}`,
    faint: bin < binOf(threshold),
  }));
  return columns("chart", "The scores of recent items", entries);
}

/** Precision with its interval, against the share of items tagged. `chosen` is marked. */
export function precisionChart(curve, chosen) {
  const most = curve.at(-1).share;
  const x = ({ share }) => (100 * share) / most;
  const path = (points, name) => points.map((each) => `${x(each)},${100 - 100 * each[name]}`);
  const band = [...path(curve, "high"), ...path(curve.toReversed(), "low")];
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" };
  return h(
    "figure",
    axis("precision 100%"),
    h(
      "svg.chart.curve",
      { ...frame, "aria-label": "Precision against the share of items tagged" },
      h("path.band", { d: `M${band.join("L")}Z` }),
      h("path.estimate", { d: `M${path(curve, "precision").join("L")}` }),
      h("line", { x1: x(chosen), x2: x(chosen), y1: 0, y2: 100 }),
    ),
    axis("0%", "share of items tagged", format.percent(most)),
  );
}

/** A score on the way from 0 to 1, with a mark at the threshold if there is one. */
export function gauge(score, threshold) {
  const mark = threshold !== undefined && placed(h("span.mark"), threshold, 0);
  return h("span.gauge", { "aria-hidden": "true" }, placed(h("span.bar"), 0, score), mark);
}

/** A bar for each of `{ name, value, hint }`, left or right of zero. */
export function barChart(entries, reach = 0) {
  const values = entries.map(({ value }) => value);
  const low = Math.min(0, ...values);
  const range = Math.max(reach, ...values) - low || 1;
  const rows = entries.map(({ name, value, hint }) => {
    const bar = h("span.bar", { "data-negative": value < 0 });
    placed(bar, (Math.min(value, 0) - low) / range, Math.abs(value) / range);
    const track = h("span.gauge", bar, placed(h("span.mark"), -low / range, 0));
    return h(
      "tr",
      h("th", { title: hint }, name),
      h("td", track),
      h("td.number", value.toFixed(2)),
    );
  });
  return h("table.bars", h("tbody", rows));
}

function placed(element, left, width) {
  element.style.left = `${100 * left}%`;
  if (width) element.style.width = `${100 * width}%`;
  return element;
}
