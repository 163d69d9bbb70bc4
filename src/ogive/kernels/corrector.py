"""Whole steps on the current face of a binary problem so small that returning to Python would cost more.

`columns` is A transposed. Nothing here is safeguarded or proven: it only finds a good place to start.
"""

import math

import numpy as np

from ogive.arrays import Floats, Indices
from ogive.kernels.jit import kernel, part
from ogive.kernels.penalty import face_limits, least_subgradient, penalty_value
from ogive.kernels.quadratic import walk_face
from ogive.kernels.sweep import logistic_loss

# A pivot under this share of its diagonal entry calls for more care than is taken here.
_LEAST_PIVOT = 1e-8
# After a step that gains the first of these shares only rounding is left, and the second is rounding.
POLISHED_GAIN, _NO_GAIN = 1e-13, 1e-28


@part
def _dots(columns: Floats, chosen: Indices, first: int, count: int, vector: Floats, out: Floats) -> None:
    """out[j] = columns[chosen[j]] . vector, for j from `first` to `count`, four at a time."""
    for j in range(first, count, 4):
        second, third, fourth = min(j + 1, count - 1), min(j + 2, count - 1), min(j + 3, count - 1)
        e, f, g, h = chosen[j], chosen[second], chosen[third], chosen[fourth]
        a = b = c = d = 0.0
        for i in range(vector.size):
            a += vector[i] * columns[e, i]
            b += vector[i] * columns[f, i]
            c += vector[i] * columns[g, i]
            d += vector[i] * columns[h, i]
        out[j], out[second], out[third], out[fourth] = a, b, c, d


@part
def _factorise(root: Floats, count: int, diagonal: Floats) -> bool:
    """Cholesky's R in place, on the leading `count` coordinates. False if a pivot is too small."""
    for j in range(count):
        if not root[j, j] > _LEAST_PIVOT * diagonal[j]:
            return False
        row, scale = root[j, j:count], 1 / math.sqrt(root[j, j])
        for k in range(row.size):
            row[k] *= scale
        for i in range(1, row.size):
            below, rest = root[j + i, j + i : count], row[i:]
            for k in range(below.size):
                below[k] -= rest[0] * rest[k]
    return True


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
    diagonal: Floats,
    trace: Floats,
) -> tuple[int, bool]:
    """Move x while the objective falls, for as many steps as `trace` holds the objective before.

    Returns the number of steps, and whether they came down to rounding. Then `diagonal` is the Hessian's.
    """
    size, n = columns.shape
    z, curvature, work = np.empty(n), np.empty(n), np.empty((9, size))
    slope, residual, low, high, pull = work[0], work[1], work[2], work[3], work[4]
    step, floor, ceiling, before = work[5], work[6], work[7], work[8]
    free, chosen, root = np.empty(size, np.bool_), np.empty(size, np.int64), np.empty((size, size))
    for taken in range(trace.size):
        for i in range(n):
            z[i] = offset[i] if offset.size else 0.0
        for j in range(size):
            chosen[j], value = j, x[j]
            if value != 0.0:
                for i in range(n):
                    z[i] += value * columns[j, i]
        trace[taken] = logistic_loss(z, y, weights, curvature) + penalty_value(x, l1, l2, 1)
        if taken and not trace[taken] <= trace[taken - 1]:
            for j in range(size):
                x[j] = before[j]
            return taken - 1, False
        _dots(columns, chosen, 0, size, z, slope)
        least_subgradient(x, slope, l1, l2, lower, upper, 1, residual)
        face_limits(x, x, residual, free, low, high, l1, l2, lower, upper, 1, True)
        count = 0
        for j in range(size):
            chosen[count], pull[count], floor[count], ceiling[count] = j, residual[j], low[j], high[j]
            count += free[j]
            before[j] = x[j]
        for j in range(count):
            for i in range(n):
                z[i] = curvature[i] * columns[chosen[j], i]
            _dots(columns, chosen, j, count, z, root[j])
            root[j, j] += l2[chosen[j]]
            slope[j], step[j] = root[j, j], 0.0
        if not _factorise(root, count, slope):
            return taken, False
        walk_face(root, pull, step[:count], floor, ceiling)
        gain = 0.0
        for j in range(count):
            gain -= 0.5 * residual[chosen[j]] * step[j]
        if gain > _NO_GAIN * trace[taken]:
            for j in range(count):
                x[chosen[j]] = min(max(x[chosen[j]] + step[j], lower[chosen[j]]), upper[chosen[j]])
        if gain <= POLISHED_GAIN * trace[taken]:
            for j in range(size):
                squares = 0.0
                for i in range(n):
                    squares += curvature[i] * columns[j, i] * columns[j, i]
                diagonal[j] = squares
            return taken + (gain > _NO_GAIN * trace[taken]), True
    return trace.size, False
