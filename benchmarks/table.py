"""Every row of the test table, over PyTorch's time.

"plain" runs a row forward and backward, as a plain loop does, and "replayed" from a tape, as `fit`
does. "forward" builds no graph. The small case is the largest of a few shapes that the row draws.
The large one doubles each size until PyTorch takes 0.3 ms or an input has 100,000 elements; rows
with fixed sizes have none. To time compilation, set NUMBA_CACHE_DIR to an empty folder.
"""

import contextlib
import math
import re
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import ratios
import torch
from hypothesis import Phase, given, settings

import tinyreg

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.table import ROWS
from tests.table.rows import flat, leaves


def small_shapes(row):
    drawn = []
    quick = settings(max_examples=8, derandomize=True, database=None, phases=[Phase.generate])
    quick(given(row.shapes)(lambda shapes: drawn.append(shapes)))()
    return max(drawn, key=lambda shapes: sum(map(math.prod, shapes)))


def large_shapes(row):
    shapes, seconds = small_shapes(row), 0
    while seconds < 3e-4 and 1 < max(map(math.prod, shapes), default=0) < 100_000:
        shapes = [tuple(2 * size for size in shape) for shape in shapes]
        [seconds] = ratios.best_times(steps(torch, row, shapes)[:1], 0.001).values()
    return shapes if max(map(math.prod, shapes), default=0) > 1000 else None


def steps(T, row, shapes):
    """A function that runs the row forward and backward, and one that runs it without a graph."""
    inputs = leaves(T, row.arrays(shapes, 0, np.float32))
    constants = [x.detach() for x in inputs]
    seeds = [T.ones_like(y) for y in flat(row.call(T, *inputs)) if y.requires_grad]

    def both():
        outputs = [y for y in flat(row.call(T, *inputs)) if y.requires_grad]
        if outputs:
            T.autograd.backward(outputs, seeds)
        for x in inputs:
            x.grad = None

    return both, lambda: row.call(T, *constants)


def contestants(row, size):
    shapes = small_shapes(row) if size == "small" else None
    if size == "large":
        with contextlib.suppress(RuntimeError, ValueError, IndexError, AssertionError):
            shapes = large_shapes(row)
    if shapes is None:
        return {}
    try:
        (both, forward), peer = steps(tinyreg, row, shapes), steps(torch, row, shapes)
    except ValueError as error:  # doubling can give an image 48 channels
        print(f"Left out {size} {row.name}: {error}")
        return {}
    both()
    replayed = getattr(tinyreg.tape.record(both), "play", both)  # or it stays eager, as in `fit`
    return {
        "plain": (both, peer[0]),
        "replayed": (replayed, peer[0]),
        "forward": (forward, peer[1]),
    }


def report_first_calls(rows):
    seconds = {}
    for row in rows:
        shapes, start = small_shapes(row), time.perf_counter()
        steps(tinyreg, row, shapes)[0]()
        seconds[row.name] = time.perf_counter() - start
    most = ", ".join(f"{n} {seconds[n]:.2f}" for n in sorted(seconds, key=seconds.get)[:-6:-1])
    print(f"First calls: {sum(seconds.values()):.1f} s in all, and the most for {most}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    options, rows = ratios.parser().parse_args(), {row.name: row for row in ROWS}
    report_first_calls(r for name, r in rows.items() if re.search(options.only, f"small {name}"))
    ratios.report(rows, lambda name, size: contestants(rows[name], size), options)
