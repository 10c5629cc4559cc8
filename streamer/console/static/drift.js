// How the stream has changed: a banner on every page, and the items behind it.

import { get } from "./api.js";
import { openDialog } from "./dialog.js";
import { topicForm } from "./discover.js";
import { fill, h, userText } from "./dom.js";
import { problemLine } from "./feedback.js";
import { count, number, percent } from "./format.js";
import { itemList, watchLists } from "./item-list.js";
import { keyedList } from "./list.js";
import { poll, QUIET } from "./poll.js";
import { href } from "./router.js";
import { may } from "./status.js";
import { button, empty, heading, labelLink, timeOf, working } from "./widgets.js";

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
  const lists = new WeakMap(); // by card
  const render = (alert) => {
    const list = itemList({ beside: ({ ts }) => timeOf(ts) });
    const element = alertCard(alert, list);
    lists.set(element, list);
    return element;
  };
  const showCards = keyedList(cards, { key, render });
  const checkVerdicts = watchLists(signal, () => [...cards.children].map((card) => lists.get(card)));
  const refresh = poll(signal, EVERY, problem, async (own) => {
    const found = await get("drift", {}, own);
    announce(found);
    showCards(found.alerts);
    checkVerdicts();
    fill(state, found.alerts.length ? advice() : h("div.card", steady(found)));
  });
  document.addEventListener("changed", refresh, { signal });
  return h("div.narrow", heading("Drift"), problem.element, h("div.stack", state, cards));
}

function steady({ compared, newest, earlier }) {
  if (!compared) return empty("Too few items to tell", "It takes about 200.");
  return empty("No drift", `The newest ${number(newest)} items are like ${number(earlier)} earlier ones.`);
}

function advice() {
  const link = h("a", { href: href("settings") }, "Calibrating");
  return h("p.muted", "A topic's alert ends once it has a label. ", link, " accepts the stream as it now is.");
}

function alertCard({ label, keywords, share, before, window, items }, list) {
  list.show(items);
  const title = label ? [labelLink(label), share > before ? " tags more" : " tags less"] : "A new topic";
  const change = ` of the last ${count(window, "item")}, against ${percent(before)} before`;
  return h(
    "section.card",
    h("header", h("h2", title), h("small", userText(keywords.join(", ")))),
    h("p.muted", h("strong.figure", percent(share)), change),
    list.element,
    !label && may("admin") && button("Make a label…", () => makeLabel(list.items(), keywords[0])),
  );
}

function makeLabel(items, name) {
  const { body, accept } = topicForm(items, name);
  openDialog({ title: "A label for this topic", wide: true, body, actions: [{ name: "Accept", run: accept }] });
}
