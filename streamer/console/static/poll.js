// Loading data so that an old answer never lands on top of a newer one.

const RETRY_WITHIN = 4000;

/** A `problem` that shows nothing, for background polls: other requests report an outage. */
export const QUIET = { show() {}, clear() {} };

/**
 * Returns a function that runs `task(signal)`, aborting the run before it. `problem` shows what
 * went wrong. It resolves to whether the run succeeded, and runs again after an outage.
 */
export function loader(signal, problem, task) {
  let latest;
  let interrupted = false;
  const load = async () => {
    interrupted = false;
    latest?.abort();
    latest = new AbortController();
    const own = AbortSignal.any([signal, latest.signal]);
    try {
      await task(own);
      if (!own.aborted) problem.clear();
      return true;
    } catch (error) {
      if (own.aborted) return false;
      interrupted = Boolean(error.isOutage);
      problem.show(error);
      return false;
    }
  };
  document.addEventListener("recovered", () => interrupted && load(), { signal });
  return load;
}

/**
 * Runs `task(signal)` now, and again `every` milliseconds after each run ends, while the tab is
 * visible. `every` may be a function. Returns a function that starts afresh at once.
 */
export function poll(signal, every, problem, task) {
  const load = loader(signal, problem, task);
  let timer;
  let runs = 0;
  let overdue = false;

  async function refresh() {
    clearTimeout(timer);
    if (signal.aborted) return;
    overdue = false;
    const run = ++runs;
    const succeeded = await load();
    if (run !== runs) return;
    const pause = typeof every === "function" ? every() : every;
    timer = setTimeout(whenVisible, succeeded ? pause : Math.min(pause, RETRY_WITHIN));
  }

  function whenVisible() {
    overdue = true;
    if (!document.hidden) refresh();
  }

  document.addEventListener("visibilitychange", () => overdue && whenVisible(), { signal });
  refresh();
  return refresh;
}

/** Calls `action` once calls have stopped for a moment. */
export function debounced(action, milliseconds = 300) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}
