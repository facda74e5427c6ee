// The dashboard in a real browser, against the real binary.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launch, open, publish, shows, tabTo, tail } from "./browser.mjs";
import { ANY_PORT, configFile, run, start, startGateway } from "./rootcast.mjs";

const browser = await launch();
after(() => browser.close());

test("the demo's tree heals when its root is crashed from the page, and nothing is lost", async (t) => {
  const { http } = await start(t, "demo", "--http", ANY_PORT);
  const { page, assertClean } = await open(t, browser, http, { reducedMotion: "reduce" });
  const figure = async (/** @type {string} */ name) =>
    Number((await page.locator("#demo-counts div", { hasText: name }).locator("dd").innerText()).replaceAll(",", ""));

  await shows(page, "#tree-status", "Whole: 15 subscribers, 1 publisher");
  assert.equal(await page.locator("#ring .mark.alive").count(), 16);
  const root = await page.getAttribute("#tree .root", "data-node");

  await page.click("#crash-root");
  await page.locator(`#tree .missing[data-node="${root}"]`).waitFor();
  await shows(page, "#tree-status", /Repairing: no root, \d+ orphan/);
  await page.locator(`#ring .doomed[data-node="${root}"]`).waitFor();
  await shows(page, "#tree-status", /Whole: 1[45] subscribers/);
  assert.notEqual(await page.getAttribute("#tree .root", "data-node"), root);

  // Nothing is proven until what was published during the repair has arrived at every subscriber.
  const published = await figure("Published");
  await page.waitForFunction((before) => {
    const values = [...document.querySelectorAll("#demo-counts dd")].map((dd) => dd.textContent?.replaceAll(",", ""));
    const [, published, , behind] = values.map(Number);
    return behind < published - before;
  }, published);
  assert.deepEqual(await Promise.all(["Crashes", "Lost", "Duplicated", "Out of order"].map(figure)), [1, 0, 0, 0]);
  await shows(page, "#plot-messages .key", /delivered[1-9]/);
  await shows(page, "#plot-latency h2", "Receipt latency");
  assertClean();
});

test("markup, control characters and binary stay text", async (t) => {
  const { http } = await startGateway(t);
  const topic = `<img src=x onerror=alert(1)>/<b>&amp;"#?+%`;
  const payload = "<script>alert(2)</script><img src=x onerror=alert(3)>";
  const { page, assertClean } = await open(t, browser, http, { topic, viewport: { width: 360, height: 700 } });
  await shows(page, "#tree-empty", topic);
  await tail(page, "**");

  await publish(page, topic, payload);
  await shows(page, "#receipt", "Complete: 1 subscriber");
  await shows(page, "#tail li", payload);
  assert.equal(await page.textContent("#tail .topic"), topic);
  assert.equal(await page.textContent("#tail .payload"), payload);

  for (const body of ["a\u202eb\u001b[2J\n", new Uint8Array([0xff, 0, 0x3c, 1]), "x".repeat(1_000_000)]) {
    await fetch(`http://${http}/v1/publish?topic=${"long".repeat(200)}`, { method: "POST", body });
  }
  await shows(page, "#tail li", "a\\u{202e}b\\u{1b}[2J\\n");
  await shows(page, "#tail li", "ff 00 3c 01 binary, 4 B");
  await shows(page, "#tail li", "x… 1,000,000 characters");
  assert.equal(await page.locator("main img, main script, #tail b").count(), 0);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  assertClean();
});

test("an ordinary cluster works by keyboard alone, and has no crash control", async (t) => {
  const { http, addr, id } = await startGateway(t);
  const member = await start(t, "sub", "keys/a", "--listen", ANY_PORT, "--join", addr);
  const guest = await start(t, "sub", "keys/a", "--join", addr);
  const { page, assertClean } = await open(t, browser, http);
  const { keyboard } = page;
  await shows(page, "#summary", "2 members · 1 guest");
  assert.equal(await page.getAttribute("#ring .guest", "data-node"), guest.id);

  await tabTo(page, "#ring");
  for (const next of [id, member.id, guest.id].sort()) {
    await keyboard.press("ArrowRight");
    assert.equal(await page.textContent("#node-id"), next);
  }
  await keyboard.type(guest.id.slice(0, 6));
  await page.waitForResponse(/v1\/cluster/);
  assert.equal(await page.getAttribute("#ring:focus", "aria-activedescendant"), `ring-${guest.id}`);

  await tabTo(page, "#topics input");
  await keyboard.press("Space");
  await shows(page, "#tree-status", "Whole: 2 subscribers");
  await tabTo(page, "#tree");
  await keyboard.press("ArrowUp");
  await keyboard.press("ArrowUp");
  await shows(page, "#node-role", "root of the tree");

  await tabTo(page, "#tail-pattern");
  await keyboard.type("keys/*\n");
  await shows(page, "#tail-status", "Tailing keys/*");
  await shows(page, "#tree .caption", "keys/**");
  await tabTo(page, "#publish-payload");
  await keyboard.type("typed");
  await keyboard.press("Control+Enter");
  await shows(page, "#receipt", "Complete: 3 subscribers");
  await shows(page, "#tail li", "typed");

  assert.equal(await page.getByRole("button", { name: /crash/i, includeHidden: true }).count(), 0);
  assertClean();
});

