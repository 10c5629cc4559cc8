// The list of items that Search, Discover, Drift and Backfills share.

import { h, userText } from "./dom.js";
import { keyedList } from "./list.js";
import { verdictBadges, watchVerdicts } from "./verdicts.js";
import { itemText } from "./widgets.js";

/** Tells apart the contents that have come under one id. */
export const versionOf = ({ id, digest }) => JSON.stringify([id, digest]);

/**
 * Makes the list. With `tick`, each item has a box, which is ticked if `tick(item)` until the user
 * decides. `beside(item)` follows a text. `ticked` and `unticked` return items.
 */
export function itemList({ tick, beside = () => null } = {}) {
  const element = h("ol.rows.items");
  const chosen = new Map();
  const isTicked = (item) => chosen.get(versionOf(item)) ?? tick?.(item);
  let items = [];

  function render({ item, checked }) {
    const onchange = (event) => chosen.set(versionOf(item), event.target.checked);
    const name = item.text || item.id;
    const box = tick && h("input", { type: "checkbox", "aria-label": name, checked, onchange });
    const id = h("span.origin.id", { title: item.id }, userText(item.id));
    const marks = h("div.tags", verdictBadges(item.said ?? []), beside(item));
    return h("li", h(box ? "label.subject" : "div.subject", box, itemText(item)), id, marks);
  }

  const showRows = keyedList(element, { key: ({ item }) => versionOf(item), render });

  function show(fresh) {
    items = fresh;
    showRows(items.map((item) => ({ item, checked: Boolean(isTicked(item)) })));
  }

  return {
    element,
    show,
    items: () => items,
    ticked: () => items.filter(isTicked),
    unticked: () => items.filter((item) => !isTicked(item)),
    /** Ticks these items, and no others. */
    tickOnly(some) {
      const wanted = new Set(some.map(versionOf));
      for (const key of items.map(versionOf)) chosen.set(key, wanted.has(key));
      showRows([]);
      show(items);
    },
  };
}

/** Keeps the verdicts of `lists()` fresh, and drops forgotten items. The result asks at once. */
export function watchLists(signal, lists) {
  const everyItem = () => lists().flatMap((list) => list.items());
  return watchVerdicts(signal, everyItem, ({ isForgotten, said }) => {
    for (const list of lists()) {
      const kept = list.items().filter((item) => !isForgotten(item));
      list.show(kept.map((item) => ({ ...item, said: [...said(item)] })));
    }
  });
}
