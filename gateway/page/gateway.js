// Requests to the gateway. URLs are relative, so the page works under a proxy's prefix.

import { reason } from "./format.js";
import { askForToken, currentToken } from "./token.js";

/** A frozen gateway keeps its connections open, so only a timeout finds it out. */
const TIMEOUT_MS = 10_000;

/** The gateway answered, with an error. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   * @param {string} code Empty if the answer was not the gateway's own.
   */
  constructor(status, message, code) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
    this.status = status;
    this.code = code;
  }
}

/** @param {unknown} error */
export function needsToken(error) {
  if (!(error instanceof Refusal) || error.code.startsWith("user_") || mayHaveTakenEffect(error)) return false;
  return [401, 403].includes(error.status);
}

/**
 * Only the gateway's own refusal shows that a call did nothing.
 * @param {unknown} error
 */
export function mayHaveTakenEffect(error) {
  if (!(error instanceof Refusal)) return true;
  return error.code === "outcome_unknown" || (error.code === "" && error.status >= 500);
}

/**
 * @param {string} route
 * @param {Record<string, string>} query Empty values are left out.
 * @param {RequestInit} init
 */
export async function request(route, query = {}, init = {}) {
  const headers = new Headers(init.headers);
  // `Authorization` is left to the user of a space, or to a proxy.
  if (currentToken()) headers.set("Rootcast-Token", currentToken());
  const search = Object.entries(query)
    .filter(([, value]) => value !== "")
    .map(([name, value]) => `${name}=${encodeURIComponent(value)}`)
    .join("&");
  const url = search ? `${route}?${search}` : route;
  const response = await fetch(url, { ...init, headers, cache: "no-store" }).catch((cause) => {
    throw new Error("The gateway does not answer", { cause });
  });
  if (response.ok) return response;
  // A proxy's error is not the gateway's JSON.
  const body = await response.json().catch(() => null);
  throw new Refusal(
    response.status,
    String(body?.message ?? `HTTP status ${response.status}`),
    String(body?.error ?? ""),
  );
}

/**
 * @param {string} route
 * @param {Record<string, string>} query
 */
export async function getJson(route, query = {}) {
  return (await request(route, query, { signal: AbortSignal.timeout(TIMEOUT_MS) })).json();
}

/**
 * Tries again for as long as the gateway wants another token and the visitor gives one.
 * @template T
 * @param {() => Promise<T>} attempt
 */
export async function withToken(attempt) {
  for (;;) {
    const tried = currentToken();
    try {
      return await attempt();
    } catch (error) {
      if (!needsToken(error)) throw error;
      if (tried === currentToken() && !(await askForToken(reason(error)))) throw error;
    }
  }
}
