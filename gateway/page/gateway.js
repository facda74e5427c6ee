// Requests to the gateway. URLs are relative, so the page works under a proxy's prefix.

import { reason } from "./format.js";
import { askForToken, currentToken } from "./token.js";

/** A frozen gateway keeps its connections open, so only a timeout finds it out. */
const PATIENCE_MS = 10_000;

/** The gateway answered, with an error. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
    this.status = status;
  }
}

/** @param {unknown} error */
export function needsToken(error) {
  return error instanceof Refusal && (error.status === 401 || error.status === 403);
}

/**
 * @param {string} route
 * @param {Record<string, string>} query Empty values are left out.
 * @param {RequestInit} init
 */
export async function request(route, query = {}, init = {}) {
  const search = Object.entries(query)
    .filter(([, value]) => value !== "")
    .map(([name, value]) => `${name}=${encodeURIComponent(value)}`)
    .join("&");
  const headers = new Headers(init.headers);
  if (currentToken()) headers.set("Authorization", `Bearer ${currentToken()}`);
  const url = search ? `${route}?${search}` : route;
  const response = await fetch(url, { ...init, headers, cache: "no-store" }).catch((cause) => {
    throw new Error("The gateway does not answer", { cause });
  });
  if (response.ok) return response;
  // A proxy's error is not the gateway's JSON.
  const body = await response.json().catch(() => null);
  throw new Refusal(response.status, String(body?.message ?? `HTTP status ${response.status}`));
}

/**
 * @param {string} route
 * @param {Record<string, string>} query
 */
export async function getJson(route, query = {}) {
  return (await request(route, query, { signal: AbortSignal.timeout(PATIENCE_MS) })).json();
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
