// What is stored of the items on a page: people's verdicts, and whether they were forgotten.

import { ask } from "./api.js";
import { h, userText } from "./dom.js";
import { poll, QUIET } from "./poll.js";
import { badge } from "./widgets.js";

const EVERY = 2500;
const MOST_IDS = 10_000;

const watchers = new Set();
let stored = new Map();
let asking = false;

export const isForgotten = ({ id, ts = 0 }) => stored.get(id)?.forgotten >= ts;

/** Lists `{ label, yes, source }` for an item, without the verdicts on other content under its id. */
export function verdictsOn({ id, digest }) {
  const { said = {}, digests, sources } = stored.get(id) ?? {};
  const sourceOf = (label) => (Object.hasOwn(sources, label) ? sources[label] : undefined);
  const own = Object.entries(said).filter(([label]) => digests[label] === digest);
  return own.map(([label, yes]) => ({ label, yes, source: sourceOf(label) }));
}

// One request serves all of a page's lists.
const refresh = poll(new AbortController().signal, EVERY, QUIET, async (own) => {
  const items = [...watchers].flatMap((watcher) => watcher.items()).filter(({ digest }) => digest);
  const ids = [...new Set(items.map(({ id }) => id))].slice(0, MOST_IDS);
  asking = true;
  const found = await (ids.length ? ask("verdicts", { item_ids: ids }) : Promise.resolve({})).finally(() => (asking = false));
  own.throwIfAborted();
  stored = new Map(Object.entries(found));
  for (const watcher of watchers) watcher.show();
});
document.addEventListener("changed", refresh);

/**
 * Asks about `items()` now and then, and after each change, and calls `show` with each answer.
 * Returns a function that asks soon.
 */
export function watchVerdicts(signal, items, show) {
  const watcher = { items, show };
  if (!signal.aborted) watchers.add(watcher);
  signal.addEventListener("abort", () => watchers.delete(watcher));
  return () => setTimeout(() => asking || refresh());
}

export function verdictBadges(said) {
  const by = (source) => source && h("small", " by ", userText(source));
  return said.map(({ label, yes, source }) => badge([!yes && "not ", userText(label), by(source)], yes ? "live" : "bad"));
}
