// The dashboard's views of tuple spaces, in a real browser, against the real binary.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { FLIGHT_MS, MAX_FLIGHTS, OPERATIONS, SLOTS, Traffic } from "../../gateway/page/traffic.js";
import { launch, open, shows, tabTo } from "./browser.mjs";
import { ANY_PORT, configFile, start } from "./rootcast.mjs";

/** @import { TestContext } from "node:test" */
/** @import { Page } from "playwright-core" */

const TOKEN = "0123456789abcdef+&";
const ADMIN = "admin:pässword";

const browser = await launch();
after(() => browser.close());

/**
 * @param {TestContext} t
 * @param {string} space
 * @param {string[]} more
 */
async function host(t, space, toml = "", more = []) {
  const config = await configFile(t, toml);
  const [data, password] = ["data", "password"].map((name) => join(dirname(config), name));
  await writeFile(password, ADMIN.split(":")[1]);
  const files = ["--config", config, "--data", data, "--user", "admin", "--password-file", password];
  const flags = ["--listen", ANY_PORT, "--http", ANY_PORT, ...files, ...more];
  const { id, addr, http, signal } = await start(t, "space", "serve", space, ...flags);
  const post = async (/** @type {string} */ route, body = "", query = {}, login = ADMIN) => {
    const url = `http://${http}/v1/spaces/${route}?${new URLSearchParams({ space, token: TOKEN, ...query })}`;
    const headers = { Authorization: `Basic ${Buffer.from(login).toString("base64")}` };
    const response = await fetch(url, { method: "POST", body, headers });
    const text = await response.text();
    assert.ok(response.ok, text);
    return text && JSON.parse(text);
  };
  return { id, addr, http, signal, post };
}

/**
 * Waits until the drawing has the legend's colour for an operation.
 * @param {Page} page
 * @param {string} operation
 */
async function draws(page, operation) {
  const colour = await page
    .locator(`#traffic-legend [data-operation=${operation}]`)
    .evaluate((item) => getComputedStyle(item).color);
  const hasColour = (/** @type {string} */ colour) => {
    const canvas = /** @type {HTMLCanvasElement} */ (document.getElementById("traffic"));
    const image = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height);
    const [pixel] = new Uint32Array(Uint8Array.of(...(colour.match(/\d+/g) ?? []).map(Number), 255).buffer);
    return image && new Uint32Array(image.data.buffer).includes(pixel);
  };
  await page.waitForFunction(hasColour, colour, { polling: 50 });
  return colour;
}

test("tuples are browsed by version, signature and page with the keyboard, and stay exact text", async (t) => {
  const space = `<img src=x onerror=alert(1)>/&"#?+%`;
  const { http, post } = await host(t, space);
  const [markup, xml] = ["<script>alert(2)</script>", '<img src="x" onerror="alert(3)"/>'];
  const json = '{"z":1.10,"1":[12345678901234567890123,"\\"],"]}';
  const texts = [`${markup}\u202e`, { xml }, { bytes: btoa("\xff".repeat(1000)) }, "x".repeat(9000), { type: "int" }];
  await post("write", `[-9223372036854775807,1.0,{"json":${json}},${JSON.stringify(texts).slice(1)}`, { ttl: "2h" });
  await post("versions", "<b>second</b>");
  for (let n = 1; n <= 26; n++) await post("write", `["job",${n}]`);

  const choices = { view: "tuples" };
  const { page, assertClean } = await open(t, browser, http, { choices, viewport: { width: 360, height: 700 } });
  await shows(page, "#tuples-count", "26 tuples");
  await shows(page, "#space-about", "<b>second</b> · by admin");
  assert.equal(await page.locator("#space option").textContent(), space);
  assert.equal(await page.locator("#tuples tbody tr").count(), 25);
  await tabTo(page, "#page-next");
  await page.keyboard.press("Enter");
  await shows(page, "#page-number", "Page 2");
  assert.deepEqual(await page.locator("#tuples td").allTextContents(), ["job", "26"]);
  assert.equal(await page.getAttribute("#page-next", "aria-disabled"), "true");

  await page.press("#signatures :checked", "ArrowDown");
  await shows(page, "#tuples th", "expires in");
  assert.deepEqual(await page.locator("#tuples td").allTextContents(), [
    "-9223372036854775807",
    "1.0",
    json,
    `${markup}\\u{202e}`,
    xml,
    `${"ff ".repeat(24)}… (1 kB)`,
    `${"x".repeat(300)}…`,
    "any int",
    "1 h 59 min",
  ]);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));

  await page.selectOption("#version", "1.0");
  await shows(page, "#signatures-total", /^1 tuple$/);
  await post("take", "[]", { version: "1.0" });
  await shows(page, "#tuples-empty", "no tuples");
  await page.click("#to-cluster");
  await shows(page, "#summary", "1 member");
  assertClean();
});

test("each operation is drawn in its own colour, with motion or without", async (t) => {
  const { http, post } = await host(t, "jobs");
  await post("write", '["earlier"]');
  const choices = { view: "activity" };
  const views = [
    await open(t, browser, http, { choices, colorScheme: "dark" }),
    await open(t, browser, http, { choices, reducedMotion: "reduce" }),
  ];
  for (const { page } of views) await shows(page, "#calls", "earlier");

  let isDone = false;
  const colours = Promise.all(views.flatMap(({ page }) => OPERATIONS.map((name) => draws(page, name))));
  const working = async () => {
    while (!isDone) {
      const { id } = await post("write", '["<i>"]');
      await post("update", "[9007199254740993]", { id });
      for (const route of ["read", "take"]) await post(route, `{"id":${id}}`, {}, "worker:its");
      await post("write", "[true]");
      await post("delete", "[true]");
    }
  };
  await Promise.all([working(), colours.finally(() => (isDone = true))]);
  assert.equal(new Set(await colours).size, 2 * OPERATIONS.length);
  for (const { page, assertClean } of views) {
    await shows(page, "#traffic-status", "2 clients");
    await shows(page, "#calls li", "takeworker[9007199254740993]");
    await shows(page, "#calls li", '["<i>"]');
    assert.ok((await page.locator("#calls li").count()) <= 40);
    assertClean();
  }
});

