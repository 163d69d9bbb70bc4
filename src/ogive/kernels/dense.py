"""Blocks of a dense matrix, made ready for BLAS: sqrt(weight) times [1, X - centre]."""

import math

import numpy as np

from ogive.arrays import Array, Floats
from ogive.kernels.jit import kernel


@kernel
def scale_rows(x: Array, centre: Floats, weights: Floats, out: Array, lo: int) -> None:
    """Fill `out` from the rows of x that start at `lo`."""
    for i in range(out.shape[0]):
        row = np.uint64(lo + i)
        root = math.sqrt(weights[row])
        out[i, 0] = root
        for j in range(x.shape[1]):
            out[i, j + 1] = root * (x[row, j] - centre[j])


@kernel
def scale_columns(x: Array, centre: Floats, weights: Floats, out: Array, lo: int) -> None:
    """The same, where x and `out` are both transposed."""
    first, size = np.uint64(lo), out.shape[1]
    roots = np.empty(size)
    for i in range(size):
        roots[i] = math.sqrt(weights[first + np.uint64(i)])
        out[0, i] = roots[i]
    for j in range(x.shape[0]):
        middle = centre[j]
        for i in range(size):
            out[j + 1, i] = roots[i] * (x[j, first + np.uint64(i)] - middle)
