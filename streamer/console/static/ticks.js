// A list of items, each with a tick box.

import { h, userText } from "./dom.js";
import { keyedList } from "./list.js";
import { itemText } from "./widgets.js";

/** Makes the list. `beside(item)` follows a text; `ticked` and `unticked` return items. */
export function tickList({ checked = false, beside = () => null } = {}) {
  const element = h("ol.rows.ticks");
  const boxes = new Map();
  let items = [];

  function render(item) {
    const box = h("input", { type: "checkbox", "aria-label": item.text || item.id });
    box.checked = boxes.get(item.id)?.checked ?? checked;
    boxes.set(item.id, box);
    const id = h("span.origin.id", userText(item.id));
    return h("li", h("label", box, itemText(item)), id, beside(item));
  }

  const showRows = keyedList(element, { key: ({ id }) => id, render });
  return {
    element,
    items: () => items,
    ticked: () => items.filter(({ id }) => boxes.get(id).checked),
    unticked: () => items.filter(({ id }) => !boxes.get(id).checked),
    clear: () => boxes.forEach((box) => (box.checked = false)),
    show: (fresh) => showRows((items = fresh)),
  };
}
