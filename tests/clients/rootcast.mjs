// Runs the real binary for the length of a test.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

/** @import { TestContext } from "node:test" */

export const ANY_PORT = "127.0.0.1:0";

const BINARY = process.env.ROOTCAST_BIN ?? assert.fail("set ROOTCAST_BIN to the path of the rootcast binary");
/** The developer's own ROOTCAST_JOIN and the like must not reach the tests' nodes. */
const ENV = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("ROOTCAST_")));

/**
 * Runs a command that ends by itself, and must succeed.
 * @param {string[]} args
 * @param {string} input
 */
export async function run(args, input) {
  const child = spawn(BINARY, args, { env: ENV, stdio: ["pipe", "ignore", "pipe"] });
  child.stdin.end(input);
  const [[status], said] = await Promise.all([once(child, "close"), text(child.stderr)]);
  assert.equal(status, 0, said);
}

/**
 * Resolves once the command has printed its `ready` line.
 * @param {TestContext} t
 * @param {...string} args
 * @returns {Promise<{id: string, addr: string, http: string, kill: () => Promise<unknown>, signal: (name: NodeJS.Signals) => void}>}
 */
export function start(t, ...args) {
  const child = spawn(BINARY, args, { env: ENV, stdio: ["ignore", "ignore", "pipe"] });
  const closed = once(child, "close");
  const kill = () => {
    child.kill("SIGKILL");
    return closed;
  };
  t.after(kill);

  return new Promise((resolve, reject) => {
    let said = "";
    createInterface(child.stderr).on("line", (line) => {
      said += `${line}\n`;
      const ready = /^ready id=(\w+) addr=(\S+)(?: http=(\S+))?/.exec(line);
      if (ready) resolve({ id: ready[1], addr: ready[2], http: ready[3], kill, signal: (name) => child.kill(name) });
    });
    closed.then(() => reject(new Error(`rootcast ${args.join(" ")} ended before it was ready:\n${said}`)), reject);
  });
}

/**
 * @param {TestContext} t
 * @param {...string} args
 */
export function startGateway(t, ...args) {
  return start(t, "node", "--listen", ANY_PORT, "--http", ANY_PORT, ...args);
}

/** @param {TestContext} t */
export async function newFolder(t) {
  const folder = await mkdtemp(join(tmpdir(), "rootcast-"));
  t.after(() => rm(folder, { recursive: true, maxRetries: 5 }));
  return folder;
}

/**
 * @param {TestContext} t
 * @param {string} toml
 */
export async function configFile(t, toml) {
  const path = join(await newFolder(t), "rootcast.toml");
  await writeFile(path, toml);
  return path;
}
