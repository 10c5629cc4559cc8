// The entry point: which page each address shows.

import { backfillsView } from "./backfills.js";
import { deadLettersView } from "./dead-letters.js";
import { historyView } from "./history.js";
import { homeView } from "./home.js";
import { labelView } from "./label.js";
import { labelsView } from "./labels.js";
import { auditView, reviewView } from "./review.js";
import { startRouter } from "./router.js";
import { scoreView } from "./score.js";
import { searchView } from "./search.js";
import { settingsView } from "./settings.js";
import { watchStatus } from "./status.js";
import { streamView } from "./stream.js";
import { topicsView } from "./topics.js";
import { tryView } from "./try.js";

// Views need to know whether the model reads text or features.
await watchStatus();

startRouter({
  home: { tab: "Home", title: "Next steps", view: homeView },
  stream: { tab: "Stream", title: "Stream", view: streamView },
  backfills: { tab: "Stream", title: "Backfills", view: backfillsView },
  "dead-letters": { tab: "Stream", title: "Dead letters", view: deadLettersView },
  labels: { tab: "Labels", title: "Labels", view: labelsView },
  label: { tab: "Labels", title: "Label", view: labelView, unlisted: true },
  try: { tab: "Labels", title: "Try", view: tryView },
  history: { tab: "Labels", title: "History", view: historyView },
  topics: { tab: "Find", title: "Topics", view: topicsView },
  search: { tab: "Find", title: "Search", view: searchView },
  review: { tab: "Review", title: "Review", view: reviewView },
  audit: { tab: "Review", title: "Audit", view: auditView, unlisted: true },
  score: { tab: "Review", title: "Score", view: scoreView },
  settings: { tab: "Settings", title: "Settings", view: settingsView },
});
