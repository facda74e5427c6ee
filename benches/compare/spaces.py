#!/usr/bin/env python3
"""Has 32 clients write to a tuple space and to etcd in turn, and prints the medians."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import tempfile
from contextlib import ExitStack

import run
from run import Figures
from streams import BINARIES, build_rootcast, figures_of, sync_ms

MEMBERS = 3


def etcd_leader(endpoints: list[str]) -> str:
    """Waits until there is one. Calls to it are the fastest."""
    command = ["etcdctl", "--endpoints", ",".join(endpoints), "--command-timeout", "30s"]
    subprocess.run([*command, "put", "ready", ""], check=True, stdout=subprocess.DEVNULL)
    members = json.loads(subprocess.check_output([*command, "endpoint", "status", "-w", "json"]))
    return next(
        str(it["Endpoint"])
        for it in members
        if it["Status"]["leader"] == it["Status"]["header"]["member_id"]
    )


def run_etcd(connections: int) -> Figures:
    endpoints = [f"127.0.0.1:{2379 + 10 * index}" for index in range(MEMBERS)]
    peers = [f"http://127.0.0.1:{2380 + 10 * index}" for index in range(MEMBERS)]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        for index, (endpoint, peer) in enumerate(zip(endpoints, peers, strict=True)):
            options = {
                "name": f"n{index}",
                "data-dir": f"{folder}/{index}",
                "listen-client-urls": f"http://{endpoint}",
                "advertise-client-urls": f"http://{endpoint}",
                "listen-peer-urls": peer,
                "initial-advertise-peer-urls": peer,
                "initial-cluster": ",".join(f"n{at}={url}" for at, url in enumerate(peers)),
            }
            command = ("etcd", *(f"--{name}={value}" for name, value in options.items()))
            servers.enter_context(run.broker(command))
        return figures_of([str(BINARIES / "etcd-puts"), etcd_leader(endpoints), str(connections)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--connections", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    rootcast = build_rootcast("spaces")
    run.enter_namespace()
    runs: dict[str, list[Figures]] = {}
    for connections in args.connections * args.runs:
        for replicas in [1, MEMBERS]:
            # What the last run has left unwritten must not slow the next.
            os.sync()
            figures = figures_of([rootcast, "writes", str(replicas), str(connections)])
            runs.setdefault(f"rootcast {replicas}, {connections} connections", []).append(figures)
        os.sync()
        runs.setdefault(f"etcd {MEMBERS}, {connections} connections", []).append(
            run_etcd(connections)
        )
    rows = {name: run.medians(figures) for name, figures in runs.items()}
    version = subprocess.check_output(["etcd", "--version"], text=True).splitlines()[0]
    print(json.dumps({"version": version, "sync_ms": sync_ms(), **rows}))
    run.print_table(rows)


if __name__ == "__main__":
    main()
