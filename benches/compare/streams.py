#!/usr/bin/env python3
"""Runs a stored stream of three replicas on rootcast and on JetStream in turn, and prints the medians."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import run
from run import Figures

HERE = Path(__file__).parent
BINARIES = Path(os.environ.get("CARGO_TARGET_DIR", HERE / "target")) / "release"
REPLICAS = 3


def figures_of(command: list[str]) -> Figures:
    figures: Figures = json.loads(subprocess.check_output(command, timeout=600))
    return figures


def build_rootcast(name: str) -> str:
    """Returns the benchmark's binary."""
    command = ["cargo", "bench", "--bench", name, "--no-run", "--message-format", "json"]
    variables = {name: value for name, value in os.environ.items() if name != "CARGO_TARGET_DIR"}
    output = subprocess.check_output(command, cwd=HERE.parents[1], env=variables)
    artifacts = [json.loads(line) for line in output.splitlines()]
    return next(
        str(it["executable"]) for it in artifacts if it.get("target", {}).get("kind") == ["bench"]
    )


def run_jetstream(workload: list[str]) -> Figures:
    routes = [f"nats://127.0.0.1:{6222 + index}" for index in range(REPLICAS)]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        for index, route in enumerate(routes):
            own = f"--addr 127.0.0.1 --port {4222 + index} --name n{index} --cluster {route}"
            shared = f"--jetstream --cluster_name bench --routes {','.join(routes)}"
            command = [
                "nats-server",
                *f"{own} {shared}".split(),
                "--store_dir",
                f"{folder}/{index}",
            ]
            servers.enter_context(run.broker(tuple(command)))
        return figures_of([str(BINARIES / "nats-streams"), *workload])


def sync_ms() -> float:
    """The median time to overwrite and sync 4 KiB on the disk that both systems use."""
    times = []
    with tempfile.TemporaryFile() as file:
        for _ in range(201):
            began = time.perf_counter()
            os.pwrite(file.fileno(), bytes(4096), 0)
            os.fsync(file.fileno())
            times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[128, 1024])
    parser.add_argument("--count", type=int, default=200_000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    rootcast = build_rootcast("streams")
    run.enter_namespace()
    rows: dict[str, Figures] = {}
    for size in args.sizes:
        workload = [str(args.count), str(size)]
        runs: dict[str, list[Figures]] = {"rootcast": [], "jetstream": []}
        for _ in range(args.runs):
            # What the last run has left unwritten must not slow the next.
            os.sync()
            runs["rootcast"].append(figures_of([rootcast, "rates", *workload]))
            os.sync()
            runs["jetstream"].append(run_jetstream(workload))
        rows |= {f"{system} {size}": run.medians(figures) for system, figures in runs.items()}
    version = subprocess.check_output(["nats-server", "--version"], text=True).strip()
    print(json.dumps({"version": version, "sync_ms": sync_ms(), **rows}))
    run.print_table(rows)


if __name__ == "__main__":
    main()
