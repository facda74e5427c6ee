"""Holds the routes to the description that the gateway serves of them."""

import json
import tempfile
import unittest
from http.client import HTTPConnection
from urllib.parse import parse_qs, urlsplit

import jsonschema
import openapi_spec_validator
from processes import MEMBER, PATIENCE, serve, start

UPGRADE = {
    "Connection": "upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def call(server, method, url, headers=None, body=None):
    connection = HTTPConnection(server["http"], timeout=PATIENCE)
    connection.request(method, url, body, {"Connection": "close", **(headers or {})})
    return connection.getresponse()


class Description(unittest.TestCase):
    def setUp(self):
        self.node = serve(self, *MEMBER)
        self.spec = json.load(call(self.node, "GET", "/v1/openapi.json"))
        self.operations = {
            (method.upper(), path): operation
            for path, methods in self.spec["paths"].items()
            for method, operation in methods.items()
        }
        self.used = set()

    def resolve(self, part):
        if "$ref" not in part:
            return part
        kind, name = part["$ref"].split("/")[-2:]
        return self.spec["components"][kind][name]

    def validate(self, value, schema):
        jsonschema.validate(value, {**schema, "components": self.spec["components"]})

    def check(self, server, line, status, headers=None, body=None):
        method, url = line.split(" ")
        response = self.enterContext(call(server, method, url, headers, body))
        self.assertEqual(response.status, status, line)
        path, query = urlsplit(url)[2:4]
        if status < 300:
            self.used |= {
                (method, path, name) for name in [None, *parse_qs(query), *(headers or {})]
            }
        described = self.resolve(self.operations[method, path]["responses"][str(status)])
        for name, header in described.get("headers", {}).items():
            self.validate(response.headers[name], header["schema"])
        if "content" in described:
            content = described["content"][response.headers.get_content_type()]
            if response.headers.get_content_type() == "application/json":
                value = json.load(response)
                self.validate(value, content["schema"])
                return value
        return response

    def test_it_is_valid_and_every_route_and_parameter_in_it_works_as_described(self):
        openapi_spec_validator.validate(self.spec)
        node, join = self.node, ("--join", self.node["addr"])
        start(self, "reply", "echo", "--echo", *join)
        start(self, "reply", "fail", *join, "--", "false")
        for path in ["/", "/healthz", "/metrics", "/v1/openapi.json", "/v1/demo"]:
            self.check(node, f"GET {path}", 200)
        self.check(node, "GET /v1/ws", 101, UPGRADE)

        wanted = f"topic=a/*&filter=true&since=1s&from={node['id']}"
        events = self.check(node, f"GET /v1/subscribe?{wanted}", 200, {"Last-Event-ID": "lost"})
        labels = "header=n:=1&subject=s&target=t&timeout=30s"
        for body in [b"text", b"\xff"]:
            self.check(node, f"POST /v1/publish?topic=a/b&{labels}", 200, body=body)
        for kind in ["gap", "message", "message"]:
            event = json.loads(next(line for line in events if line.startswith(b"data:"))[5:])
            self.validate(event, {"$ref": "#/components/schemas/Event"})
            self.assertEqual(event["type"], kind)
        self.assertTrue(self.check(node, "GET /v1/cluster?topic=a/b", 200)["trees"])

        self.check(node, f"POST /v1/request?topic=echo&{labels}", 200)
        self.check(node, "POST /v1/request?topic=nobody", 404)
        self.check(node, "POST /v1/request?topic=fail", 502)
        self.check(node, "POST /v1/publish?topic=a", 413, {"Content-Length": str(9 << 20)})

        demo = serve(self, "demo")
        crash = f"POST /v1/demo/crash?node={self.check(demo, 'GET /v1/demo', 200)['crashable'][0]}"
        self.check(node, crash, 404)
        self.check(demo, crash, 204)
        self.check(demo, crash, 404)

        for (method, path), operation in self.operations.items():
            parameters = [self.resolve(parameter) for parameter in operation.get("parameters", [])]
            for name in [None, *(parameter["name"] for parameter in parameters)]:
                self.assertIn((method, path, name), self.used)

    def test_every_route_refuses_as_described(self):
        config = self.enterContext(tempfile.NamedTemporaryFile("w"))
        print('[[gateway.tokens]]\ntoken = "0123456789abcdef"', file=config, flush=True)
        guarded = serve(self, "demo", "--config", config.name)
        for (method, path), operation in self.operations.items():
            line = f"{method} {path}"
            self.check(self.node, line, 403, {"Origin": "https://other.example"})
            self.check(guarded, line, 200 if operation.get("security") == [] else 401)
            if "parameters" in operation and "demo" not in path:
                self.check(self.node, f"{line}?unknown=1", 400)
