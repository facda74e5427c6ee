"""Runs the binary that ROOTCAST_BIN names, for as long as a test lasts."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
TIMEOUT = 60
MEMBER = ("node", "--listen", "127.0.0.1:0")


def spawn(test: unittest.TestCase, *command: str | Path) -> subprocess.Popen[str]:
    """The time limit ends a read that would otherwise wait for ever."""
    process = subprocess.Popen(
        ["timeout", str(TIMEOUT), *command],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    test.addCleanup(process.communicate)
    test.addCleanup(process.terminate)
    return process


def start(test: unittest.TestCase, *args: str | Path) -> dict[str, str]:
    """Returns the fields of the `ready` line."""
    process = spawn(test, os.environ["ROOTCAST_BIN"], *args)
    notes = []
    for line in process.stderr or ():
        if line.startswith("ready "):
            return dict(field.split("=") for field in line.split()[1:])
        notes.append(line)
    raise AssertionError(f"it never got ready: {notes}")


def serve(test: unittest.TestCase, *args: str | Path) -> dict[str, str]:
    return start(test, *args, "--http", "127.0.0.1:0")


def store(test: unittest.TestCase) -> tuple[str, ...]:
    """The command of a replica of the store "main", in a new folder."""
    data = test.enterContext(tempfile.TemporaryDirectory())
    return ("store", "serve", "main", "--data", data, "--listen", "127.0.0.1:0")


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True, timeout=TIMEOUT)
