// Subscribes, publishes, answers and asks over a gateway's WebSocket.
//
//     npm install ws
//     rootcast node --http 127.0.0.1:8080 &
//     node examples/websocket.mjs ws://127.0.0.1:8080/v1/ws
//
// In a browser, leave out the import and list the page's origin in `gateway.origins`.

import WebSocket from "ws";

/** @typedef {Record<string, any>} Frame */

/**
 * @param {string} url
 * @param {(event: Frame) => void} onEvent gets every frame that is no answer
 */
async function connect(url, onEvent) {
  const socket = new WebSocket(url);
  /** @type {Map<number, (answer: Frame) => void>} */
  const waiting = new Map();
  let last = 0;
  socket.onmessage = ({ data }) => {
    const frame = JSON.parse(String(data));
    (waiting.get(frame.ref) ?? onEvent)(frame);
    waiting.delete(frame.ref);
  };
  await new Promise((resolve, reject) => {
    socket.onopen = resolve;
    socket.onerror = reject;
  });
  /** @type {(command: Frame) => Promise<Frame>} */
  const call = (command) =>
    new Promise((resolve, reject) => {
      waiting.set(++last, (it) => (it.type === "ok" ? resolve(it) : reject(new Error(it.message))));
      socket.send(JSON.stringify({ ...command, ref: last }));
    });
  return { call, close: () => socket.close() };
}

// A connection does not hear itself, so there are two.
const url = String(process.argv[2]);
const sensor = await connect(url, () => {});
const monitor = await connect(url, (event) => {
  if (event.type === "message") console.log(`heard on ${event.topic}: ${event.text}`);
  if (event.type === "request") {
    monitor.call({ op: "reply", ticket: event.ticket, text: event.text.toUpperCase() });
  }
});

await monitor.call({ op: "subscribe", patterns: ["plant/*"], filter: "body.temp > 30" });
for (const temp of [20, 35]) {
  const text = JSON.stringify({ temp });
  const receipt = await sensor.call({ op: "publish", topic: "plant/7", text });
  console.log(`published ${temp}: ${receipt.status}, to ${receipt.subscribers}`);
}

await monitor.call({ op: "respond", pattern: "shout" });
console.log("reply:", (await sensor.call({ op: "request", topic: "shout", text: "hello" })).text);
sensor.close();
monitor.close();
