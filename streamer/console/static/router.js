// Hash routing, as in `#/label?name=sourdough`.
//
// A view is `(query, signal) => element`. Its signal aborts when the user leaves, which ends its
// requests, polls and listeners.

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

/** Shows the view for each address from now on. The first route is the default. */
export function startRouter(routes) {
  const main = document.querySelector("main");
  let visit;

  function show() {
    const [, asked, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
    const path = Object.hasOwn(routes, asked) ? asked : Object.keys(routes)[0];
    const { title, view, tab = path } = routes[path];

    visit?.abort();
    visit = new AbortController();
    for (const dialog of document.querySelectorAll("dialog:not(.required)")) dialog.close();
    for (const link of document.querySelectorAll(".masthead nav a")) {
      link.ariaCurrent = link.hash === href(tab) ? "page" : null;
    }
    document.title = `${title} · sin-streamer`;
    main.replaceChildren(view(Object.fromEntries(new URLSearchParams(query)), visit.signal));
    (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  addEventListener("hashchange", show);
  show();
}
