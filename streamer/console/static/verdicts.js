// What is stored of the items on a page: people's verdicts, and whether they were forgotten.

import { ask } from "./api.js";
import { userText } from "./dom.js";
import { poll, QUIET } from "./poll.js";
import { badge } from "./widgets.js";

const EVERY = 2500;

/**
 * Asks about `items()` now and then, and after each change. `show` gets `isForgotten(item)` and
 * `said(item)`, a Map from labels to true or false, without the verdicts on other content under
 * the item's id. Returns a function that asks at once.
 */
export function watchVerdicts(signal, items, show) {
  const refresh = poll(signal, EVERY, QUIET, async (own) => {
    const ids = [...new Set(items().map(({ id }) => id))];
    if (!ids.length) return;
    const stored = new Map(Object.entries(await ask("verdicts", { item_ids: ids })));
    own.throwIfAborted();
    show({
      isForgotten: ({ id, ts = 0 }) => stored.get(id)?.forgotten >= ts,
      said({ id, digest }) {
        const { said = {}, digests } = stored.get(id) ?? {};
        return new Map(Object.entries(said).filter(([label]) => digests[label] === digest));
      },
    });
  });
  document.addEventListener("changed", refresh, { signal });
  return refresh;
}

/** Shows verdicts, given as pairs of a label and true or false. */
export const verdictBadges = (said) =>
  said.map(([label, yes]) => badge([!yes && "not ", userText(label)], yes ? "live" : "bad"));
