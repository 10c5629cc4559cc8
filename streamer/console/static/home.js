// What is most worth doing next. The worker words each step, and this page adds its control.

import { teach } from "./annotate.js";
import { get, post } from "./api.js";
import { contentBox, contentNoun, typedItems } from "./content.js";
import { openDialog } from "./dialog.js";
import { fill, h, userText } from "./dom.js";
import { problemLine } from "./feedback.js";
import { field, form } from "./form.js";
import { keyedList } from "./list.js";
import { changeModel, startTuning } from "./model.js";
import { poll } from "./poll.js";
import { go, href } from "./router.js";
import { may, status } from "./status.js";
import { proposalForm } from "./topics.js";
import { button, empty, heading, working } from "./widgets.js";

const [SOON, SELDOM] = [3000, 60_000]; // a look at a busy stream takes the worker seconds
const [PAGE, MOST] = [10, 1000];

const link = (name, path, fields) => h("a.button", { href: href(path, fields) }, name);
const forAdmins = (control) => (step) => may("admin") && control(step);
const reviewing = ({ label }) => link("Review", "review", { label });
const searching = (step) =>
  status.features ? reviewing(step) : link("Find examples", "search", { q: step.label, label: step.label });

const CONTROLS = {
  "first label": forAdmins(firstLabel),
  send: forAdmins(sending),
  backfill: () => link("Backfill…", "backfills"),
  "dead letters": () => link("See them", "dead-letters"),
  approve: ({ label }) => link("Preview…", "label", { name: label, preview: 1 }),
  "new topic": proposing,
  rate: reviewing,
  "dead label": searching,
  "narrow label": (step) => (step.proposal ? proposing(step) : reviewing(step)),
  suspects: () => link("Check them", "review"),
  examples: (step) => [link("Type some", "label", { name: step.label }), searching(step)],
  topic: proposing,
  audit: ({ label }) => link("Audit", "audit", { label }),
  calibrate: forAdmins(() => button("Calibrate", () => changeModel("calibrate", {}))),
  tune: forAdmins(() => button("Tune", () => startTuning().then(() => go("settings")))),
};

export function homeView(query, signal) {
  const problem = problemLine({ polled: true });
  const list = h("ol.rows.steps", { "aria-label": "Next steps" });
  const rest = h("div", working("Looking at the stream…"));
  const showRows = keyedList(list, { key: ({ kind, what }) => `${kind} ${what}`, render: row });
  let [limit, isEmpty] = [PAGE, false];

  const refresh = poll(signal, () => (isEmpty ? SOON : SELDOM), problem, async (own) => {
    const { steps, total } = await get("advice", { limit }, own);
    isEmpty = steps.some(({ kind }) => kind === "send");
    showRows(steps);
    const more = limit < MOST && button("Show more", showMore, { class: "quiet" });
    fill(
      rest,
      !total && empty("Nothing needs doing", h("a", { href: href("stream") }, "Watch the stream")),
      total > steps.length && h("p.more", `The first ${steps.length} of ${total} `, more),
    );
  });

  function showMore() {
    limit = Math.min(4 * limit, MOST);
    return refresh();
  }

  document.addEventListener("changed", refresh, { signal });
  return h("div.narrow", heading("Next steps"), problem.element, h("div.card.flush", list, rest));
}

function row(step) {
  const typical = step.proposal && h("p.typical", userText(step.proposal.examples[0].text));
  const words = h("div.grow", h("h2", userText(step.what)), h("p.muted", userText(step.why)), typical);
  return h("li", words, CONTROLS[step.kind](step));
}

function proposing({ what, proposal }) {
  return button(proposal.part_of ? "Teach them…" : "Name it…", () => {
    const life = new AbortController();
    const { closed } = openDialog({ title: userText(what), wide: true, ...proposalForm(proposal, life.signal, () => {}) });
    closed.then(() => life.abort());
  });
}

function firstLabel() {
  const name = h("input", { required: true, dir: "auto" });
  const box = contentBox({ rows: 5 });
  const run = () => teach(typedItems(box.value), name.value.trim(), "yes");
  const fields = [field("Name", name), field("Examples, one a line", box)];
  return form(fields, [{ name: "Teach the label", run }]);
}

function sending({ command }) {
  const box = contentBox({ rows: 2 });

  async function run() {
    await post("items", { items: typedItems(box.value).map(({ id, content }) => ({ id, ...content })) });
    go("stream");
  }

  const hint = ["For a file, run ", h("code", `sin-streamer ${command}`), "."];
  return form(field(`${contentNoun()} to tag, one item a line`, box, hint), [{ name: "Send", run }]);
}