test("the page asks for a token, and keeps it for the tab", async (t) => {
  const [viewer, writer] = ["a-token-that-only-looks", "a-token-that-does-it-all"];
  const config = await configFile(
    t,
    `[[gateway.tokens]]\ntoken = "${viewer}"\ndashboard = true\n` +
      `[[gateway.tokens]]\ntoken = "${writer}"\ndashboard = true\npublish = ["**"]\nsubscribe = ["**"]\n`,
  );
  const { http } = await startGateway(t, "--config", config);
  const { page, assertClean } = await open(t, browser, http, { expected: /status of 40[13]/ });
  const give = async (/** @type {string} */ token) => {
    await page.locator("#token:focus").waitFor();
    await page.keyboard.type(`${token}\n`);
  };

  await give("not-a-token-of-this-gateway");
  await page.locator("#token:focus").waitFor();
  await page.keyboard.press("Escape");
  await shows(page, "#link", "Needs a token");
  await page.click("#token-open");
  await give(viewer);
  await shows(page, "#link", "Live");

  await publish(page, "a", "once");
  await give(writer);
  await shows(page, "#receipt", "No subscribers");

  await page.reload();
  await shows(page, "#link", "Live");
  await tail(page, "a");
  assertClean();
});

test("a bad topic or filter is explained, and the rest of the page carries on", async (t) => {
  const { http } = await startGateway(t);
  const { page, assertClean } = await open(t, browser, http, { topic: "a/".repeat(40), expected: /status of 4/ });
  await shows(page, "#tree-empty", "levels");
  await shows(page, "#link", "Live");
  await page.fill("#tail-pattern", "a");
  await page.fill("#tail-filter", "body. >");
  await page.press("#tail-filter", "Enter");
  await page.locator('#tail-status[data-tone="bad"]').waitFor();
  assertClean();
});

test("a flood of messages is counted, and the list stays bounded", async (t) => {
  const { http, addr } = await startGateway(t);
  const { page, assertClean } = await open(t, browser, http);
  await tail(page, "flood");
  await run(["pub", "flood", "--lines", "--join", addr], Array.from({ length: 1000 }, (_, n) => `n${n}\n`).join(""));
  await shows(page, "#tail li:first-child", "n999");
  await shows(page, "#tail-counts", "1,000 messages · 0 gaps");
  assert.equal(await page.locator("#tail li").count(), 100);
  assertClean();
});

test("the page says when it has lost the gateway, and recovers with a gap in the tail", async (t) => {
  const first = await startGateway(t);
  const { page, assertClean } = await open(t, browser, first.http, { expected: /net::ERR_/ });
  await shows(page, "#link", "Live");
  await tail(page, "a");

  await first.kill();
  await shows(page, "#link", "Gateway lost");
  await shows(page, "#trouble", "What you see is from");
  const second = await start(t, "node", "--listen", ANY_PORT, "--http", first.http);
  await shows(page, "#node-id", second.id);
  assert.ok(await page.isHidden("#trouble"));
  await shows(page, "#tail li", "Gap: missed an unknown number");
  assertClean();
});

test("a hidden page does not poll", async (t) => {
  const { http } = await startGateway(t);
  const { page, assertClean } = await open(t, browser, http);
  await page.clock.install();
  await page.reload();
  await shows(page, "#link", "Live");
  const fetches = await page.evaluateHandle(() => {
    const seen = { count: 0 };
    const fetch = window.fetch;
    window.fetch = (...args) => {
      seen.count += 1;
      return fetch(...args);
    };
    Object.defineProperty(document, "hidden", { value: true, configurable: true });
    return seen;
  });
  await page.clock.runFor(5000);
  assert.equal(await fetches.evaluate((seen) => seen.count), 0);

  const polled = page.waitForRequest(/v1\/cluster/);
  await page.evaluate(() => {
    Object.defineProperty(document, "hidden", { value: false });
    document.dispatchEvent(new Event("visibilitychange"));
  });
  await polled;
  assertClean();
});
