"""Times cases beside PyTorch in one process, and prints the ratios, worst first."""

import argparse
import math
import re
import statistics
import sys
import time

import threadpoolctl
import torch

import tinyreg

LIMITS = {"small": 1, "large": 2}  # on our time over the peer's


def best_times(functions, seconds, rounds=5):
    """Seconds per call of each. They take turns, so that a busy spell slows all alike."""
    best = dict.fromkeys(functions, math.inf)
    for _ in range(rounds):
        for function in functions:
            if best[function] < 0.05 or best[function] == math.inf:
                function()  # compiles, and takes back the memory that the others let go
            start, calls = time.perf_counter(), 0
            while (spent := time.perf_counter() - start) < seconds:
                function()
                calls += 1
            best[function] = min(best[function], spent / calls)
    return best


def parser():
    found = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    found.add_argument("only", nargs="?", default="", help="a pattern for 'size name' of the cases")
    found.add_argument("--threads", type=int, default=1, help="for both libraries")
    return found


def report(names, contestants, options, seconds=0.003):
    """`contestants(name, size)` gives, by interface, our function and the peer's."""
    for library in (tinyreg, torch):
        library.set_num_threads(options.threads)
    threadpoolctl.threadpool_limits(options.threads)  # NumPy's LAPACK, which `linalg` calls
    for size, limit in LIMITS.items():
        chosen = [name for name in names if re.search(options.only, f"{size} {name}")]
        rows = {name: row for name in chosen if (row := _ratios(contestants(name, size), seconds))}
        if not rows:
            continue
        columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        print(f"\n| {size} case | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
        for name in sorted(rows, key=lambda name: -max(rows[name].values())):
            cells = (f"{rows[name][c]:.2f}" if c in rows[name] else "" for c in columns)
            print(f"| {name} | {' | '.join(cells)} |")
        print()
        for column in columns:
            found = [row[column] for row in rows.values() if column in row]
            mean, misses = statistics.geometric_mean(found), sum(ratio > limit for ratio in found)
            print(
                f"{len(found)} {size} cases, {column}: {mean:.2f} of the peer's time, "
                f"{max(found):.2f} at the most, and {misses} over {limit}"
            )


def _ratios(pairs, seconds):
    times = best_times(dict.fromkeys(f for pair in pairs.values() for f in pair), seconds)
    return {interface: times[ours] / times[peer] for interface, (ours, peer) in pairs.items()}
