"""Whole PyTorch scripts, under `python` and under `python -m tinyreg`.

Each is timed from start to exit. One that prints "trained in 1.23 s" also has that time compared.
"""

import argparse
import math
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import harness


def seconds(script, *switches, **environment):
    """Of the whole script, and of its training."""
    start, command = time.perf_counter(), [sys.executable, *switches, script]
    output = subprocess.check_output(command, text=True, env=os.environ | environment)
    training = re.search(r"trained in ([\d.]+) s", output)
    return time.perf_counter() - start, float(training[1]) if training else math.nan


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default = [Path(__file__).with_suffix("")]
    parser.add_argument("paths", nargs="*", type=Path, default=default, help="scripts, or folders")
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each contestant")
    options = parser.parse_args()
    scripts = [s for p in options.paths for s in (sorted(p.glob("*.py")) if p.is_dir() else [p])]
    if not scripts:
        parser.error("found no scripts")
    print("| Script | tinyreg, s | PyTorch, s | ratio | Training alone, s | PyTorch's, s | ratio |")
    print("|---" * 7 + "|")
    ratios, runs = ([], []), range(options.runs)
    for script in scripts:
        seconds(script, "-m", "tinyreg")  # fills the kernel cache
        ours = [seconds(script, "-m", "tinyreg") for _ in runs]
        counts = {"1", str(harness.CORES)}
        theirs = [seconds(script, OMP_NUM_THREADS=count) for count in counts for _ in runs]
        cells = []
        for part, found in enumerate(ratios):
            mine, peer = (min(run[part] for run in times) for times in (ours, theirs))
            found.append(peer / mine)
            cells.append(f"{mine:.2f} | {peer:.2f} | {peer / mine:.2f}")
        print(f"| {script.name} | {' | '.join(cells)} |", flush=True)
    means = (f"| | **{statistics.geometric_mean(found):.2f}**" for found in ratios)
    print(f"| geometric mean | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
