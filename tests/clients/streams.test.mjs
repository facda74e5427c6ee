// Stored streams in a browser: the dashboard's view of them, and an EventSource that follows one.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launch, open, shows } from "./browser.mjs";
import { ANY_PORT, newFolder, start, startGateway } from "./rootcast.mjs";

const browser = await launch();
after(() => browser.close());

test("the view follows a store from its start to the loss of its leader", async (t) => {
  const { http, addr } = await startGateway(t);
  const { page, assertClean } = await open(t, browser, http, { choices: { view: "streams" } });
  await shows(page, "#no-store:visible", "rootcast store serve");

  const replica = async (/** @type {string} */ name) => {
    const where = ["--data", await newFolder(t), "--listen", ANY_PORT, "--join", addr];
    return start(t, "store", "serve", "main", "--replicas", "3", "--name", name, ...where);
  };
  const replicas = await Promise.all(["<i>one</i>", "two", "three"].map(replica));
  await shows(page, "#streams-empty", "rootcast stream create");
  await shows(page, "#stores .badge", "Healthy");
  await shows(page, "#stores tbody th", "<i>one</i>");

  const post = async (/** @type {string} */ route, body = "") => {
    const response = await fetch(`http://${http}/v1/${route}`, { method: "POST", body });
    assert.ok(response.ok, await response.text());
  };
  await post("streams?stream=orders&pattern=orders/<b>");
  await post("streams?stream=audit&pattern=audit");
  await post("streams/fetch?stream=orders&consumer=billing&wait=0s&filter=topic!='<u>'");
  for (const text of ["a", "b"]) await post("publish?topic=orders/<b>&stored=true", text);
  await page.fill("#streams-search", "<B>");
  await shows(page, "#streams-status", /^1 stream/);
  await page.click("#streams tbody tr");
  await shows(page, "#stream-facts", "orders/<b>");
  await shows(page, "#consumers tbody tr", /^billingtopic!='<u>'none20$/);

  const followed = await page.evaluate(() => {
    const events = new EventSource("v1/streams/follow?stream=orders&from=2");
    return new Promise((resolve) => events.addEventListener("message", ({ data }) => resolve(JSON.parse(data).text)));
  });
  assert.equal(followed, "b");

  await replicas[1].kill();
  await shows(page, "#stores .badge", "1 of 3 replicas unreachable");
  await replicas[2].kill();
  await shows(page, "#stores .badge", "No leader");
  await shows(page, "#streams-unlisted", "cannot list its streams");
  await replicas[0].kill();
  assertClean();
});
