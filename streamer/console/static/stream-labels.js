// Beside the stream: the labels that fire most, and those that are not live yet.

import { watchLabels } from "./catalogue.js";
import { sparkline } from "./charts.js";
import { h } from "./dom.js";
import { problemLine } from "./feedback.js";
import * as format from "./format.js";
import { newLabel } from "./label-actions.js";
import { keyedList } from "./list.js";
import { NO_RATES, watchRates } from "./rates.js";
import { may } from "./status.js";
import { button, card, empty, labelLink, progress, stateBadge } from "./widgets.js";

const MOST = 8;

export function busiestLabels(signal) {
  const labelsProblem = problemLine({ polled: true });
  const ratesProblem = problemLine({ polled: true });
  const [firingList, waitingList] = [h("ul.rows.brief"), h("ul.rows.brief")];
  const key = ({ label }) => label;
  const showFiring = keyedList(firingList, { key, render: firingRow });
  const showWaiting = keyedList(waitingList, { key, render: waitingRow });
  let [receipts, rates] = [null, NO_RATES];

  function show() {
    if (!receipts) return;
    const busiest = receipts
      .filter(({ state }) => state === "live")
      .map((receipt) => ({ receipt, share: rates.share(receipt) }))
      .sort((a, b) => b.share - a.share)
      .slice(0, MOST);
    const nearest = receipts
      .filter(({ state }) => state === "collecting")
      .sort((a, b) => a.needed - a.positives - (b.needed - b.positives))
      .slice(0, MOST);
    showFiring(
      busiest.map(({ receipt, share }) => ({
        label: receipt.label,
        share,
        steps: rates.steps(receipt),
      })),
    );
    showWaiting(nearest);
    none.hidden = busiest.length > 0;
    waiting.hidden = !nearest.length;
  }

  watchLabels(signal, labelsProblem, (fresh) => {
    receipts = fresh;
    show();
  });
  const span = watchRates(signal, ratesProblem, (fresh) => {
    rates = fresh;
    show();
  });
  const none = empty("No label is live", "Create one, and teach it a few examples.");
  const waiting = card("Collecting", waitingList);
  none.hidden = waiting.hidden = true;

  return h(
    "aside",
    h("header.heading", h("div.tools", may("admin") && button("New label…", newLabel))),
    labelsProblem.element,
    ratesProblem.element,
    h("div.stack", card("Tagging most", [firingList, none], span), waiting),
  );
}

function firingRow({ label, share, steps }) {
  return h("li", labelLink(label), sparkline(steps), h("span.number", format.percent(share)));
}

function waitingRow(receipt) {
  const standing = receipt.awaiting_approval ? stateBadge(receipt) : progress(receipt);
  return h("li", labelLink(receipt.label), standing);
}
