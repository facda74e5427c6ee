#!/usr/bin/env python3
"""Runs the systems in turn, and prints the median of each figure for each workload.

Besides the workloads of run.py, it has some that only rootcast runs. Each is a plain one with one
thing changed.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import run
from run import PUBLISHER, SYSTEMS, WORKLOADS, Figures, Node, Workload

HERE = Path(__file__).parent
BINARIES = Path(os.environ.get("CARGO_TARGET_DIR", HERE / "target")) / "release"
COMMAND = HERE.parents[1] / "target" / "release" / "rootcast"
COMMAND_LINE = "small-command-line"
LINES = 4_000_000
DEFAULT_SYSTEMS = ["rootcast", "zenoh-tls", "nats"]


@dataclass(frozen=True)
class Variant:
    plain: str
    nodes: int = 16
    publishers: int = 1
    topics: int = 1
    awaits: bool = False
    counts_bytes: bool = False


VARIANTS = {
    "small-awaited": Variant("small", awaits=True),
    "paced-awaited": Variant("paced", awaits=True),
    "small-2-nodes": Variant("small", nodes=2),
    "small-8-publishers": Variant("small", publishers=8),
    "small-1000-topics": Variant("small", topics=1000),
    "medium-8-publishers": Variant("medium", publishers=8),
    "medium-1000-topics": Variant("medium", topics=1000),
    "medium-16-nodes": Variant("medium", counts_bytes=True),
    "medium-64-nodes": Variant("medium", nodes=64, counts_bytes=True),
    "paced-16-nodes": Variant("paced", counts_bytes=True),
    "paced-64-nodes": Variant("paced", nodes=64, counts_bytes=True),
}


def measure_publishers(nodes: list[Node], load: Workload, count: int, publishers: int) -> Figures:
    """Several publishers flat out. Each node is owed the messages of all but itself."""
    cpu = -sum(node.cpu_ns() for node in nodes)
    for node in nodes[:publishers]:
        node.ask(f"publish {count} {load.size} 0 {load.seconds}")
    deadline = time.monotonic() + load.seconds + 3 * run.STRAGGLER_WAIT
    while True:
        time.sleep(0.25)
        reports = [node.report() for node in nodes]
        senders = reports[:publishers]
        published = sum(report["published"] for report in senders)
        deliveries = sum(report["unique"] for report in reports)
        owed = published * (len(nodes) - 1)
        is_done = all(report["publish_done"] for report in senders) and deliveries == owed
        if is_done or time.monotonic() > deadline:
            break
    cpu += sum(node.cpu_ns() for node in nodes)
    began = min(report["publish_start_ns"] for report in senders)
    seconds = (max(report["last_ns"] for report in reports) - began) / 1e9
    return {
        "published": published,
        "delivered": deliveries / owed,
        "seconds": seconds,
        "deliveries/s": deliveries / seconds,
        "cpu_us": cpu / 1000 / deliveries,
        "duplicates": sum(report["duplicates"] for report in reports),
        "inversions": sum(report["inversions"] for report in reports),
        "rss_MiB": max(node.peak_rss_mib() for node in nodes),
    }


def run_variant(variant: Variant, command: list[str], seed: int) -> Figures:
    load = WORKLOADS[variant.plain]
    burst = SYSTEMS["rootcast"].burst[1] // load.size
    count = int(load.rate * load.seconds) if load.rate else burst
    options = [f"topics={variant.topics}", f"await={json.dumps(variant.awaits)}"]
    with run.cluster([*command, *options], variant.nodes) as nodes:
        if variant.publishers > 1:
            return measure_publishers(nodes, load, count, variant.publishers)
        if variant.topics > 1:
            # The harness compares a publisher's numbers across topics, which have no common order.
            return run.measure(nodes, load, count, seed) | {"inversions": None}
        if not variant.counts_bytes:
            return run.measure(nodes, load, count, seed)
        with run.bytes_sent([nodes[PUBLISHER]]) as sent:
            figures = run.measure(nodes, load, count, seed)
            payload = (figures["published"] or 0) * load.size
            return figures | {"publisher_ratio": sent()[0] / payload}


def measure_command_line() -> Figures:
    """`pub --lines` into `sub | wc -l`, as two members. The time includes joining and leaving."""
    member = ["topic0", "--listen", "127.0.0.1:0"]
    with tempfile.TemporaryFile() as lines, ExitStack() as stack:
        lines.writelines(itertools.repeat(b"x" * WORKLOADS["small"].size + b"\n", LINES))
        lines.seek(0)
        subscribe = [str(COMMAND), "sub", *member, "--count", str(LINES)]
        subscriber = subprocess.Popen(subscribe, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        stack.enter_context(subscriber)
        stack.callback(subscriber.kill)
        assert subscriber.stderr
        address = subscriber.stderr.readline().decode().split("addr=")[1].split()[0]
        counter = subprocess.Popen(["wc", "-l"], stdin=subscriber.stdout, stdout=subprocess.PIPE)
        began = time.monotonic()
        publish = [str(COMMAND), "pub", *member, "--join", address, "--lines"]
        subprocess.run(publish, stdin=lines, capture_output=True, check=True, timeout=120)
        count = int(counter.communicate(timeout=30)[0])
        seconds = time.monotonic() - began
    return {"delivered": count / LINES, "seconds": seconds, "deliveries/s": count / seconds}


def run_once(system: str, workload: str, certificate: list[str], seed: int) -> Figures:
    if workload == COMMAND_LINE:
        return measure_command_line()
    command = [str(BINARIES / SYSTEMS[system].binary), *certificate, *SYSTEMS[system].options]
    if workload in VARIANTS:
        return run_variant(VARIANTS[workload], command, seed)
    return run.run_once(SYSTEMS[system], command, 16, WORKLOADS[workload], seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=[*WORKLOADS, *VARIANTS, COMMAND_LINE])
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=DEFAULT_SYSTEMS)
    parser.add_argument("--runs", type=int, default=3, choices=range(1, 21), metavar="1..20")
    parser.add_argument("--mtu", type=int, default=run.LOOPBACK_MTU, help="1500 is Ethernet's")
    args = parser.parse_args()
    run.enter_namespace(args.mtu)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))

    rows: dict[str, Figures] = {}
    with tempfile.TemporaryDirectory() as folder:
        certificate = run.make_certificate(folder)
        for workload in args.workloads:
            systems = args.systems if workload in WORKLOADS else ["rootcast"]
            runs: dict[str, list[Figures]] = {system: [] for system in systems}
            for seed in range(1, args.runs + 1):
                for system in systems:
                    runs[system].append(run_once(system, workload, certificate, seed))
            for system in systems:
                rows[f"{workload} {system}"] = median = run.medians(runs[system])
                result = {"system": system, "workload": workload}
                print(json.dumps({**result, "median": median, "runs": runs[system]}), flush=True)
    run.print_table(rows)


if __name__ == "__main__":
    main()
