"""/metrics as Prometheus's own programs see it."""

import json
import socket
import subprocess
import tempfile
import time
import unittest
import urllib.parse
import urllib.request
from pathlib import Path

from processes import TIMEOUT, serve, spawn, store

# Everything here is on loopback, whatever proxy the environment names.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url: str, body: bytes | None = None) -> bytes:
    with OPENER.open(url, body, timeout=TIMEOUT) as response:
        return bytes(response.read())


def query(address: str, expression: str) -> list[float]:
    url = f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}"
    found = json.loads(fetch(url))["data"]["result"]
    return [float(series["value"][1]) for series in found]


class Metrics(unittest.TestCase):
    def setUp(self) -> None:
        self.http = serve(self, *store(self), "--replicas", "1")["http"]
        for _ in range(3):
            fetch(f"http://{self.http}/v1/publish?topic=unheard", b"hello")
        for route in [
            "spaces?space=jobs",
            "streams?stream=orders&pattern=orders",
            "publish?topic=orders",
            "streams/fetch?stream=orders&consumer=billing",
        ]:
            fetch(f"http://{self.http}/v1/{route}", b"")
        # The node is stopped after TIMEOUT, which ends this with an error.
        while b"billing" not in fetch(f"http://{self.http}/metrics"):
            time.sleep(0.1)

    def start_prometheus(self) -> str:
        """Returns its address, once it is ready."""
        directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        job = {
            "job_name": "rootcast",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [self.http]}],
        }
        (directory / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
        # Not every version says which port it was given for port 0.
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        process = spawn(
            self,
            "prometheus",
            f"--config.file={directory / 'config.yml'}",
            f"--storage.tsdb.path={directory / 'data'}",
            f"--web.listen-address={address}",
        )
        log = process.stderr or ()
        self.assertTrue(any("ready to receive web requests" in line for line in log))
        return address

    def test_promtool_finds_nothing_wrong(self) -> None:
        checked = subprocess.run(
            ["promtool", "check", "metrics"],
            input=fetch(f"http://{self.http}/metrics"),
            capture_output=True,
            check=False,
        )
        self.assertEqual(checked.stdout + checked.stderr, b"")
        self.assertEqual(checked.returncode, 0)

    def test_prometheus_scrapes_it_and_answers_queries(self) -> None:
        address = self.start_prometheus()
        # Prometheus is stopped after TIMEOUT, which ends this with an error.
        while not query(address, "up"):
            time.sleep(0.1)
        for expression, value in [
            ("up", 1),
            ('rootcast_receipts_total{status="no_subscribers"}', 3),
            ('rootcast_receipt_latency_seconds_bucket{le="+Inf"}', 4),
            ("rootcast_retention_limit_bytes", 64 << 20),
            ('rootcast_store_has_leader{store="main"}', 1),
            ('rootcast_replica_role{role="leader"}', 1),
            ('rootcast_stream_messages{stream="orders"}', 1),
            ('rootcast_consumer_pending_messages{consumer="billing"}', 1),
            ('rootcast_space_tuples{space="jobs"}', 0),
            ('rootcast_space_operations_total{space="jobs",operation="write"}', 0),
        ]:
            self.assertEqual(query(address, expression), [value], expression)
