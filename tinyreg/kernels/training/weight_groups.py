"""Steps on whole groups of weights, and on a matrix's largest singular value.

Weights come as (blocks, rows, groups, run): a group is `weight[block, :, group, :]`. The loops
go along whichever of the last two axes is contiguous.
"""

import math
from typing import Any

import numpy as np

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import add_in_any_order, like
from tinyreg.jit.vectors import advance, pointer
from tinyreg.kernels.training.optimizers import flush
from tinyreg.kernels.training.shrinkage import clip, is_shared

MAX_ROUNDS = 100
TINY = 1e-30  # keeps 0 / 0 out of groups that are zero


@helper
def measure(w: Any, shape: Any, norms: Any) -> None:
    """The norm of each group of one block."""
    _, rows, groups, run = shape
    for j in range(groups):
        norms[j] = 0
    for i in range(rows):
        row = advance(w, i * groups * run)
        if run == 1:
            for j in range(groups):
                norms[j] += row[j] * row[j]
            continue
        for j in range(groups):
            x, total = advance(row, j * run), norms[j]
            for k in range(run):
                total = add_in_any_order(total, x[k] * x[k])
            norms[j] = total
    for j in range(groups):
        norms[j] = math.sqrt(norms[j])


@kernel
def limit_norms(limit: Array, norms: Out, weight: Out) -> None:
    blocks, rows, groups, run = weight.shape
    for block in range(blocks):
        w = advance(pointer(weight), block * rows * groups * run)
        measure(w, weight.shape, pointer(norms))
        for j in range(groups):
            if norms[j] > limit[0]:
                factor = like(weight, limit[0] / norms[j])
                for i in range(rows):
                    x = advance(w, (i * groups + j) * run)
                    for k in range(run):
                        x[k] *= factor


@helper
def newton_terms(value: Any, norm: Any, threshold: Any) -> tuple[Any, Any]:
    inverse = like(value, 1) / (norm + threshold + like(value, TINY))
    square = (value * inverse) * (value * inverse)
    return square, square * inverse


@helper
def terms_of_group(w: Any, sizes: Any, strength: Any, shape: Any, j: int, norm: Any) -> Any:
    _, rows, groups, run = shape
    total = slopes = like(norm, 0)
    for i in range(rows):
        x, s = advance(w, (i * groups + j) * run), advance(sizes, (i * groups + j) * run)
        for k in range(run):
            term, slope = newton_terms(x[k], norm, strength * like(norm, s[k]))
            total, slopes = add_in_any_order(total, term), add_in_any_order(slopes, slope)
    return total, slopes


@helper
def terms_of_columns(w: Any, sizes: Any, strength: Any, shape: Any, work: Any) -> None:
    _, rows, groups, _ = shape
    norms, sums, slopes = pointer(work[0]), pointer(work[1]), pointer(work[2])
    for j in range(groups):
        sums[j] = slopes[j] = 0
    for i in range(rows):
        row, steps = advance(w, i * groups), advance(sizes, i * groups)
        for j in range(groups):
            term, slope = newton_terms(row[j], norms[j], strength * like(work, steps[j]))
            sums[j] += term
            slopes[j] += slope


@helper
def solve_norms(w: Any, sizes: Any, strength: Any, shape: Any, work: Any) -> None:
    """Replace each group's norm by its norm r after the proximal step.

    With a step size for each weight there is no closed form: r solves Σ (w / (r + strength·size))²
    = 1.

    Newton's method runs on that sum to the power −½, which is concave and nearly linear. Most
    groups converge in one round. If the groups are columns, all are updated in one vectorized pass
    until few remain, and then those go on one at a time.
    """
    _, _, groups, run = shape
    norms, sums, slopes = pointer(work[0]), pointer(work[1]), pointer(work[2])
    moving, left = pointer(work[3]), groups
    # Newton's method converges quadratically, so the remaining error is about the square of this.
    tolerance = like(work, 3e-3 if work.itemsize == 4 else 1e-7)
    for j in range(groups):
        moving[j] = 1
    for _ in range(MAX_ROUNDS):
        if run == 1 and left * 12 > groups:
            terms_of_columns(w, sizes, strength, shape, work)
        else:
            for j in range(groups):
                if moving[j]:
                    sums[j], slopes[j] = terms_of_group(w, sizes, strength, shape, j, norms[j])
        left = 0
        for j in range(groups):
            better = norms[j] + sums[j] * (np.sqrt(sums[j]) - like(work, 1)) / slopes[j]
            better = (better if better > 0 else like(work, 0)) if moving[j] else norms[j]
            moves = abs(better - norms[j]) > tolerance * better
            norms[j], moving[j], left = better, moves, left + moves
        if not left:
            break


@helper
def shrunk(value: Any, norm: Any, threshold: Any, reach: Any) -> Any:
    threshold += like(value, TINY)
    return flush(value - clip(value * (threshold / (norm + threshold)), reach))


@kernel
def group_step(size: Array, reach: Array | None, strength: Array, work: Out, weight: Out) -> None:
    """The proximal step of strength · Σ‖group‖, by at most `reach`. `work` is (4, groups)."""
    blocks, rows, groups, run = weight.shape
    if strength[0] == 0 or weight.size == 0:
        return
    shared, scale, norms = is_shared(size, reach, weight), like(weight, strength[0]), work[0]
    only = scale * like(weight, size[0])
    for block in range(blocks):
        first = block * rows * groups * run
        w = advance(pointer(weight), first)
        measure(w, weight.shape, pointer(norms))
        if shared:
            for j in range(groups):
                norms[j] = max(norms[j] - only, 0)
        else:
            solve_norms(w, advance(pointer(size), first), scale, weight.shape, work)
        stretches, length = (rows, groups) if run == 1 else (rows * groups, run)
        for stretch in range(stretches):
            start, norm = first + stretch * length, norms[stretch % groups]
            x, steps = advance(pointer(weight), start), advance(pointer(size), start)
            for k in range(length):
                bound = like(weight, math.inf)
                if reach is not None:
                    bound = like(weight, reach[0] if shared else pointer(reach)[start + k])
                threshold = only if shared else scale * like(weight, steps[k])
                x[k] = shrunk(x[k], pointer(norms)[k] if run == 1 else norm, threshold, bound)


@kernel
def limit_spectrum(limit: Array, direction: Out, image: Out, weight: Out) -> None:
    """Scale a matrix down if its spectral norm exceeds the limit.

    Power iteration finds the norm. It starts from the unit vector `direction`, and updates that.
    """
    (rows, columns), norm = weight.shape, 0.0
    v, back = pointer(direction), pointer(image)
    for _ in range(MAX_ROUNDS):
        image[:] = 0
        forth = again = 0.0
        for i in range(rows):
            row, dot = advance(pointer(weight), i * columns), like(weight, 0)
            for j in range(columns):
                dot = add_in_any_order(dot, row[j] * v[j])
            for j in range(columns):
                back[j] += dot * row[j]
            forth += dot * dot
        for j in range(columns):
            again += back[j] * back[j]
        if not 0 < again < math.inf:
            break
        norm, factor = math.sqrt(again / forth), like(weight, 1 / math.sqrt(again))
        for j in range(columns):
            v[j] = back[j] * factor
        # Both are lower bounds of the spectral norm, and they agree once the iteration converges.
        if norm <= math.sqrt(forth) * (1 + 1e-5):
            break
    if norm > limit[0]:
        factor = like(weight, limit[0] / norm)
        for i in range(weight.size):
            weight.flat[i] *= factor
