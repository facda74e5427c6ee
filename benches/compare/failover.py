#!/usr/bin/env python3
"""Measures the silence after a relaying node dies without a word, and what false suspicion costs.

README.md explains the workloads and the figures.
"""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import run
from compare import BINARIES
from run import PUBLISHER, SYSTEMS, Figures, Node

NODES = 16
# The flow runs this long before a victim is chosen, and then before the fault.
WARM_UP = 2.0
# How often a cluster is started anew because no subscriber has the victim's role.
ATTEMPTS = 10


@dataclass(frozen=True)
class Trial:
    # The role of rootcast's victim, if there is one.
    victim: str | None = None
    options: tuple[str, ...] = ()
    seconds: int = 20
    size: int = 256
    rate: int = 200  # 0 is flat out
    spinners_per_core: int = 0
    loss_percent: int = 0


TRIALS = {
    "root": Trial("root", seconds=12),
    "relay": Trial("relay", ("fan_out=4",), seconds=12),
    "host": Trial("host", ("members=8",), seconds=12),
    "calm": Trial(),
    "saturated": Trial(spinners_per_core=4),
    "flooded": Trial(spinners_per_core=4, size=1024, rate=0),
    "lossy": Trial(loss_percent=20),
}


@contextmanager
def spinners(count: int) -> Iterator[None]:
    # Each ends by itself if this process is killed.
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100_000))"
    with ExitStack() as stack:
        for _ in range(count):
            spinner = stack.enter_context(subprocess.Popen([sys.executable, "-c", spin]))
            stack.callback(spinner.kill)
        yield


def own(node: Node) -> Counter[str]:
    return Counter(node.report()["own"])


def relayed(nodes: list[Node], trial: Trial) -> list[float]:
    """What each node sends during a warm-up, over the payload that is published meanwhile."""
    with run.bytes_sent(nodes) as sent:
        published = -nodes[PUBLISHER].report()["published"]
        time.sleep(WARM_UP)
        published += nodes[PUBLISHER].report()["published"]
        return [count / (published * trial.size) for count in sent()]


def choose_victim(nodes: list[Node], trial: Trial) -> Node | None:
    """The busiest subscriber. Among rootcast's nodes, the busiest that has the role."""
    ratios = dict(zip(nodes, relayed(nodes, trial)))
    candidates = [node for node in nodes if node is not nodes[PUBLISHER]]
    if roots := [node for node in nodes if own(node)["is_root"]]:
        candidates = [node for node in candidates if (node in roots) == (trial.victim == "root")]
        if trial.victim == "host":
            candidates = [node for node in candidates if node is nodes[0]]
    return max(candidates, key=ratios.__getitem__, default=None)


def measure(nodes: list[Node], trial: Trial, faults: ExitStack) -> Figures | None:
    publisher, figures = nodes[PUBLISHER], Figures()
    faults.enter_context(run.packet_loss(trial.loss_percent))
    faults.enter_context(spinners(trial.spinners_per_core * len(os.sched_getaffinity(0))))
    count = trial.rate * trial.seconds or SYSTEMS["rootcast"].burst[0]
    limit = trial.seconds + (run.STRAGGLER_WAIT if trial.rate else 0)
    moves = {node: own(node)["moves"] for node in nodes}
    before = own(publisher)
    publisher.ask(f"publish {count} {trial.size} {trial.rate} {limit}")
    end, alive = time.monotonic() + trial.seconds, nodes

    if trial.victim:
        if not (victim := choose_victim(nodes, trial)):
            return None
        victim.ask("unsubscribe")
        figures["victim_ratio"] = relayed(nodes, trial)[nodes.index(victim)]
        alive, port = [node for node in nodes if node is not victim], victim.udp_port()
        # Earlier receipts count the victim.
        before = own(publisher)
        rules = [f"udp {side} {port} drop" for side in ("sport", "dport")]
        faults.enter_context(run.nft_rules("victim", "input", rules))
    time.sleep(max(0, end - time.monotonic()))
    subscribers = [node for node in alive if node is not publisher]
    run.settle(publisher, subscribers, run.STRAGGLER_WAIT)

    sent, reports = publisher.report(), [node.report() for node in subscribers]
    figures |= {
        "silence_ms": max(report["silence_ns"] for report in reports) / 1e6,
        "delivered": sum(report["unique"] for report in reports) / len(reports) / sent["published"],
        "duplicates": sum(report["duplicates"] for report in reports),
        "inversions": sum(report["inversions"] for report in reports),
    }
    if before:
        figures |= receipts(publisher, before, len(alive))
        figures["moves"] = sum(own(node)["moves"] - moves[node] for node in alive)
        figures["gaps"] = sum(own(node)["gaps"] for node in alive)
    return figures


def receipts(publisher: Node, before: Counter[str], subscribers: int) -> Figures:
    """Waits for rootcast's receipts. One that never comes is neither complete nor rightly counted."""

    def counted(figures: Counter[str]) -> int:
        return sum(count for name, count in figures.items() if name.startswith("counted_"))

    report, deadline = publisher.report(), time.monotonic() + run.STRAGGLER_WAIT
    total = report["published"] + report["probes_sent"]
    while counted(own(publisher)) < total and time.monotonic() < deadline:
        time.sleep(0.25)
    # The node refreshes its counters five times a second.
    time.sleep(0.5)
    after, exact = own(publisher), f"counted_{subscribers}"
    return {
        "not_complete": total - after["complete"],
        "miscounted": total - counted(before) - (after[exact] - before[exact]),
    }


def run_once(system: str, trial: Trial) -> Figures:
    command = [str(BINARIES / SYSTEMS[system].binary), "figures=true", *trial.options]
    for _ in range(ATTEMPTS):
        with run.cluster(command, NODES) as nodes, ExitStack() as faults:
            if figures := measure(nodes, trial, faults):
                return figures
    raise RuntimeError(f"no subscriber was the {trial.victim}")


def main() -> None:
    systems = ["rootcast", "iroh"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=TRIALS)
    parser.add_argument("--systems", nargs="+", choices=systems, default=systems)
    parser.add_argument("--runs", type=int, default=5, choices=range(1, 21), metavar="1..20")
    args = parser.parse_args()
    run.enter_namespace()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))

    rows: dict[str, Figures] = {}
    for workload in args.workloads:
        runs: dict[str, list[Figures]] = {system: [] for system in args.systems}
        for _ in range(args.runs):
            for system in args.systems:
                runs[system].append(run_once(system, TRIALS[workload]))
        for system, figures in runs.items():
            rows[f"{workload} {system} median"] = median = run.medians(figures)
            rows[f"{workload} {system} highest"] = {
                key: max(each[key] or 0 for each in figures) for key in median
            }
            result = {"system": system, "workload": workload, "median": median, "runs": figures}
            print(json.dumps(result), flush=True)
    run.print_table(rows)


if __name__ == "__main__":
    main()
