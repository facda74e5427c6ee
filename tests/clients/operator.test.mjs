// What an operator finds out from the dashboard alone, and its care with tokens and with publishing.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { after, test } from "node:test";
import { launch, open, publish, shows, tail } from "./browser.mjs";
import { ANY_PORT, configFile, run, start, startGateway } from "./rootcast.mjs";

const browser = await launch();
after(() => browser.close());

test("the busiest topic, its subscribers, the slow one and the stopped one are found by name", async (t) => {
  const { http, addr } = await startGateway(t);
  const subscriber = (/** @type {string} */ name, /** @type {string[]} */ ...args) =>
    start(t, "sub", "--name", name, "--join", addr, ...args);
  await subscriber("<i>keen</i>", "sensors/a/temp");
  await subscriber("elsewhere", "sensors/*/humidity");
  await subscriber("sluggish", "sensors/*/temp", "--queue", "q", "--", "sleep", "1");
  const stopped = await subscriber("stopped", "sensors/**");
  const post = (/** @type {string} */ topic) =>
    fetch(`http://${http}/v1/publish?topic=${topic}&timeout=10ms`, { method: "POST", body: "1" }).catch(() => null);
  const traffic = setInterval(() => post("sensors/a/temp"), 50);
  t.after(() => clearInterval(traffic));
  await post("calm");

  const { page, assertClean } = await open(t, browser, http);
  await shows(page, "#topics tbody tr:first-child", /^sensors\/a\/temp.*\(1\sslow\)$/);
  stopped.signal("SIGSTOP");
  await page.click("#topics tbody tr:first-child");
  await shows(page, "#tree-status", "2 subscribers, 1 publisher · 1 slow, 1 absent");
  assert.deepEqual(await page.locator("#subscribers tbody th").allTextContents(), [
    "stopped",
    "sluggish",
    "<i>keen</i>",
  ]);
  await shows(page, "#subscribers tbody tr", /^sluggish.*\dslow by \d+ s$/);
  await shows(page, "#tree .slow", /sluggish\d+ behind$/);
  await shows(page, "#tree .absent", "stopped");
  assert.doesNotMatch((await page.textContent("#tree")) ?? "", /elsewhere/);

  await page.fill("#topic", "sensors/a/wind/speed/max");
  await page.press("#topic", "Enter");
  await shows(page, "#tree-status", "0 subscribers, 0 publishers · 1 absent");
  await page.goBack();
  await shows(page, "#subscribers-status", "of sensors/a/temp");
  assertClean();
});

test("a topic that only shares a tree with a subscriber has none", async (t) => {
  const { http, addr } = await startGateway(t);
  await start(t, "sub", "sensors/*/temp", "--join", addr);
  const { page, assertClean } = await open(t, browser, http, { topic: "sensors/a/humidity" });
  await shows(page, "#tree-status", "No subscribers");
  assert.equal(await page.locator("#tree .subscriber").count(), 0);
  assertClean();
});

test("a banner says that the serving node is cut off", async (t) => {
  const { http, addr } = await startGateway(t);
  const other = await start(t, "node", "--listen", ANY_PORT, "--join", addr);
  const { page, assertClean } = await open(t, browser, http, { topic: "a" });
  await shows(page, "#summary", "2 members");
  other.signal("SIGSTOP");
  await shows(page, "#trouble", "cut off from every other member");
  await shows(page, "#tree-status", "cut off");
  other.signal("SIGCONT");
  await shows(page, "#link", "Live");
  assertClean();
});

test("the tail shows headers exactly, the subject, the target and what was not evaluable", async (t) => {
  const { http, addr } = await startGateway(t);
  const { page, assertClean } = await open(t, browser, http);
  await page.fill("#tail-filter", "headers.n > 0");
  await tail(page, "a");
  await run(["pub", "a", "x", "-H", "n:=9007199254740993", "--subject", "s", "--target", "t", "--join", addr], "");
  await shows(page, "#tail li", 'x subject s · target t · {"n":9007199254740993}');
  await publish(page, "a", "without the header");
  await shows(page, "#tail-counts", "1 message · 0 gaps · 1 not evaluable");
  assertClean();
});

test("a tail ends with its token, which is in no URL and is forgotten on signing out", async (t) => {
  const tokens = ["the-first-of-two-tokens", "the-second-of-two-tokens"];
  const entry = (/** @type {string} */ token) =>
    `[[gateway.tokens]]\ntoken = "${token}"\ndashboard = true\nsubscribe = ["**"]\n`;
  const config = await configFile(t, tokens.map(entry).join(""));
  const gateway = await startGateway(t, "--config", config);
  const { page, assertClean } = await open(t, browser, gateway.http, { expected: /status of 401/ });
  /** @type {string[]} */
  const urls = [];
  page.on("request", (request) => urls.push(request.url()));
  const give = async (/** @type {string} */ token) => {
    await page.locator("#token:focus").waitFor();
    await page.keyboard.type(`${token}\n`);
  };

  await give(tokens[0]);
  await tail(page, "a");
  await page.click("#token-open");
  await give(tokens[1]);
  await shows(page, "#tail-status", "the token was replaced");

  await tail(page, "a");
  await writeFile(config, entry(tokens[0]));
  gateway.signal("SIGHUP");
  await shows(page, "#tail-status", "The token is not known");
  await give(tokens[0]);
  await shows(page, "#link", "Live");

  await page.click("#token-forget");
  await page.locator("#token:focus").waitFor();
  assert.equal(await page.locator("#ring .mark").count(), 0);
  assert.doesNotMatch(urls.join(), /two-tokens/);
  assertClean();
});

test("a double click publishes once, and a lost gateway leaves the outcome unknown", async (t) => {
  const gateway = await startGateway(t);
  const { page, assertClean } = await open(t, browser, gateway.http, { expected: /net::ERR_/ });
  await tail(page, "a");
  await page.fill("#publish-topic", "a");
  await page.dblclick("#publish", { delay: 100 });
  await shows(page, "#receipt", "Complete");
  await publish(page, "a", "last");
  await shows(page, "#tail li", "last");
  await shows(page, "#tail-counts", "2 messages");

  gateway.signal("SIGSTOP");
  await publish(page, "a", "in doubt");
  await shows(page, "#receipt", "Waiting");
  await gateway.kill();
  await shows(page, "#receipt", "Outcome unknown");
  assertClean();
});

test("the demo has a way back to its tree, and a token that only looks crashes nothing", async (t) => {
  const token = "a-token-that-only-looks";
  const config = await configFile(t, `[[gateway.tokens]]\ntoken = "${token}"\ndashboard = true\n`);
  const { http } = await start(t, "demo", "--http", ANY_PORT, "--config", config);
  const { page, assertClean } = await open(t, browser, http, { expected: /status of 40[13]/ });
  await page.fill("#token", token);
  await page.keyboard.press("Enter");
  await shows(page, "#tree-status", "Whole: 15 subscribers");

  for (const comeBack of [() => page.click("#demo-back"), () => page.goBack()]) {
    await page.fill("#topic", "other");
    await page.press("#topic", "Enter");
    await shows(page, "#tree-status", "No subscribers");
    await comeBack();
    await shows(page, "#tree-status", "Whole: 15 subscribers");
  }
  await page.click("#crash-root");
  await shows(page, "#token-reason", "may not");
  await shows(page, "#demo-counts div", "Crashes0");
  assertClean();
});
