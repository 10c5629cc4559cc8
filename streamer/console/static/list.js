// Lists that are shown again and again without disturbing whoever is using them.

const controlsOf = (row) => [row, ...row.querySelectorAll("a, button, input")];

/**
 * Returns a function that makes `parent` show the given entries. The row of an unchanged entry
 * stays as it is. That of a changed one is given to `update` if there is one, else rendered anew.
 */
export function keyedList(parent, { key, render, update }) {
  let rows = new Map();

  function rowFor(entry, old) {
    const state = JSON.stringify(entry);
    if (old?.state === state) return old;
    const node = (update && old?.node) || render(entry);
    update?.(node, entry);
    return { node, state };
  }

  return (entries) => {
    const focus = findFocus(rows);
    rows = new Map(entries.map((entry) => [key(entry), rowFor(entry, rows.get(key(entry)))]));
    const nodes = [...rows.values()].map((row) => row.node);
    arrange(parent, nodes);
    if (focus && !parent.contains(document.activeElement)) {
      const row = rows.get(focus.key)?.node ?? nodes[focus.position] ?? nodes.at(-1);
      if (row) controlsOf(row)[focus.control]?.focus({ preventScroll: true });
    }
  };
}

function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  nodes.forEach((node, position) => {
    const there = parent.children[position] ?? null;
    if (there !== node) parent.insertBefore(node, there);
  });
}

function findFocus(rows) {
  for (const [position, [key, { node }]] of [...rows].entries()) {
    const control = controlsOf(node).indexOf(document.activeElement);
    if (control >= 0) return { key, position, control };
  }
  return null;
}
