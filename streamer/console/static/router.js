// Hash routing, as in `#/label?name=sourdough`.
//
// A view is `(query, signal) => element`. Its signal aborts when the user leaves, which ends its
// requests, polls and listeners.

import { fill, h } from "./dom.js";

/** The address of a view. Empty fields are left out. */
export function href(path, fields = {}) {
  const query = String(new URLSearchParams(Object.entries(fields).filter(([, value]) => value)));
  return `#/${path}${query && "?"}${query}`;
}

export function go(path, fields) {
  location.hash = href(path, fields);
}

/** Keeps a view's state in the address, for reload and Back, without showing it anew. */
export function remember(path, fields) {
  history.replaceState(null, "", href(path, fields));
}

/**
 * Shows the view for each address from now on. The first route is the default, and the first of
 * each tab is that tab's. A page's heading links to the others of its tab, unless they are unlisted.
 */
export function startRouter(routes) {
  const main = document.querySelector("main");
  const listed = Object.keys(routes).filter((path) => !routes[path].unlisted);
  const tabs = Map.groupBy(listed, (path) => routes[path].tab);
  const link = (path, name, current) => h("a", { href: href(path), "aria-current": current && "page" }, name);
  let visit;

  function show() {
    const [, asked, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
    const path = Object.hasOwn(routes, asked) ? asked : Object.keys(routes)[0];
    const { title, view, tab } = routes[path];

    visit?.abort();
    visit = new AbortController();
    for (const dialog of document.querySelectorAll("dialog:not(.required)")) dialog.close();
    const links = [...tabs].map(([name, [first]]) => link(first, name, name === tab));
    fill(document.querySelector(".masthead nav"), links);
    document.title = `${title} · sin-streamer`;
    main.replaceChildren(view(Object.fromEntries(new URLSearchParams(query)), visit.signal));
    const pages = tabs.get(tab);
    const heading = main.querySelector("h1");
    if (pages.length > 1 && heading?.textContent === title) {
      const others = h("nav.pages", { "aria-label": "Pages" });
      heading.replaceWith(others);
      fill(others, pages.map((page) => (page === path ? heading : link(page, routes[page].title))));
    }
    (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  addEventListener("hashchange", show);
  show();
}
