"""Whole steps on the current face of a binary problem so small that returning to Python would cost as much.

`columns` is A transposed. Nothing here is safeguarded or proven: it only finds a good place to start.
"""

import math
from typing import Any

import numpy as np

from ogive.arrays import Array, Floats, Indices
from ogive.kernels.elementary import compensated_add
from ogive.kernels.jit import formula, kernel, part
from ogive.kernels.penalty import clear_dust, face_limits, least_subgradient, penalty_value
from ogive.kernels.quadratic import walk_face
from ogive.kernels.sweep import columns_backward, columns_forward, logistic_loss

# Rows in a block, which stays in cache. At a power of two its columns would evict each other.
_BLOCK = 672
# Single precision does not resolve a pivot under this share of its diagonal entry.
_LEAST_PIVOT = 1e-5
# Gains, as shares of the objective, under which the Hessian is kept, the objective shows no change, and
# the gradient is all rounding.
_NEAR, _UNSEEN, _ROUNDING = 1e-5, 1e-15, 1e-30
_UNSEEN_STEPS = 6


@formula
def _add_four(out: Floats, a: Any, b: Any, c: Any, d: Any) -> None:
    out[0], out[1], out[2], out[3] = out[0] + a, out[1] + b, out[2] + c, out[3] + d


@part
def _add_gram(block: Array, count: int, out: Floats) -> None:
    """Add the upper triangle of B B', for the first `count` rows of `block`, in tiles of three by four."""
    for j in range(0, count, 3):
        for k in range(j - j % 4, count, 4):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = np.float32(0.0)
            for i in range(block.shape[1]):
                a, b, c = block[j, i], block[j + 1, i], block[j + 2, i]
                e, f, g, h = block[k, i], block[k + 1, i], block[k + 2, i], block[k + 3, i]
                a0, b0, c0, a1, b1, c1 = (
                    a0 + a * e,
                    b0 + b * e,
                    c0 + c * e,
                    a1 + a * f,
                    b1 + b * f,
                    c1 + c * f,
                )
                a2, b2, c2, a3, b3, c3 = (
                    a2 + a * g,
                    b2 + b * g,
                    c2 + c * g,
                    a3 + a * h,
                    b3 + b * h,
                    c3 + c * h,
                )
            _add_four(out[j, k:], a0, a1, a2, a3)
            _add_four(out[j + 1, k:], b0, b1, b2, b3)
            _add_four(out[j + 2, k:], c0, c1, c2, c3)


