"""Parts of the kernels that work on a whole binary problem at once. `columns` is A transposed."""

import math
from typing import Any

import numpy as np

from ogive.arrays import Array, Floats, Indices
from ogive.kernels.elementary import compensated_add
from ogive.kernels.jit import formula, part
from ogive.kernels.sweep import columns_backward, columns_forward, logistic_loss

# Rows in a block, which stays in cache. At a power of two its columns would evict each other.
BLOCK = 672
# The rows and columns that a Hessian needs beyond its own, so that every tile is whole.
SPARE = 3


@part
def in_place(count: int) -> tuple[Indices, Floats]:
    """The `places` and `centre` of columns that are already in order and centred."""
    places, centre = np.empty(count, np.int64), np.empty(count)
    for j in range(count):
        places[j], centre[j] = j, 0.0
    return places, centre


@part
def evaluate(
    columns: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats,
    x: Floats,
    slope: Floats,
    residuals: Floats,
    curvature: Floats,
) -> float:
    """The loss at x. It fills in the `slope`, and each row's weighted residual and curvature."""
    places, centre = in_place(x.size)
    for j in range(x.size):
        slope[j] = 0.0
    loss = lost = 0.0
    for first in range(0, y.size, BLOCK):
        span = slice(first, first + BLOCK)
        z, own_offset = residuals[span], offset[span]
        for i in range(z.size):
            z[i] = own_offset[i] if offset.size else 0.0
        columns_forward(columns, places, centre, x, z, first, z.size)
        loss, lost = compensated_add(loss, lost, logistic_loss(z, y[span], weights[span], curvature[span]))
        columns_backward(columns, places, centre, z, slope, first, z.size)
    return loss


@formula
def _add_four(out: Floats, a: Any, b: Any, c: Any, d: Any) -> None:
    out[0], out[1], out[2], out[3] = out[0] + a, out[1] + b, out[2] + c, out[3] + d


@part
def _add_gram(block: Array, count: int, out: Floats) -> None:
    """Add the upper triangle of B B', for the first `count` rows of `block`, in tiles of three by four."""
    for j in range(0, count, 3):
        for k in range(j - j % 4, count, 4):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = block.dtype.type(0.0)
            for i in range(block.shape[1]):
                # In this order, everything fits in sixteen registers.
                a, b, c, e = block[j, i], block[j + 1, i], block[j + 2, i], block[k, i]
                a0, b0, c0, e = a0 + a * e, b0 + b * e, c0 + c * e, block[k + 1, i]
                a1, b1, c1, e = a1 + a * e, b1 + b * e, c1 + c * e, block[k + 2, i]
                a2, b2, c2, e = a2 + a * e, b2 + b * e, c2 + c * e, block[k + 3, i]
                a3, b3, c3 = a3 + a * e, b3 + b * e, c3 + c * e
            _add_four(out[j, k:], a0, a1, a2, a3)
            _add_four(out[j + 1, k:], b0, b1, b2, b3)
            _add_four(out[j + 2, k:], c0, c1, c2, c3)


@part
def hessian(columns: Floats, chosen: Indices, curvature: Floats, dtype: Any, out: Floats) -> None:
    """Fill in the upper triangle for the `chosen` columns, with the precision of `dtype`."""
    count, n = chosen.size, curvature.size
    step = min(BLOCK, (n + 7) // 8 * 8)
    block, roots = np.empty((count + SPARE, step), dtype), np.empty(step)
    for j in range(count + SPARE):
        for k in range(count + SPARE):
            out[j, k] = 0.0
    for first in range(0, n, step):
        size, own = min(step, n - first), curvature[first:]
        for i in range(size):
            # In single precision, products of still smaller entries would be subnormal, and slow.
            roots[i] = math.sqrt(own[i]) if own[i] > 1e-22 or block.itemsize == 8 else 0.0
        for j in range(count):
            column = columns[chosen[j], first:]
            for i in range(size):
                block[j, i] = roots[i] * column[i]
        for j in range(count + SPARE):
            unused = block[j, size if j < count else 0 :]
            for i in range(unused.size):
                unused[i] = 0.0
        _add_gram(block, count, out)


@part
def factorise(root: Floats, count: int, least_pivot: float) -> bool:
    """Cholesky's R in place. False if a pivot is under `least_pivot` times its entry of the diagonal."""
    diagonal = np.empty(count)
    for j in range(count):
        diagonal[j] = root[j, j]
    for j in range(count):
        if not root[j, j] > least_pivot * diagonal[j]:
            return False
        row, scale = root[j, j:count], 1 / math.sqrt(root[j, j])
        for k in range(row.size):
            row[k] *= scale
        for i in range(1, row.size):
            below, rest, share = root[j + i, j + i : count], row[i:], row[i]
            for k in range(below.size):
                below[k] -= share * rest[k]
    return True
