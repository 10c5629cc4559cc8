// The worker's HTTP API; see docs/reference/api.md.

import { askForToken, token } from "./token.js";

const PATIENCE = 120_000;

// What the pages call the API's fields, and plain words for what its validation says of them.
const FIELD_NAMES = {
  q: "search",
  like: "id",
  item_id: "id",
  item_ids: "list of ids",
  not_item_ids: "list of ids",
  ids: "selection",
  items: "list of items",
  labels: "list of labels",
  annotations: "list of examples",
  answers: "list of answers",
  into: "other label",
  shots: "number of examples needed",
  precision: "precision target",
  since: "start",
  payload: "message",
  data: "file",
};
const PLAIN_WORDS = [
  [/^\w+ should have at least 1 (character|item)\b.*|^field required$/, "is empty"],
  [/^\w+ should have at most (\d+) characters?$/, "is too long: keep it to $1 characters"],
  [/^\w+ should have at most (\d+) item.*/, "is too long: give up to $1 at a time"],
  [/^input should be less than or equal to /, "can be at most "],
  [/^input should be greater than or equal to /, "must be at least "],
  [/^input should be a valid integer.*/, "must be a whole number"],
  [/^input should be a (valid|finite) number.*/, "must be a number"],
  [/^(input|string|list|dictionary|value) should /, "must "],
];

export class ApiError extends Error {
  /** `status` is 0 when no answer came. `own` is false if a proxy gave it, and not the worker. */
  constructor(message, status, own = false) {
    super(message);
    this.status = status;
    this.own = own;
  }

  /** Whether the same request may work later. */
  get isOutage() {
    if (this.own) return this.status === 503;
    return this.status >= 500 || [0, 408, 429].includes(this.status);
  }

  /** Whether the change is stored, and only not applied yet. */
  get isPending() {
    return this.own && this.status === 504;
  }
}

/** Makes a random token, by which the worker tells a repeated request from a new one. */
export const nonce = () => crypto.getRandomValues(new Uint32Array(3)).join("-");

/** Sends a GET, without the undefined fields. It throws if `signal` has aborted. */
export async function get(route, fields = {}, signal, patience) {
  const body = await request(withQuery(route, fields), { signal }, patience);
  const answer = JSON.parse(await body.text());
  signal?.throwIfAborted();
  return answer;
}

/** Sends a change, which leaving the view does not abort, then fires the "changed" event. */
export async function post(route, fields, patience) {
  const answer = await ask(route, fields, patience);
  document.dispatchEvent(new Event("changed"));
  return answer;
}

/** Sends a POST that changes nothing. */
export async function ask(route, fields, patience) {
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(fields) };
  const body = await request(route, options, patience);
  return JSON.parse(await body.text());
}

/** Saves an answer as a file. A plain link could not carry the token. */
export async function download(route, fields, name) {
  save(await request(withQuery(route, fields), {}), name);
}

export function save(blob, name) {
  const url = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), PATIENCE);
}

function withQuery(route, fields) {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return given.length ? `${route}?${new URLSearchParams(given)}` : route;
}

async function request(route, options, patience = PATIENCE) {
  for (;;) {
    const sent = token();
    const { response, body } = await exchange(route, options, sent, patience);
    if (response.ok) return body;
    if (response.status !== 401) throw await failure(response, body);
    if (token() === sent) await askForToken();
  }
}

async function exchange(route, { signal, headers, ...options }, bearer, patience) {
  try {
    const response = await fetch(`api/${route}`, {
      ...options,
      headers: { ...headers, ...(bearer && { Authorization: `Bearer ${bearer}` }) },
      signal: AbortSignal.any([AbortSignal.timeout(patience), signal].filter(Boolean)),
      cache: "no-store",
    });
    return { response, body: await response.blob() };
  } catch {
    signal?.throwIfAborted();
    throw new ApiError("the worker does not answer", 0);
  }
}

async function failure({ status, statusText, headers }, body) {
  const other = new ApiError(`the worker could not be reached (${status} ${statusText})`, status);
  try {
    const { error } = JSON.parse(await body.text());
    return headers.has("X-Sin-Streamer") ? new ApiError(plain(error), status, true) : other;
  } catch {
    return other;
  }
}

/** Rewords an error that starts with a path, as in `annotations.0.labels.0: a label is blank`. */
function plain(message) {
  const [, path, rest] = message.match(/^([a-z_]+(?:\.[^\s:]+)*): (.*)$/s) ?? [];
  if (!path) return message;
  const wording = PLAIN_WORDS.find(([pattern]) => pattern.test(rest));
  if (!wording) return rest;
  const field = path.split(".").findLast((part) => /^[a-z_]+$/.test(part));
  return `the ${FIELD_NAMES[field] ?? field.replaceAll("_", " ")} ${rest.replace(...wording)}`;
}
