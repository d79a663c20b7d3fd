"""Every row of the test table, forward and backward, beside PyTorch on one thread.

The small case is the largest of a few shapes that the row draws. The large one doubles each size
until PyTorch takes 0.3 ms or an input has 100,000 elements; rows with fixed sizes have none.
"""

import contextlib
import json
import math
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


def pytorch_cases():
    """For each case, its row's number, its shapes and PyTorch's time."""
    torch, cases = harness.framework("torch:1"), {}
    for number, row in enumerate(ROWS):
        shapes = small_shapes(row)
        cases[f"small {row.name}"] = number, shapes, (seconds := measure(torch, row, shapes))
        with contextlib.suppress(RuntimeError, ValueError, IndexError, AssertionError):
            while seconds < 3e-4 and 1 < max(map(math.prod, shapes), default=0) < 100_000:
                shapes = [tuple(2 * size for size in shape) for shape in shapes]
                seconds = measure(torch, row, shapes)
            if max(map(math.prod, shapes), default=0) > 1000:
                cases[f"large {row.name}"] = number, shapes, seconds
    return cases


def main():
    cases = json.loads(subprocess.check_output([sys.executable, __file__, "torch"]))
    tinyreg = harness.framework("tinyreg:1")
    for size, limit in LIMITS.items():
        ratios = {
            name: measure(tinyreg, ROWS[number], list(map(tuple, shapes))) / seconds
            for name, (number, shapes, seconds) in cases.items()
            if name.startswith(size)
        }
        mean = statistics.geometric_mean(ratios.values())
        over = sorted((name for name in ratios if ratios[name] > limit), key=ratios.get)[::-1]
        print(f"{len(ratios)} {size} cases: {mean:.2f} of PyTorch's time, {len(over)} over {limit}")
        for name in over:
            print(f"{ratios[name]:7.2f}  {name}, where PyTorch takes {cases[name][2] * 1e6:.0f} µs")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(pytorch_cases())) if sys.argv[1:] else main()
