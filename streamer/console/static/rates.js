// How often labels tag.

import { get } from "./api.js";
import { poll } from "./poll.js";
import { select } from "./widgets.js";

const EVERY = 10_000;
const SPANS = { hour: "Last hour", day: "Last day", week: "Last week" };

const sum = (values) => values.reduce((total, value) => total + value, 0);

class Rates {
  constructor({ starts, sampled, tagged }) {
    this.starts = starts;
    this.sampled = sampled;
    this.total = sum(sampled);
    this.tagged = new Map(Object.entries(tagged));
  }

  /** The share of all sampled items that had the label's tag. */
  share(receipt) {
    return this.total ? sum(this.#series(receipt)) / this.total : 0;
  }

  /** For each step its `start`, `sampled`, `tagged` and `share`. */
  steps(receipt) {
    const series = this.#series(receipt);
    return this.starts.map((start, step) => {
      const [sampled, tagged] = [this.sampled[step], series[step] ?? 0];
      return { start, sampled, tagged, share: sampled ? tagged / sampled : 0 };
    });
  }

  #series(receipt) {
    return this.tagged.get(receipt.label) ?? [];
  }
}

export const NO_RATES = new Rates({ starts: [], sampled: [], tagged: {} });

/** Polls the rates, and gives them to `show`. Returns the control that chooses their span. */
export function watchRates(signal, problem, show) {
  const span = select(SPANS, "hour", { "aria-label": "Span of time" });
  const refresh = poll(signal, EVERY, problem, async (own) => {
    show(new Rates(await get("rates", { span: span.value }, own)));
  });
  span.addEventListener("change", refresh);
  document.addEventListener("changed", refresh, { signal });
  return span;
}
