// Numbers and times, as people read them.

export const number = (value) => value.toLocaleString("en");

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const score = (value) => value.toFixed(value > 0 && value < 0.01 ? 3 : 2);

export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return `${(100 * share).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;
}

/** The time of day, to the second if that is today, else with the date. */
export function time(ts) {
  const date = new Date(ts);
  if (date.toDateString() !== new Date().toDateString()) return dayAndMinute(ts);
  return date.toLocaleTimeString([], { timeStyle: "medium", hourCycle: "h23" });
}

export function minute(ts) {
  return new Date(ts).toLocaleTimeString([], { timeStyle: "short", hourCycle: "h23" });
}

export function dayAndMinute(ts) {
  return `${new Date(ts).toLocaleDateString([], { day: "numeric", month: "short" })} ${minute(ts)}`;
}
