"""Every row of the test table, forward and backward, beside PyTorch on one thread.

The small case is the largest of a few shapes that the row draws. The large one doubles each size
until PyTorch takes 0.3 ms or an input has 100,000 elements; rows with fixed sizes have none.
"""

import argparse
import contextlib
import json
import math
import re
import statistics
import subprocess
import sys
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


def measure(T, row, shapes):
    inputs = leaves(T, row.arrays(shapes, 0, np.float32))
    seeds = [T.ones_like(y) for y in flat(row.call(T, *inputs)) if y.requires_grad]

    def step():
        outputs = [y for y in flat(row.call(T, *inputs)) if y.requires_grad]
        if outputs:
            T.autograd.backward(outputs, seeds)
        for x in inputs:
            x.grad = None

    return harness.best_time(step, seconds=0.001, rounds=3)


def pytorch_cases(rows):
    """For each case, its shapes and PyTorch's time."""
    torch, cases = harness.framework("torch:1"), {"small": {}, "large": {}}
    for name, row in rows.items():
        shapes = small_shapes(row)
        cases["small"][name] = shapes, (seconds := measure(torch, row, shapes))
        with contextlib.suppress(RuntimeError, ValueError, IndexError, AssertionError):
            while seconds < 3e-4 and 1 < max(map(math.prod, shapes), default=0) < 100_000:
                shapes = [tuple(2 * size for size in shape) for shape in shapes]
                seconds = measure(torch, row, shapes)
            if max(map(math.prod, shapes), default=0) > 1000:
                cases["large"][name] = shapes, seconds
    return cases


def report(size, cases, rows, everything):
    tinyreg, limit = harness.framework("tinyreg:1"), LIMITS[size]
    ratios = {}
    for name, (shapes, seconds) in cases.items():
        try:
            ratios[name] = measure(tinyreg, rows[name], list(map(tuple, shapes))) / seconds
        except ValueError as error:  # doubling can give an image 48 channels
            print(f"Left out {size} {name}: {error}")
    mean = statistics.geometric_mean(ratios.values())
    misses = sum(ratio > limit for ratio in ratios.values())
    print(f"{len(ratios)} {size} cases: {mean:.2f} of PyTorch's time, {misses} over {limit}")
    for name in sorted(ratios, key=ratios.get, reverse=True)[: None if everything else misses]:
        shapes, seconds = cases[name]
        print(f"{ratios[name]:7.2f}  {name} on {shapes}: PyTorch takes {seconds * 1e6:.0f} µs")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for the names of the rows")
    parser.add_argument("--all", action="store_true", help="also list the rows within the limits")
    parser.add_argument("--keep", type=Path, help="a file that keeps PyTorch's times between runs")
    parser.add_argument("--torch", action="store_true", help="print PyTorch's times as JSON")
    options = parser.parse_args()
    rows = {row.name: row for row in ROWS if re.search(options.only, row.name)}
    if options.torch:
        print(json.dumps(pytorch_cases(rows)))
        return
    if options.keep and options.keep.exists():
        times = options.keep.read_bytes()
    else:
        times = subprocess.check_output([sys.executable, __file__, options.only, "--torch"])
        if options.keep:
            options.keep.write_bytes(times)
    for size, cases in json.loads(times).items():
        if chosen := {name: case for name, case in cases.items() if name in rows}:
            report(size, chosen, rows, options.all)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
