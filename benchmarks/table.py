"""Every row of the test table, forward and backward, beside PyTorch on one thread.

The small case is the largest of a few shapes that the row draws. The large one doubles each size
until PyTorch takes 0.3 ms or an input has 100,000 elements; rows with fixed sizes have none.

By default a row runs as in a plain loop. `fit` replays it, and `predict` runs it forward only.
To count compilation in the first calls, set NUMBA_CACHE_DIR to an empty folder.
"""

import argparse
import contextlib
import json
import math
import re
import statistics
import subprocess
import sys
import time
import warnings
from pathlib import Path

import harness
import numpy as np
from hypothesis import Phase, given, settings

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.rows import flat, leaves
from tests.table import ROWS

LIMITS = {"small": 1, "large": 2}  # on our time over PyTorch's


def small_shapes(row):
    drawn = []
    quick = settings(max_examples=8, derandomize=True, database=None, phases=[Phase.generate])
    quick(given(row.shapes)(lambda shapes: drawn.append(shapes)))()
    return max(drawn, key=lambda shapes: sum(map(math.prod, shapes)))


def measure(T, row, shapes, options):
    """Seconds per call, and those of the first call."""
    start = time.perf_counter()
    inputs = leaves(T, row.arrays(shapes, 0, np.float32))
    seeds = [T.ones_like(y) for y in flat(row.call(T, *inputs)) if y.requires_grad]

    def forward():
        row.call(T, *inputs)

    def both():
        outputs = [y for y in flat(row.call(T, *inputs)) if y.requires_grad]
        if outputs:
            T.autograd.backward(outputs, seeds)
        for x in inputs:
            x.grad = None

    step = forward if options.forward else both
    with T.set_grad_enabled(not options.forward):
        step()
        first = time.perf_counter() - start
        if options.replay and T.__name__ == "tinyreg":
            step = getattr(T.tape.record(step), "play", step)  # what cannot be recorded stays eager
        return harness.best_time(step, seconds=0.001, rounds=3), first


def pytorch_cases(rows, options):
    """For each case, its shapes and PyTorch's time."""
    torch, cases = harness.framework("torch:1"), {"small": {}, "large": {}}
    for name, row in rows.items():
        shapes = small_shapes(row)
        cases["small"][name] = shapes, (seconds := measure(torch, row, shapes, options)[0])
        with contextlib.suppress(RuntimeError, ValueError, IndexError, AssertionError):
            while seconds < 3e-4 and 1 < max(map(math.prod, shapes), default=0) < 100_000:
                shapes = [tuple(2 * size for size in shape) for shape in shapes]
                seconds = measure(torch, row, shapes, options)[0]
            if max(map(math.prod, shapes), default=0) > 1000:
                cases["large"][name] = shapes, seconds
    return cases


def report(size, cases, rows, options):
    tinyreg, limit = harness.framework("tinyreg:1"), LIMITS[size]
    ratios, firsts = {}, {}
    for name, (shapes, seconds) in cases.items():
        try:
            ours, firsts[name] = measure(tinyreg, rows[name], list(map(tuple, shapes)), options)
            ratios[name] = ours / seconds
        except ValueError as error:  # doubling can give an image 48 channels
            print(f"Left out {size} {name}: {error}")
    mean = statistics.geometric_mean(ratios.values())
    misses = sum(ratio > limit for ratio in ratios.values())
    print(f"{len(ratios)} {size} cases: {mean:.2f} of PyTorch's time, {misses} over {limit}")
    slowest = ", ".join(f"{n} {firsts[n]:.2f}" for n in sorted(firsts, key=firsts.get)[:-6:-1])
    print(f"First calls: {sum(firsts.values()):.1f} s in all, the most for {slowest}")
    for name in sorted(ratios, key=ratios.get, reverse=True)[: None if options.all else misses]:
        shapes, seconds = cases[name]
        print(f"{ratios[name]:7.2f}  {name} on {shapes}: PyTorch takes {seconds * 1e6:.0f} µs")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for the names of the rows")
    parser.add_argument("--all", action="store_true", help="also list the rows within the limits")
    parser.add_argument("--replay", action="store_true", help="replay each row from a tape")
    parser.add_argument("--forward", action="store_true", help="build no graph, and skip backward")
    parser.add_argument("--torch", action="store_true", help="print PyTorch's times as JSON")
    options = parser.parse_args()
    rows = {row.name: row for row in ROWS if re.search(options.only, row.name)}
    if options.torch:
        print(json.dumps(pytorch_cases(rows, options)))
        return
    times = subprocess.check_output([sys.executable, *sys.argv, "--torch"])
    for size, cases in json.loads(times).items():
        if cases:
            report(size, cases, rows, options)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
