"""Runs each contestant in its own process, and reports ratios from that one run.

A benchmark file defines `measure(contestant, workload)`, which returns seconds, and calls `main`.
A contestant such as "torch:1" runs with that many threads; a peer counts at its best setting.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

CORES = os.cpu_count()
TORCH = sorted({"torch:1", f"torch:{CORES}"})


def best_time(function, seconds=0.1, rounds=5):
    """Seconds per call: the best of a few rounds, after calls that compile and warm up."""
    function()
    function()
    start = time.perf_counter()
    function()
    calls = max(1, int(seconds / (time.perf_counter() - start)))
    best = float("inf")
    for _ in range(rounds):
        start = time.perf_counter()
        for _ in range(calls):
            function()
        best = min(best, (time.perf_counter() - start) / calls)
    return best


def framework(contestant):
    """Import "tinyreg" or "torch", with the contestant's number of threads."""
    name, _, threads = contestant.partition(":")
    module = __import__(name)
    if threads:
        module.set_num_threads(int(threads))
    return module


def main(measure, workloads, peers, ours="tinyreg", unit=("µs", 1e6)):
    """Print a table. `peers` maps each peer's name to its contestants."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("only", nargs="?", default="", help="run workloads with this in the name")
    parser.add_argument("--contestant", help="run one contestant, and print its times as JSON")
    options = parser.parse_args()
    chosen = [name for name in workloads if options.only in name]
    if options.contestant:
        print(json.dumps({name: measure(options.contestant, workloads[name]) for name in chosen}))
        return

    def run(contestant):
        command = [sys.executable, sys.argv[0], options.only, "--contestant", contestant]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        return json.loads(output.splitlines()[-1])

    mine = run(ours)
    runs = {peer: [run(contestant) for contestant in group] for peer, group in peers.items()}
    best = {peer: {name: min(r[name] for r in runs[peer]) for name in chosen} for peer in peers}
    label, scale = unit
    print(
        f"| Workload | tinyreg, {label} | "
        + " | ".join(f"{p}, {label} | ratio" for p in peers)
        + " |"
    )
    print("|---" * (2 + 2 * len(peers)) + "|")
    for name in chosen:
        cells = [f"{best[p][name] * scale:,.1f} | {best[p][name] / mine[name]:.2f}" for p in peers]
        print(f"| {name} | {mine[name] * scale:,.1f} | " + " | ".join(cells) + " |")
    means = [statistics.geometric_mean(best[p][n] / mine[n] for n in chosen) for p in peers]
    print("| geometric mean | | " + " | ".join(f" | **{mean:.2f}**" for mean in means) + " |")