@part
def _factorise(columns: Floats, chosen: Indices, curvature: Floats, l2: Floats, root: Floats) -> bool:
    """Fill in Cholesky's R for the Hessian of the `chosen` columns. False if a pivot is too small."""
    count, n = chosen.size, curvature.size
    step = min(_BLOCK, (n + 7) // 8 * 8)
    block, roots, diagonal = np.empty((count + 3, step), np.float32), np.empty(step), np.empty(count)
    for j in range(count + 3):
        for k in range(count + 3):
            root[j, k] = 0.0
    for first in range(0, n, step):
        size, own = min(step, n - first), curvature[first:]
        for i in range(size):
            # Products of still smaller entries would be subnormal, and slow.
            roots[i] = math.sqrt(own[i]) if own[i] > 1e-22 else 0.0
        for j in range(count):
            column = columns[chosen[j], first:]
            for i in range(size):
                block[j, i] = roots[i] * column[i]
        for j in range(count + 3):
            unused = block[j, size if j < count else 0 :]
            for i in range(unused.size):
                unused[i] = 0.0
        _add_gram(block, count, root)
    for j in range(count):
        diagonal[j] = root[j, j] = root[j, j] + l2[chosen[j]]
    for j in range(count):
        if not root[j, j] > _LEAST_PIVOT * diagonal[j] + 1e-30:
            return False
        row, scale = root[j, j:count], 1 / math.sqrt(root[j, j])
        for k in range(row.size):
            row[k] *= scale
        for i in range(1, row.size):
            below, rest, share = root[j + i, j + i : count], row[i:], row[i]
            for k in range(below.size):
                below[k] -= share * rest[k]
    return True


@part
def _weighted_squares(column: Floats, curvature: Floats) -> float:
    total = 0.0
    for i in range(column.size):
        total += curvature[i] * column[i] * column[i]
    return total


@part
def _rescale(columns: Floats, chosen: Indices, curvature: Floats, l2: Floats, root: Floats) -> None:
    """Give R'R the Hessian's new diagonal. For one step, that serves nearly as well as a new R."""
    for k in range(chosen.size):
        old = 0.0
        for j in range(k + 1):
            old += root[j, k] * root[j, k]
        scale = math.sqrt((_weighted_squares(columns[chosen[k]], curvature) + l2[chosen[k]]) / old)
        for j in range(k + 1):
            root[j, k] *= scale


@part
def _evaluate(
    columns: Floats, y: Floats, weights: Floats, offset: Floats, x: Floats, slope: Floats, curvature: Floats
) -> float:
    size, n = columns.shape
    z, places, centre = np.empty(_BLOCK), np.empty(size, np.int64), np.empty(size)
    loss = lost = 0.0
    for j in range(size):
        places[j], centre[j], slope[j] = j, 0.0, 0.0
    for first in range(0, n, _BLOCK):
        span, rows = slice(first, first + _BLOCK), min(_BLOCK, n - first)
        own_offset = offset[span]
        for i in range(rows):
            z[i] = own_offset[i] if offset.size else 0.0
        columns_forward(columns, places, centre, x, z, first, rows)
        loss, lost = compensated_add(loss, lost, logistic_loss(z, y[span], weights[span], curvature[span]))
        columns_backward(columns, places, centre, z, slope, first, rows)
    return loss


@kernel
def correct(
    columns: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    x: Floats,
    slope: Floats,
    diagonal: Floats,
    trace: Floats,
) -> tuple[int, float]:
    """Move x for as long as the objective falls, and note it in `trace` before each step that shows.

    Returns the number of those steps, and the loss at x, or NaN unless only rounding is left. With a loss
    come its `slope` and its Hessian's `diagonal`.
    """
    size, n = columns.shape
    curvature, work, root = np.empty(n), np.empty((8, size)), np.empty((size + 3, size + 3))
    residual, low, high, pull = work[0], work[1], work[2], work[3]
    step, floor, ceiling, before = work[4], work[5], work[6], work[7]
    free, chosen = np.empty(size, np.bool_), np.empty(size, np.int64)
    taken, factored, gain, fresh, settled = 0, 0, 1.0, False, False
    for _ in range(trace.size + _UNSEEN_STEPS):
        loss = _evaluate(columns, y, weights, offset, x, slope, curvature)
        if settled:
            for j in range(size):
                diagonal[j] = _weighted_squares(columns[j], curvature)
            if not clear_dust(x, diagonal, l1, lower, upper, 1, loss):
                return taken, loss
            continue
        objective = loss + penalty_value(x, l1, l2, 1)
        if taken and not objective <= trace[taken - 1] * (1 + _UNSEEN):
            for j in range(size):
                x[j] = before[j]
            return taken - 1, math.nan
        least_subgradient(x, slope, l1, l2, lower, upper, 1, residual)
        face_limits(x, x, residual, free, low, high, l1, l2, lower, upper, 1, True)
        count, same_face = 0, True
        for j in range(size):
            if free[j]:
                same_face &= count < factored and chosen[count] == j
                chosen[count], pull[count], step[count] = j, residual[j], 0.0
                floor[count], ceiling[count] = low[j], high[j]
                count += 1
        if not (same_face and count == factored) or (gain > _NEAR and not fresh):
            if not _factorise(columns, chosen[:count], curvature, l2, root):
                break
            fresh = True
        elif fresh:
            _rescale(columns, chosen[:count], curvature, l2, root)
            fresh = False
        factored = count if walk_face(root, pull, step[:count], floor, ceiling) else 0
        last, gain = gain, 0.0
        for j in range(count):
            gain -= 0.5 * residual[chosen[j]] * step[j] / objective
        if gain > _UNSEEN:
            if taken == trace.size:
                break
            for j in range(size):
                before[j] = x[j]
            trace[taken] = objective
            taken += 1
        for j in range(count if gain > _ROUNDING else 0):
            x[chosen[j]] = min(max(x[chosen[j]] + step[j], lower[chosen[j]]), upper[chosen[j]])
        # The next gain would be smaller by the same factor again, unless rounding has stopped the fall.
        settled = gain <= _UNSEEN and (gain * gain <= _ROUNDING * last or gain > 0.1 * last)
    return taken, math.nan
