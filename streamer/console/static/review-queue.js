// The items that wait for an answer. It runs ahead of the worker, so that nobody waits for it.

import { get } from "./api.js";
import { outbox, submit, unsent } from "./outbox.js";
import { loader } from "./poll.js";

const BATCH = 20;
const MOST = 1000;

export class ReviewQueue {
  /** The first is on screen. */
  items = [];
  /** `{ item, answer }`, oldest first. An answer is "yes", "no" or "skip". */
  history = [];
  threshold;
  loading = false;
  failed = false;

  #label;
  #signal;
  #attempt;
  #onChange;
  #passed;
  #outdated = false;

  constructor(label, signal, problem, onChange) {
    this.#label = label;
    this.#signal = signal;
    this.#attempt = loader(signal, problem, () => this.#fetch());
    this.#onChange = onChange;
    this.#passed = new Set(unsent(label).map(({ item }) => item.id));
    // What was just taught changes what the label is unsure of.
    outbox.addEventListener("change", () => this.#afterDelivery(), { signal });
    document.addEventListener("recovered", () => this.failed && this.load(), { signal });
  }

  get saving() {
    return unsent(this.#label).length;
  }

  answer(answer) {
    const item = this.items.shift();
    if (!item) return;
    this.#passed.add(item.id);
    this.history.push({ item, answer });
    if (answer !== "skip") submit(item, this.#label, answer);
    if (this.items.length < BATCH / 4) this.load();
    this.#onChange();
  }

  undo() {
    if (!this.history.length) return;
    const { item, answer } = this.history.pop();
    this.#passed.delete(item.id);
    this.items.unshift(item);
    if (answer !== "skip") submit(item, this.#label, "retract");
    this.#onChange();
  }

  /** Offers the skipped items again. */
  restart() {
    for (const { item, answer } of this.history)
      if (answer === "skip") this.#passed.delete(item.id);
    this.history = this.history.filter(({ answer }) => answer !== "skip");
    this.load();
  }

  /** One request at a time: a call during one is made after it. */
  async load() {
    this.#outdated = true;
    if (this.loading) return;
    this.loading = true;
    this.#onChange();
    while (this.#outdated && !this.#signal.aborted) {
      this.#outdated = false;
      this.failed = !(await this.#attempt());
    }
    this.loading = false;
    this.#onChange();
  }

  async #fetch() {
    // The worker offers skipped items again, and those whose answers it has not got.
    const skipped = this.history.filter(({ answer }) => answer === "skip").length;
    const limit = Math.min(BATCH + skipped + this.saving, MOST);
    const { items, threshold } = await get("review", { label: this.#label, limit }, this.#signal);
    // The item on screen stays: the next key is meant for it.
    const shown = this.items.slice(0, 1);
    const fresh = items.filter(({ id }) => !this.#passed.has(id) && id !== shown[0]?.id);
    this.items = [...shown, ...fresh];
    this.threshold = threshold;
    this.#onChange();
  }

  #afterDelivery() {
    if (this.saving) this.#onChange();
    else this.load();
  }
}
