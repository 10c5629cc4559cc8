// The worker's HTTP API; see docs/reference/api.md.

import { askForToken, token } from "./token.js";

const PATIENCE = 120_000;

export class ApiError extends Error {
  /** `status` is 0 when no answer came. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  /** Whether the same request may work later. 502 is a proxy's word for a worker that is down. */
  get isOutage() {
    return [0, 502, 503].includes(this.status);
  }
}

/** Fields that are undefined are left out. Once `signal` aborts, this never returns an answer. */
export async function get(route, fields = {}, signal, patience) {
  const body = await request(withQuery(route, fields), { signal }, patience);
  const answer = JSON.parse(await body.text());
  signal?.throwIfAborted();
  return answer;
}

/** Takes no signal: a change goes through even if the user moves on. */
export async function post(route, fields, patience) {
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(fields) };
  const body = await request(route, options, patience);
  return JSON.parse(await body.text());
}

/** Saves an answer as a file. A plain link could not carry the token. */
export async function download(route, fields, name) {
  const url = URL.createObjectURL(await request(withQuery(route, fields), {}));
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
    if (response.status !== 401) throw new ApiError(await reason(response, body), response.status);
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

async function reason(response, body) {
  const fallback = `the worker answered ${response.status} ${response.statusText}`;
  try {
    return JSON.parse(await body.text()).error ?? fallback;
  } catch {
    return fallback;
  }
}
