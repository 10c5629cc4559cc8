// How the stream has changed: a banner on every page, and the items behind it.

import { get } from "./api.js";
import { fill, h, userText } from "./dom.js";
import { problemLine } from "./feedback.js";
import { count, number, percent } from "./format.js";
import { keyedList } from "./list.js";
import { poll, QUIET } from "./poll.js";
import { href } from "./router.js";
import { empty, heading, itemText, labelLink, timeOf, working } from "./widgets.js";

const EVERY = 10_000;
const [BANNER_AFTER, BANNER_EVERY] = [5000, 120_000]; // checking for drift takes seconds on a fast stream

let announced = 0;

function announce({ alerts }) {
  if (alerts.length === announced) return;
  announced = alerts.length;
  const link = h("a", { href: href("drift") }, `See ${count(announced, "change")}`);
  fill(document.getElementById("drifting"), announced > 0 && h("p", "The stream has changed.", link));
}

export function watchDrift() {
  const look = async (signal) => announce(await get("drift", {}, signal));
  setTimeout(() => poll(new AbortController().signal, BANNER_EVERY, QUIET, look), BANNER_AFTER);
}

export function driftView(query, signal) {
  const problem = problemLine({ polled: true });
  const [cards, state] = [h("div.stack"), h("div", working("Comparing the newest items…"))];
  const key = ({ label, items }) => label ?? items[0]?.id;
  const showCards = keyedList(cards, { key, render: alertCard });
  poll(signal, EVERY, problem, async (own) => {
    const found = await get("drift", {}, own);
    announce(found);
    showCards(found.alerts);
    fill(state, found.alerts.length ? advice() : h("div.card", steady(found)));
  });
  return h("div.narrow", heading("Drift"), problem.element, h("div.stack", state, cards));
}

function steady({ compared, newest, earlier }) {
  if (!compared) return empty("Too few items to tell", "It takes about 200.");
  return empty("No drift", `The newest ${number(newest)} items are like ${number(earlier)} earlier ones.`);
}

function advice() {
  const link = (path, text) => h("a", { href: href(path) }, text);
  return h(
    "p.muted",
    [link("discover", "Discover"), " proposes a label for a new topic. "],
    [link("settings", "Calibrating"), " accepts the stream as it now is."],
  );
}

function alertCard({ label, keywords, share, before, window, items }) {
  const title = label ? [labelLink(label), share > before ? " tags more" : " tags less"] : "A new topic";
  const change = ` of the last ${count(window, "item")}, against ${percent(before)} before`;
  return h(
    "section.card",
    h("header", h("h2", title), h("small", userText(keywords.join(", ")))),
    h("p.muted", h("strong.figure", percent(share)), change),
    h("ol.rows", items.map((item) => h("li", itemText(item), timeOf(item.ts)))),
  );
}
