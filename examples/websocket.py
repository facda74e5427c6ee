"""Subscribes, publishes, answers and asks over a gateway's WebSocket.

pip install websockets
rootcast node --http 127.0.0.1:8080 &
python examples/websocket.py ws://127.0.0.1:8080/v1/ws
"""

import json
import sys
from typing import Any

from websockets.sync.client import ClientConnection, connect


def receive(socket: ClientConnection) -> dict[str, Any]:
    frame: dict[str, Any] = json.loads(socket.recv(timeout=10))
    if frame["type"] == "error":
        raise RuntimeError(frame["message"])
    return frame


def call(socket: ClientConnection, **command: object) -> dict[str, Any]:
    """Takes the next frame for the answer. A client that gets messages meanwhile needs `ref`."""
    socket.send(json.dumps(command))
    return receive(socket)


# A connection does not hear itself, so there are two.
with connect(sys.argv[1]) as sensor, connect(sys.argv[1]) as monitor:
    receive(sensor)  # hello
    receive(monitor)

    call(monitor, op="subscribe", patterns=["plant/*"], filter="body.temp > 30")
    for temp in (20, 35):
        receipt = call(sensor, op="publish", topic="plant/7", text=json.dumps({"temp": temp}))
        print(f"published {temp}: {receipt['status']}, to {receipt['subscribers']}")
    message = receive(monitor)
    print(f"heard on {message['topic']}: {message['text']}")

    call(monitor, op="respond", pattern="shout")
    sensor.send(json.dumps({"op": "request", "topic": "shout", "text": "hello"}))
    request = receive(monitor)
    call(monitor, op="reply", ticket=request["ticket"], text=request["text"].upper())
    print("reply:", receive(sensor)["text"])
