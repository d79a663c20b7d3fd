"""Whole PyTorch scripts from start to exit, under `python` and under `python -m tinyreg`."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import harness


def seconds(script, runs, *switches, **environment):
    """The fastest of a few runs."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        command = [sys.executable, *switches, script]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | environment)
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="scripts, or folders of them")
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each contestant")
    options = parser.parse_args()
    scripts = [s for p in options.paths for s in (sorted(p.glob("*.py")) if p.is_dir() else [p])]
    if not scripts:
        parser.error("found no scripts")
    print("| Script | tinyreg, s | PyTorch, s | ratio |\n|---|---|---|---|")
    ratios = []
    for script in scripts:
        seconds(script, 1, "-m", "tinyreg")  # fills the kernel cache
        ours = seconds(script, options.runs, "-m", "tinyreg")
        counts = {"1", str(harness.CORES)}
        theirs = min(seconds(script, options.runs, OMP_NUM_THREADS=count) for count in counts)
        ratios.append(theirs / ours)
        print(f"| {script.name} | {ours:.2f} | {theirs:.2f} | {ratios[-1]:.2f} |", flush=True)
    print(f"| geometric mean | | | **{statistics.geometric_mean(ratios):.2f}** |")


if __name__ == "__main__":
    main()