test("the page shows a space only with the token, the password and the right", async (t) => {
  const toml = `[space]\nrights = true\n[[gateway.tokens]]\ntoken = "${TOKEN}"\nspaces = true`;
  const { http, post } = await host(t, "jobs", toml);
  await post("write", '["secret"]');
  const choices = { view: "tuples", space: "jobs" };
  const { page, assertClean } = await open(t, browser, http, { choices, expected: /status of 40[13]/ });
  const signIn = async (/** @type {string} */ login) => {
    const [user, password] = login.split(":");
    await page.fill("#login-user", user);
    await page.fill("#login-password", password);
    await page.keyboard.press("Enter");
  };
  const refuses = async (/** @type {string} */ why) => {
    await shows(page, "#space-notice", why);
    assert.doesNotMatch(await page.content(), /secret/);
  };
  page.on("request", (request) => assert.doesNotMatch(request.url(), /token=/));
  await page.fill("#token", TOKEN);
  await page.keyboard.press("Enter");
  await refuses("needs a user");
  await signIn("admin:guess");
  await refuses("Wrong password");
  await signIn("ann:mistyped");
  await refuses("has no user");
  await assert.rejects(post("count", "[]", {}, "ann:hers"), /lacks the right/);
  await signIn("ann:hers");
  await refuses("lacks the right `read`");

  await post("grant", "", { user: "ann", right: "read" });
  await page.click("#to-activity");
  await shows(page, "#calls", "secret");
  await post("revoke", "", { user: "ann", right: "read" });
  await refuses("lacks the right `read`");

  await signIn(ADMIN);
  await page.click("#to-tuples");
  await shows(page, "#tuples", "secret");
  await page.click("#login-toggle");
  await refuses("needs a user");
  assertClean();
});

test("a mistyped password is shown as refused, and is registered at no other host", async (t) => {
  const first = await host(t, "known");
  const second = await host(t, "other", "", ["--join", first.addr]);
  await first.post("count", "[]", {}, "ann:hers");
  const choices = { view: "tuples" };
  const { page, assertClean } = await open(t, browser, first.http, { choices, expected: /status of 401/ });
  await page.selectOption("#space", "other");
  await page.click("#login-toggle");
  await page.fill("#login-user", "ann");
  await page.fill("#login-password", "mistyped");
  await page.keyboard.press("Enter");
  await shows(page, "#space-refusals", new RegExp(`Host ${first.id.slice(0, 4)}.* refused: wrong password`));
  await shows(page, "#space-notice", "has no user");
  await second.post("count", "[]", {}, "ann:hers");
  assertClean();
});

test("another space's tuples do not stay while a frozen host is waited for", async (t) => {
  const first = await host(t, "first");
  const second = await host(t, "second", "", ["--join", first.addr]);
  await first.post("write", '["of the first"]');
  const choices = { view: "tuples", space: "first" };
  const { page, assertClean } = await open(t, browser, first.http, { choices, expected: /status of [45]0\d/ });
  await shows(page, "#tuples", "of the first");
  await shows(page, "#space", "second");
  second.signal("SIGSTOP");
  await page.selectOption("#space", "second");
  assert.equal(await page.textContent("#space-notice:visible"), "Waiting for the host of second…");
  assert.doesNotMatch(await page.content(), /of the first/);
  assertClean();
});

test("Hold keeps the calls that are made meanwhile", async (t) => {
  const { http, post } = await host(t, "jobs");
  await post("write", '["before"]');
  const { page, assertClean } = await open(t, browser, http, { choices: { view: "activity" } });
  await shows(page, "#calls", "before");
  await page.click("#traffic-hold");
  for (let n = 0; n < 60; n++) await post("write", `["meanwhile",${n}]`);
  for (let polls = 0; polls < 3; polls++) await page.waitForResponse(/activity/);
  assert.equal(await page.locator("#calls li").count(), 1);
  await page.click("#traffic-hold");
  assert.equal(await page.locator("#calls li").count(), 61);
  assertClean();
});

test("a flood of calls from many clients is counted, bounded, and hides no rare one", () => {
  const traffic = new Traffic(0);
  const call = { user: null, count: 1, tuple: "[1]" };
  const flood = Array.from({ length: 1000 }, (_, n) => ({ ...call, node: `${n}`, operation: OPERATIONS[n % 4] }));
  let now = 0;
  while (now < 10_000) {
    now += 250;
    traffic.add(flood, now);
    assert.ok(traffic.flights.length <= MAX_FLIGHTS);
  }
  assert.equal(Math.round(traffic.rate("write")), 1000);
  assert.equal(traffic.slots.length, SLOTS);
  traffic.add([...flood, { ...call, node: "rare", operation: "delete" }], now + FLIGHT_MS);
  assert.ok(traffic.flights.some((flight) => flight.operation === "delete"));
  traffic.add([], now + 60_000);
  assert.deepEqual([traffic.flights, traffic.slots.filter(Boolean), traffic.rate("write")], [[], [], 0]);
});
