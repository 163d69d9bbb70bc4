"""Approximate inverses of the Hessian. Each takes a residual that is zero off the `free` coefficients."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas

from ogive.arrays import Floats, Mask
from ogive.kernels.threads import spread
from ogive.solve.factor import cholesky

Solver = Callable[[Floats], Floats]


def by_diagonal(edges: Floats, ridge: Floats, free: Mask) -> Solver:
    """The diagonal, after projecting out each column's weighted mean, as the intercept can."""
    first_column, diagonal = edges
    pivot = first_column[0] + ridge[0]
    means = np.where(free & free[0], first_column / pivot, 0.0)
    means[0] = 0.0
    remaining = np.maximum(diagonal - means * first_column, 1e-13 * diagonal) + ridge
    inverse = np.where(free & (remaining > 0), 1 / remaining, 0.0)

    def solve(residual: Floats) -> Floats:
        step = means * -residual[0]
        step += residual
        step *= inverse
        step[0] -= np.einsum("jk,jk->k", means, step)
        return step

    return solve


class ClassBlocks:
    """Each class's own block of a multinomial Hessian, factorised when first needed."""

    def __init__(self, hessians: Floats) -> None:
        self.hessians = hessians
        self.diagonal = np.ascontiguousarray(hessians.diagonal(axis1=1, axis2=2).T)
        self._last: tuple[Floats, Mask, Solver] | None = None

    def solver(self, ridge: Floats, free: Mask) -> Solver:
        if self._last is None or not (
            np.array_equal(self._last[0], ridge) and np.array_equal(self._last[1], free)
        ):
            self._last = (ridge, free, self._factorise(ridge, free))
        return self._last[2]

    def _factorise(self, ridge: Floats, free: Mask) -> Solver:
        rows = [np.flatnonzero(column) for column in free.T]
        classes = [k for k in range(len(rows)) if len(rows[k])]

        def lower_triangle(k: int) -> Floats:
            own = rows[k]
            matrix = self.hessians[k].copy() if len(own) == len(free) else self.hessians[k][np.ix_(own, own)]
            matrix.ravel()[:: len(own) + 1] += ridge[own, k]
            return cholesky(matrix, 1e-6, always=True).root.T

        triangles = spread(lower_triangle, classes)

        def solve(residual: Floats) -> Floats:
            step = np.zeros(residual.shape)
            for k, lower in zip(classes, triangles, strict=True):
                half = blas.dtrsv(lower, residual[rows[k], k], lower=1)
                step[rows[k], k] = blas.dtrsv(lower, half, lower=1, trans=1)
            return step

        return solve
