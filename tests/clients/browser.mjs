// Opens the dashboard in headless Chromium, and fails a test whose page misbehaves.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

/** @import { TestContext } from "node:test" */
/** @import { Browser, BrowserContextOptions, Page } from "playwright-core" */

export function launch() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const executablePath = ["chromium", "chromium-browser", "google-chrome"]
    .flatMap((name) => folders.map((folder) => join(folder, name)))
    .find((path) => existsSync(path));
  if (!executablePath) throw new Error("these tests need chromium on PATH");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/**
 * The test fails on a script error, a console error, an alert, or a request to another origin.
 * @param {TestContext} t
 * @param {Browser} browser
 * @param {string} http The gateway's address.
 * @param {BrowserContextOptions & {choices?: Record<string, string>, topic?: string, expected?: RegExp}} options `expected` excuses
 *   the line that Chromium itself logs for a request that the test makes fail.
 */
export async function open(t, browser, http, { topic, choices = topic ? { topic } : {}, expected, ...options } = {}) {
  const origin = `http://${http}`;
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
  page.setDefaultTimeout(20_000);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on("dialog", (dialog) => faults.push(`a script opened a dialog: ${dialog.message()}`));
  page.on("console", (message) => {
    if (message.type() === "error" && !expected?.test(message.text())) faults.push(message.text());
  });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== origin) faults.push(`a request to ${request.url()}`);
  });
  await page.goto(`${origin}/#${new URLSearchParams(choices)}`);
  t.after(() => page.close());
  return { page, assertClean: () => assert.deepEqual(faults, []) };
}

/**
 * Waits until an element shows some text.
 * @param {Page} page
 * @param {string} selector
 * @param {string | RegExp} text
 */
export async function shows(page, selector, text) {
  try {
    await page.locator(selector).filter({ hasText: text }).first().waitFor();
  } catch (cause) {
    const found = await page.locator(selector).allTextContents();
    throw new Error(`${selector} shows ${JSON.stringify(found)}, not ${text}`, { cause });
  }
}

/**
 * Presses Tab until the focus is on an element.
 * @param {Page} page
 * @param {string} selector
 */
export async function tabTo(page, selector) {
  for (let presses = 0; presses < 40; presses++) {
    await page.keyboard.press("Tab");
    if ((await page.locator(`${selector}:focus`).count()) > 0) return;
  }
  assert.fail(`Tab does not reach ${selector}`);
}

/**
 * @param {Page} page
 * @param {string} pattern
 */
export async function tail(page, pattern) {
  await page.fill("#tail-pattern", pattern);
  await page.press("#tail-pattern", "Enter");
  await shows(page, "#tail-status", "Tailing");
}

/**
 * @param {Page} page
 * @param {string} topic
 * @param {string} payload
 */
export async function publish(page, topic, payload) {
  await page.fill("#publish-topic", topic);
  await page.fill("#publish-payload", payload);
  await page.press("#publish-topic", "Enter");
}
