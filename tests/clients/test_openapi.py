"""Holds the routes to the description that the gateway serves of them."""

import json
import tempfile
import time
import unittest
from base64 import b64encode
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import parse_qs, urlsplit

import jsonschema
import openapi_spec_validator
from processes import MEMBER, TIMEOUT, serve, start, store

UPGRADE = {
    "Connection": "upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


@contextmanager
def call(server, method, url, headers=None, body=None):
    with closing(HTTPConnection(server["http"], timeout=TIMEOUT)) as connection:
        connection.request(method, url, body, {"Connection": "close", **(headers or {})})
        with connection.getresponse() as response:
            yield response


class Description(unittest.TestCase):
    def setUp(self):
        self.node = serve(self, *MEMBER)
        self.spec = json.load(self.enterContext(call(self.node, "GET", "/v1/openapi.json")))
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
        responses = self.operations[method, path]["responses"]
        fallback = "default" if status >= 400 else None
        described = self.resolve(responses.get(str(status)) or responses[fallback])
        for name, header in described.get("headers", {}).items():
            self.validate(response.headers[name], header["schema"])
        if "content" in described:
            content = described["content"][response.headers.get_content_type()]
            if response.headers.get_content_type() == "application/json":
                value = json.load(response)
                self.validate(value, content["schema"])
                return value
        return response

    def use_spaces(self):
        data = self.enterContext(tempfile.TemporaryDirectory())
        listen = ("--listen", "127.0.0.1:0", "--join", self.node["addr"])
        password = self.enterContext(tempfile.NamedTemporaryFile("w"))
        print("hers", file=password, flush=True)
        admin = ("--user", "ann", "--password-file", password.name)
        host = start(self, "space", "serve", "a", "--data", data, *listen, *admin)

        def check(line, status=200, body=None, login=b"ann:hers", **headers):
            method, route = line.split(" ")
            headers["Authorization"] = f"Basic {b64encode(login).decode()}"
            return self.check(self.node, f"{method} /v1/spaces{route}", status, headers, body)

        space = "space=b&timeout=30s&register=true"
        version = f"{space}&version=1.0"
        check(f"POST ?{space}&host={host['id']}", 201)
        check(f"POST ?{space}&host={host['id']}", 409)
        check(f"POST /write?{space}", 413, None, **{"Content-Length": str(9 << 20)})
        spaces = check("GET ?timeout=30s&register=false")["spaces"]
        self.assertEqual(len(spaces), 2)
        check(f"POST ?space=c&store={spaces[0]['store']}", 201)
        check(f"POST /count?{space}", body="[]", login=b"bo:his")
        check(f"POST /set-password?{space}&user=bo", 204, "new")
        self.assertEqual(len(check(f"GET /users?{space}")["users"]), 2)
        check(f"POST /remove-user?{space}&user=bo", 204)
        watch = f"GET /watch?{version}&template=[]&kind=write"
        events = check(watch, 200, None, **{"Last-Event-ID": "lost"})

        for end in [None, "commit", "abort"]:
            place = version
            if end:
                place = f"transaction={check(f'POST /begin?{version}')['transaction']}"
            first, *_ = [check(f"POST /write?{place}&ttl=1h", body="[1]") for _ in range(2)]
            check(f"POST /update?{place}&id={first['id']}&ttl=1h", body="[2]")
            self.assertEqual(check(f"POST /count?{place}", body="[2]"), {"count": 1})
            for options, template in [("first=true&wait=1s", "[1]"), ("all=true", "[2]")]:
                for route in ["read", "take"]:
                    found = check(f"POST /{route}?{place}&{options}", body=template)
                    self.assertEqual(len(found["tuples"]), 1)
            if end:
                check(f"POST /release?{place}&id={first['id']}", 204)
            check(f"POST /delete?{place}&all=false&first=true&only=false", body="[]")
            if end:
                check(f"POST /{end}?{place}", 204)
        for kind in ["gap", "write"]:
            event = json.loads(next(line for line in events if line.startswith(b"data:"))[5:])
            self.validate(event, {"$ref": "#/components/schemas/Change"})
            self.assertEqual(event["type"], kind)

        opening = check(watch)
        last_id = next(line for line in opening if line.startswith(b"id:"))[3:].strip().decode()
        written = check(f"POST /write?{version}&unless=[3]", body="[3]")
        update = f"POST /update?{version}&id={written['id']}&if=[3]"
        refused = check(f"POST /write?{version}&unless=[3]", 412, "[3]")
        self.assertEqual(check(update, body="[4]"), {"count": 1})
        for problem in [refused, check(update, 412, "[5]")]:
            self.assertEqual(problem["error"], "condition_failed")
        resumed = check(watch, 200, None, **{"Last-Event-ID": last_id})
        event = json.loads(next(line for line in resumed if line.startswith(b"data:"))[5:])
        self.assertEqual((event["type"], event["id"]), ("write", written["id"]))

        check(f"POST /write?{version}", body="[1]")
        check(f"POST /versions?{version}&new=2.0", 201, "second")
        check(f"POST /describe?{version}", 204, "first")
        check(f"POST /grant?{space}&user=ann&right=read", 204)
        check(f"POST /revoke?{space}&user=ann&right=read", 204)
        self.assertTrue(check(f"POST /page?{version}&after=0&limit=1", body="[]")["tuples"])
        self.assertTrue(check(f"GET /signatures?{version}")["signatures"])
        self.assertTrue(check(f"GET /activity?{version}&after=0")["activity"])
        self.assertTrue(check(f"GET /versions?{space}&own=true")["versions"])
        self.assertTrue(check(f"GET /grants?{space}")["grants"])

    def use_streams(self):
        join = ("--join", self.node["addr"])
        start(self, *store(self), *join, "--replicas", "1")
        spare = start(self, *store(self), *join)

        def check(line, status=200, **headers):
            method, route = line.split(" ")
            return self.check(self.node, f"{method} /v1/streams{route}", status, headers)

        stream = "stream=s&timeout=30s"
        limits = "max_age=1h&max_bytes=1MiB&latest=false&key_window=1m"
        check(f"POST ?{stream}&store=main&pattern=s/*&{limits}", 201)
        check(f"POST ?{stream}&pattern=other", 409)
        for key in ["a", "a", "b", "c"]:
            publish = f"POST /v1/publish?topic=s/1&stored=true&id={key}"
            self.assertTrue(self.check(self.node, publish, 200)["stored"])
        page = check(f"GET /read?{stream}&from=1&filter=true&limit=1")
        place = f"{stream}&from=start&position={page['next']}&filter=true"
        self.assertEqual(len(check(f"GET /read?{place}")["events"]), 2)
        events = check(f"GET /follow?{place}", 200, **{"Last-Event-ID": page["next"]})
        event = json.loads(next(line for line in events if line.startswith(b"data:"))[5:])
        self.validate(event, {"$ref": "#/components/schemas/Event"})
        self.assertEqual(event["sequence"], 2)

        consumer = f"{stream}&consumer=c"
        fetch = f"POST /fetch?{consumer}&from=start&filter=true&limit=1&wait=30s&lease=1m"
        for route in ["hand-back?", "confirm?timeout=30s&", "fail?"]:
            ticket = f"ticket={check(fetch)['events'][0]['ticket']}"
            check(f"POST /renew?{ticket}", 204)
            check(f"POST /{route}{ticket}", 204)
            check(f"POST /renew?{ticket}", 410)
        check(f"GET /parked?{consumer}&after=0&limit=1")
        check(f"POST /retry?{consumer}")
        self.assertTrue(check(f"GET /info?{stream}")["consumers"])
        self.assertTrue(check("GET ?store=main&timeout=30s")["streams"])
        # The processes are stopped after TIMEOUT, which ends this with an error.
        while not check("GET /overview?search=s&stream=s")["chosen"]:
            time.sleep(0.1)
        check(f"POST /delete-consumer?{consumer}", 204)
        check(f"POST /delete?{stream}&store=main", 204)

        main = "store=main&timeout=30s"
        self.assertTrue(self.check(self.node, f"GET /v1/stores?{main}", 200)["stores"])
        self.check(self.node, f"POST /v1/stores/remove?{main}&node={spare['id']}", 204)

    def test_it_is_valid_and_every_route_and_parameter_in_it_works_as_described(self):
        openapi_spec_validator.validate(self.spec)
        node, join = self.node, ("--join", self.node["addr"])
        start(self, "reply", "echo", "--echo", *join)
        start(self, "reply", "fail", *join, "--", "false")
        for path in [
            "/",
            "/healthz",
            "/metrics",
            "/metrics/cluster",
            "/v1/openapi.json",
            "/v1/demo",
        ]:
            self.check(node, f"GET {path}", 200)
        self.check(node, "GET /v1/ws", 101, UPGRADE)

        wanted = f"topic=a/*&filter=true&since=1s&resume=true&not_evaluable=true&from={node['id']}"
        events = self.check(node, f"GET /v1/subscribe?{wanted}", 200, {"Last-Event-ID": "lost"})
        metadata = "header=n:=1&subject=s&target=t&timeout=30s"
        for body in [b"text", b"\xff"]:
            self.check(node, f"POST /v1/publish?topic=a/b&expect=2&{metadata}", 200, body=body)
        for kind in ["gap", "message", "message"]:
            event = json.loads(next(line for line in events if line.startswith(b"data:"))[5:])
            self.validate(event, {"$ref": "#/components/schemas/Event"})
            self.assertEqual(event["type"], kind)
        self.assertTrue(self.check(node, "GET /v1/cluster?topic=a/b", 200)["trees"])
        self.assertTrue(self.check(node, "GET /v1/topics?pattern=a/*&limit=9", 200)["topics"])
        subscribers = self.check(node, "GET /v1/subscribers?topic=a/b&limit=9", 200)
        self.assertTrue(subscribers["subscribers"])

        self.check(node, f"POST /v1/request?topic=echo&{metadata}", 200)
        self.check(node, "POST /v1/request?topic=nobody", 404)
        self.check(node, "POST /v1/request?topic=fail", 502)
        self.check(node, "POST /v1/publish?topic=a", 413, {"Content-Length": str(9 << 20)})

        demo = serve(self, "demo")
        crash = f"POST /v1/demo/crash?node={self.check(demo, 'GET /v1/demo', 200)['crashable'][0]}"
        self.check(node, crash, 404)
        self.check(demo, crash, 204)
        self.check(demo, crash, 404)

        self.use_spaces()
        self.use_streams()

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
