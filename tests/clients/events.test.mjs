// Event streams in a real browser, against the real binary.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { after, test } from "node:test";
import { launch, open, shows } from "./browser.mjs";
import { configFile, run, startGateway } from "./rootcast.mjs";

const browser = await launch();
after(() => browser.close());

test("an EventSource keeps trying while the gateway is full, and then gets a gap and the messages", async (t) => {
  const site = await startGateway(t);
  const config = await configFile(t, `[gateway]\nmax_connections = 1\norigins = ["http://${site.http}"]`);
  const { http, addr } = await startGateway(t, "--config", config);
  const holder = connect(Number(new URL(`http://${http}`).port), "127.0.0.1");
  t.after(() => holder.destroy());
  await once(holder, "connect");

  const { page } = await open(t, browser, site.http, { bypassCSP: true });
  const seen = await page.evaluateHandle((url) => {
    const seen = { errors: 0, types: /** @type {string[]} */ ([]) };
    const source = new EventSource(url);
    source.onerror = () => seen.errors++;
    source.onmessage = (event) => seen.types.push(JSON.parse(event.data).type);
    return seen;
  }, `http://${http}/v1/subscribe?topic=t`);
  await page.waitForFunction((seen) => seen.errors >= 2, seen);
  holder.destroy();
  await page.waitForFunction((seen) => seen.types.length === 1, seen);
  await run(["pub", "t", "hello", "--join", addr], "");
  await page.waitForFunction((seen) => seen.types.length === 2, seen);
  assert.deepEqual(await seen.evaluate((seen) => seen.types), ["gap", "message"]);
});

test("a link on another site opens the dashboard, and does not subscribe", async (t) => {
  const [site, { http }] = await Promise.all([startGateway(t), startGateway(t)]);
  /** @param {string} path */
  const follow = async (path) => {
    const { page } = await open(t, browser, site.http.replace("127.0.0.1", "localhost"));
    const answered = page.waitForResponse(`http://${http}${path}`);
    await page.evaluate((url) => location.assign(url), `http://${http}${path}`);
    return { page, status: (await answered).status() };
  };
  assert.equal((await follow("/v1/subscribe?topic=t")).status, 403);
  await shows((await follow("/")).page, "#link", "Live");
});

test("a tail that is stopped leaves no subscription behind", async (t) => {
  const { http } = await startGateway(t, "--config", await configFile(t, '[gateway]\nresume_time = "1h"'));
  const { page, assertClean } = await open(t, browser, http);
  await page.fill("#tail-pattern", "t");
  await page.press("#tail-pattern", "Enter");
  await shows(page, "#tail-status", "Tailing");
  await page.click("#tail-stop");

  const deadline = AbortSignal.timeout(20_000);
  const publish = () => fetch(`http://${http}/v1/publish?topic=t`, { method: "POST", signal: deadline });
  let status = "";
  while (status !== "no_subscribers") ({ status } = await (await publish()).json());
  assertClean();
});
