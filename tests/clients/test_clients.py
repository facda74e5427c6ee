"""The gateway from other programs: curl, HTTPS, and the examples in Python and JavaScript."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from processes import MEMBER, ROOT, run, serve, spawn

CURL = ("curl", "--silent", "--show-error", "--noproxy", "*")
EXPECTED = [
    'heard on plant/7: {"temp":35}',
    "published 20: complete, to 0",
    "published 35: complete, to 1",
    "reply: HELLO",
]


def make_certificate(folder, name):
    kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "1"]
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-out", folder / f"{name}.pem", "-keyout", folder / f"{name}.key"]
    subprocess.run(
        ["openssl", "req", "-x509", *kind, *names, *files], check=True, capture_output=True
    )


class Clients(unittest.TestCase):
    def folder(self, **where):
        return Path(self.enterContext(tempfile.TemporaryDirectory(**where)))

    def assert_example(self, *command):
        printed = run(*command, f"ws://{serve(self, *MEMBER)['http']}/v1/ws")
        self.assertEqual(sorted(printed.replace('": ', '":').splitlines()), EXPECTED)

    def test_curl_publishes_on_one_node_and_receives_on_another(self):
        first = serve(self, *MEMBER)
        second = serve(self, *MEMBER, "--join", first["addr"])
        lines = spawn(self, *CURL, "-N", f"http://{second['http']}/v1/subscribe?topic=a/*").stdout
        next(line for line in lines if line.startswith("id:"))

        receipt = run(*CURL, f"http://{first['http']}/v1/publish?topic=a/b", "--data-binary", "hi")
        self.assertEqual(json.loads(receipt), {"status": "complete", "subscribers": 1})
        event = json.loads(next(line for line in lines if line.startswith("data:"))[5:])
        self.assertEqual((event["publisher"], event["text"]), (first["id"], "hi"))

    def test_https_takes_a_certificate_saved_on_windows_and_refuses_another_key(self):
        folder = self.folder()
        make_certificate(folder, "own")
        make_certificate(folder, "other")
        pem = (folder / "own.pem").read_text()
        (folder / "saved.pem").write_text(pem, encoding="utf-8-sig", newline="\r\n")
        config = folder / "node.toml"
        config.write_text('[gateway]\ntls_cert_file = "saved.pem"\ntls_key_file = "own.key"')
        url = f"https://{serve(self, *MEMBER, '--config', config)['http']}/v1/publish?topic=a"
        receipt = run(*CURL, "--cacert", folder / "own.pem", url, "--data", "hi")
        self.assertEqual(json.loads(receipt)["status"], "no_subscribers")

        config.write_text(config.read_text().replace("own.key", "other.key"))
        flags = ("--config", config, "--http", "127.0.0.1:0")
        refused = spawn(self, os.environ["ROOTCAST_BIN"], *MEMBER, *flags)
        self.assertIn("other.key for HTTPS: it is not the key of", refused.stderr.read())
        self.assertEqual(refused.wait(), 2)

    def test_the_python_example(self):
        self.assert_example(sys.executable, ROOT / "examples/websocket.py")

    def test_the_javascript_example(self):
        # Node looks for `ws` above the script.
        folder = self.folder()
        (folder / "node_modules").symlink_to(ROOT / "tests/clients/node_modules")
        self.assert_example("node", shutil.copy(ROOT / "examples/websocket.mjs", folder))
