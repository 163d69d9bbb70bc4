"""Blocks of a dense matrix, made ready for BLAS: sqrt(weight) times [1, X - centre]."""

import math

import numpy as np

from ogive.arrays import Array, Floats
from ogive.kernels.jit import kernel
from ogive.kernels.lanes import LANES, load, prefetch, spread, store

_AHEAD = 512


@kernel
def scale_rows(x: Array, centre: Floats, weights: Floats, out: Array, lo: int) -> None:
    """Fill the flat `out`, all but its `LANES` spare entries, from the rows of x that start at `lo`."""
    p = x.shape[1]
    whole = p - p % LANES
    for i in range((out.size - LANES) // (p + 1)):
        source, target = (lo + i) * p, i * (p + 1) + 1
        root = math.sqrt(weights[np.uint64(lo + i)])
        out[np.uint64(target - 1)], roots = root, spread(root)
        for j in range(0, whole, LANES):
            prefetch(x, source + j + _AHEAD)
            store(out, target + j, roots * (load(x, source + j, LANES) - load(centre, j, LANES)))
        # This runs on into the next row, which is written next.
        store(
            out, target + whole, roots * (load(x, source + whole, p - whole) - load(centre, whole, p - whole))
        )


@kernel
def scale_columns(x: Array, centre: Floats, weights: Floats, out: Array, lo: int) -> None:
    """The same, where x is transposed, and `out` is too and has no spare entries."""
    first, size = np.uint64(lo), out.shape[1]
    roots = np.empty(size)
    for i in range(size):
        roots[i] = math.sqrt(weights[first + np.uint64(i)])
        out[0, i] = roots[i]
    for j in range(x.shape[0]):
        middle = centre[j]
        for i in range(size):
            out[j + 1, i] = roots[i] * (x[j, first + np.uint64(i)] - middle)
