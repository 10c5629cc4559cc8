// What is stored of the items on a page: people's verdicts, and whether they were forgotten.

import { ask } from "./api.js";
import { poll, QUIET } from "./poll.js";

const EVERY = 2500;

/**
 * Asks about `items()` now and then, and after each change. `show` gets `isForgotten(item)` and
 * `said(item)`, a Map from labels to true or false. Returns a function that asks at once.
 */
export function watchVerdicts(signal, items, show) {
  const refresh = poll(signal, EVERY, QUIET, async (own) => {
    const ids = [...new Set(items().map(({ id }) => id))];
    if (!ids.length) return;
    const stored = new Map(Object.entries(await ask("verdicts", { item_ids: ids })));
    own.throwIfAborted();
    show({
      isForgotten: ({ id, ts = 0 }) => stored.get(id)?.forgotten >= ts,
      said: ({ id }) => new Map(Object.entries(stored.get(id)?.said ?? {})),
    });
  });
  document.addEventListener("changed", refresh, { signal });
  return refresh;
}
