"""Whole steps on the current face of a binary problem so small that returning to Python would cost as much.

Nothing here is safeguarded or proven: it only finds a good place to start.
"""

import math

import numpy as np

from ogive.arrays import Floats, Indices
from ogive.kernels.compact import SPARE, evaluate, factorise, hessian
from ogive.kernels.jit import kernel, part
from ogive.kernels.penalty import clear_dust, face_limits, least_subgradient, penalty_value
from ogive.kernels.quadratic import walk_face

# Single precision does not resolve a pivot under this share of its diagonal entry.
_LEAST_PIVOT = 1e-5
# Gains, as shares of the objective, under which the Hessian is kept, the objective shows no change, and
# the gradient is all rounding.
_NEAR, _UNSEEN, _ROUNDING = 1e-5, 1e-15, 1e-30
_UNSEEN_STEPS = 6


@part
def _refresh(columns: Floats, chosen: Indices, curvature: Floats, l2: Floats, root: Floats) -> bool:
    hessian(columns, chosen, curvature, np.float32, root)
    for j in range(chosen.size):
        root[j, j] += l2[chosen[j]]
    return factorise(root, chosen.size, _LEAST_PIVOT)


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
    residuals, curvature = np.empty(n), np.empty(n)
    work, root = np.empty((8, size)), np.empty((size + SPARE, size + SPARE))
    residual, low, high, pull = work[0], work[1], work[2], work[3]
    step, floor, ceiling, before = work[4], work[5], work[6], work[7]
    free, chosen = np.empty(size, np.bool_), np.empty(size, np.int64)
    taken, factored, gain, fresh, settled = 0, 0, 1.0, False, False
    for _ in range(trace.size + _UNSEEN_STEPS):
        loss = evaluate(columns, y, weights, offset, x, slope, residuals, curvature)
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
            if not _refresh(columns, chosen[:count], curvature, l2, root):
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
