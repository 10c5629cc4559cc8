// Input that could not be used, and sending it again.

import { get, post } from "./api.js";
import { openDialog } from "./dialog.js";
import { fill, h, userText } from "./dom.js";
import { notify, problemLine } from "./feedback.js";
import { field } from "./form.js";
import { count, number } from "./format.js";
import { keyedList } from "./list.js";
import { debounced, poll } from "./poll.js";
import { may } from "./status.js";
import { badge, button, empty, heading, timeOf, working } from "./widgets.js";

const EVERY = 10_000;
const [PAGE, MOST] = [50, 1000];

export function deadLettersView(query, signal) {
  const problem = problemLine({ polled: true });
  const filter = h("input", {
    type: "search",
    placeholder: "Search reasons and messages",
    "aria-label": "Filter by reason or message",
    oninput: debounced(() => refresh()),
  });
  const list = h("ol.rows.letters");
  const placeholder = h("div", working("Reading the dead letters…"));
  const more = button("Show more", showMore, { class: "quiet", hidden: true });
  const all = button("Resend all…", () => confirmAll(reason(), resend), { hidden: true });
  const away = button("Dismiss all…", () => confirmDismissal(reason(), dismiss), { hidden: true });
  const dismissed = h("input", { type: "checkbox", onchange: () => refresh() });
  const render = (letter) => row(letter, resend, dismiss);
  const showRows = keyedList(list, { key: ({ id }) => id, render });
  const reason = () => filter.value.trim() || undefined;
  let limit = PAGE;

  const refresh = poll(signal, EVERY, problem, async (own) => {
    const fields = { limit, search: reason(), dismissed: dismissed.checked };
    const letters = await get("dead-letters", fields, own);
    showRows(letters);
    fill(placeholder, !letters.length && none(reason()));
    more.hidden = letters.length < limit || limit === MOST;
    all.hidden = away.hidden = !(letters.length && may("admin"));
  });

  function showMore() {
    limit = Math.min(2 * limit, MOST);
    return refresh();
  }

  async function dismiss(fields) {
    const { dismissed: total } = await post("dead-letters/dismiss", fields);
    notify(`Dismissed ${count(total, "dead letter")}.`);
    await refresh();
  }

  async function resend(fields) {
    const outcome = await post("dead-letters/resend", fields);
    await refresh();
    report(outcome);
  }

  return h(
    "div",
    heading("Dead letters"),
    h("div.toolbar", filter, h("label.line", dismissed, "Show dismissed"), h("div.tools", away, all)),
    problem.element,
    h("div.card.flush", list, placeholder),
    more,
  );
}

function none(reason) {
  if (reason) return empty("No dead letter matches", "No reason or message holds that text.");
  return empty("No dead letters", "Input that cannot be used appears here, with its reason.");
}

function row(letter, resend, dismiss) {
  const { id, topic, partition, offset, index, reason, payload, resent, failed, dismissed } = letter;
  const element = index === undefined ? "" : `, element ${index}`;
  return h(
    "li",
    h(
      "div.line",
      h("strong", userText(reason)),
      failed && badge("failed again", "bad"),
      resent && badge("resent", "live"),
      dismissed && badge("dismissed"),
      may("admin") && h(
        "div.tools",
        button("Correct…", () => correct(letter, resend), { class: "quiet" }),
        button("Resend", () => resend({ ids: [id] }), { class: "quiet" }),
        !dismissed && button("Dismiss", () => dismiss({ ids: [id] }), { class: "quiet" }),
      ),
    ),
    payload && h("pre", userText(payload)),
    h("small", timeOf(letter.ts ?? letter.written), ` · ${topic}, partition ${partition}, offset ${offset}${element}`),
  );
}

/** Reports a resend. It throws unless all were taken, which keeps a correction's dialog open. */
function report({ sent, refused, skipped }) {
  const skips = Object.values(skipped);
  const failures = [
    refused.length > 0 && `${number(refused.length)} failed again: ${refused[0].reason}`,
    skips.length > 0 && `${number(skips.length)} skipped: ${skips[0]}`,
  ].filter(Boolean);
  if (failures.length) throw new Error(`${number(sent)} sent; ${failures.join("; ")}`);
  notify(`Sent ${count(sent, "message")} again.`);
}

function correct(letter, resend) {
  const box = h("textarea.code", { rows: 10, required: true, spellcheck: "false" });
  box.value = wholePayload(letter);
  const hint = letter.truncated && "Only the start was kept: paste the whole message.";
  openDialog({
    title: "Correct and resend",
    wide: true,
    body: [h("blockquote", userText(letter.reason)), field("Message", box, hint)],
    actions: [{ name: "Resend", run: () => resend({ ids: [letter.id], payload: box.value }) }],
  });
}

/** Decodes the whole message: a letter's `payload` holds only its start. */
function wholePayload({ payload_b64: encoded, payload }) {
  if (!encoded) return payload ?? "";
  return new TextDecoder().decode(Uint8Array.from(atob(encoded), (byte) => byte.charCodeAt(0)));
}

const which = (search) => ["The dead letters", search && [" that hold ", h("code", userText(search))]];

function confirmDismissal(search, dismiss) {
  openDialog({
    title: "Dismiss all?",
    body: h("p", which(search), " leave this list. They stay in their topic."),
    actions: [{ name: "Dismiss all", run: () => dismiss({ all: true, search }) }],
  });
}

function confirmAll(search, resend) {
  openDialog({
    title: "Resend all?",
    body: h("p", which(search), " go back unchanged, except those resent or dismissed."),
    actions: [{ name: "Resend all", run: () => resend({ all: true, search }) }],
  });
}
