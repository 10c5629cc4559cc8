// The entry point: which view each address shows.

import { backfillsView } from "./backfills.js";
import { deadLettersView } from "./dead-letters.js";
import { discoverView } from "./discover.js";
import { driftView, watchDrift } from "./drift.js";
import { historyView } from "./history.js";
import { labelView } from "./label.js";
import { labelsView } from "./labels.js";
import { auditView, reviewView } from "./review.js";
import { startRouter } from "./router.js";
import { scoreView } from "./score.js";
import { searchView } from "./search.js";
import { settingsView } from "./settings.js";
import { watchStatus } from "./status.js";
import { streamView } from "./stream.js";
import { tryView } from "./try.js";

// Views need to know whether the model reads text or features.
await watchStatus();
watchDrift();

startRouter({
  stream: { title: "Stream", view: streamView },
  labels: { title: "Labels", view: labelsView },
  label: { title: "Label", view: labelView, tab: "labels" },
  review: { title: "Review", view: reviewView },
  audit: { title: "Audit", view: auditView },
  score: { title: "Score", view: scoreView, tab: "audit" },
  discover: { title: "Discover", view: discoverView },
  search: { title: "Search", view: searchView },
  drift: { title: "Drift", view: driftView },
  try: { title: "Try", view: tryView },
  backfills: { title: "Backfills", view: backfillsView },
  "dead-letters": { title: "Dead letters", view: deadLettersView },
  history: { title: "History", view: historyView },
  settings: { title: "Settings", view: settingsView },
});
