// The items that wait for an answer. They are fetched ahead, so that nobody waits for the worker.

import { get, nonce } from "./api.js";
import { outbox, submit, unsent } from "./outbox.js";
import { loader } from "./poll.js";
import { isForgotten, watchVerdicts } from "./verdicts.js";

const BATCH = 20;
const MOST = 1000;
const REVIEWER = nonce(); // lets the workers give each tab different items

export class ReviewQueue {
  /** The items to ask about. The first is on screen. */
  items = [];
  /** `{ item, answer }`, oldest first. An answer is "yes", "no" or "skip". */
  history = [];
  threshold;
  loading = false;
  failed = false;

  #label;
  #audit;
  #signal;
  #attempt;
  #onChange;
  #passed;
  #outdated = false;

  /** With `audit`, the items are a random sample. */
  constructor(label, audit, signal, problem, onChange) {
    this.#audit = audit;
    this.#label = label;
    this.#signal = signal;
    this.#attempt = loader(signal, problem, () => this.#fetch());
    this.#onChange = onChange;
    this.#passed = new Set(unsent(label).map(({ item }) => item.id));
    // What was just taught changes what the label is unsure of.
    outbox.addEventListener("change", () => this.#afterDelivery(), { signal });
    const shown = () => [...this.items, ...this.history.map(({ item }) => item)];
    watchVerdicts(signal, shown, () => {
      this.items = this.items.filter((item) => !isForgotten(item));
      this.history = this.history.filter(({ item }) => !isForgotten(item));
      onChange();
    });
  }

  get saving() {
    return unsent(this.#label).length;
  }

  answer(answer) {
    const item = this.items.shift();
    if (!item) return;
    this.#passed.add(item.id);
    this.history.push({ item, answer });
    if (answer !== "skip") this.#submit(item, answer);
    if (this.items.length < BATCH / 4) this.load();
    this.#onChange();
  }

  undo() {
    if (!this.history.length) return;
    const { item, answer } = this.history.pop();
    this.#passed.delete(item.id);
    this.items.unshift(item);
    if (answer !== "skip") this.#submit(item, "undo");
    this.#onChange();
  }

  /** Offers the skipped items again. */
  restart() {
    for (const { item, answer } of this.history)
      if (answer === "skip") this.#passed.delete(item.id);
    this.history = this.history.filter(({ answer }) => answer !== "skip");
    this.load();
  }

  /** Fetches more items. A call during a request is made after that request. */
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
    const [route, reviewer] = this.#audit ? ["audit"] : ["review", REVIEWER];
    const fields = { label: this.#label, limit, reviewer };
    const { items, threshold } = await get(route, fields, this.#signal);
    this.failed = false;
    // The item on screen stays: the next key is meant for it.
    const shown = this.items.slice(0, 1);
    const fresh = items.filter(({ id }) => !this.#passed.has(id) && id !== shown[0]?.id);
    this.items = [...shown, ...fresh];
    this.threshold = threshold;
    this.#onChange();
  }

  #submit(item, answer) {
    submit(item, this.#label, answer, this.#audit ? "audit" : "answers");
  }

  #afterDelivery() {
    if (this.saving) this.#onChange();
    else this.load();
  }
}
