"""Approximate inverses of the Hessian. Each takes a residual that is zero off the `free` coefficients."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ogive.arrays import Array, Floats, Mask
from ogive.design.protocol import Design
from ogive.kernels.quadratic import projected_diagonal_solve, solve_triangles
from ogive.kernels.threads import over_ranges, spread
from ogive.solve.costs import MATRIX_LIMIT, factor_cost, pass_cost
from ogive.solve.factor import cholesky
from ogive.solve.problem import NotFinite

Solver = Callable[[Floats], Floats]

# The diagonal is kept until the steps since it was found add up to this, in the root of their relative gains.
_STALE = 0.1
_BLOCK_ROWS_EACH = 5


class Preconditioning:
    """Chooses the preconditioner, and renews it once the products made with it would have paid for that."""

    def __init__(self, design: Design) -> None:
        self.design, width, outputs = design, design.n_columns + 1, design.classes.outputs
        self.block_rows = min(_BLOCK_ROWS_EACH * width, design.n_rows)
        self.block_passes = math.inf
        if outputs > 1 and not design.costs.sparse and outputs * width**2 <= MATRIX_LIMIT**2:
            each = design.costs.gram * self.block_rows / design.n_rows + factor_cost(width)
            self.block_passes = max(outputs * each / pass_cost(design), 5)
        self.current: Diagonal | ClassBlocks | None = None
        self.products, self.drift = 0, 0.0

    def at(self, coef: Floats) -> Diagonal | ClassBlocks:
        has_blocks = isinstance(self.current, ClassBlocks)
        if self.products >= (self.block_passes if has_blocks else self.block_passes / 3):
            self.current, self.products = ClassBlocks(self.design.class_hessians(coef, self.block_rows)), 0
        elif self.current is None or (not has_blocks and self.drift > _STALE):
            self.current, self.drift = Diagonal(self.design.hessian_edges(coef)), 0.0
        if not math.isfinite(self.current.diagonal.sum()):
            raise NotFinite
        return self.current


class Diagonal:
    """The diagonal, after projecting out each column's weighted mean, as the intercept can."""

    def __init__(self, edges: Floats) -> None:
        self.first_column, self.diagonal = edges

    def solver(self, ridge: Floats, free: Mask) -> Solver:
        means = self.first_column * (free[0] / (self.first_column[0] + ridge[0]))
        means *= free
        means[0] = 0.0
        remaining = np.maximum(self.diagonal - means * self.first_column, 1e-13 * self.diagonal) + ridge
        inverse = np.divide(free, remaining, out=np.zeros(free.shape), where=remaining > 0)

        def solve(residual: Floats) -> Floats:
            step = np.empty(residual.shape)
            projected_diagonal_solve(means, inverse, residual, step)
            return step

        return solve


class ClassBlocks:
    """Each class's own block of a multinomial Hessian, factorised when first needed."""

    def __init__(self, hessians: Floats) -> None:
        self.hessians = hessians
        self.diagonal = np.ascontiguousarray(hessians.diagonal(axis1=1, axis2=2).T)
        self._last: tuple[Floats, Mask, Solver] | None = None

    def solver(self, ridge: Floats, free: Mask) -> Solver:
        last = self._last
        if last is None or not (np.array_equal(last[0], ridge) and np.array_equal(last[1], free)):
            last = self._last = (ridge, free, self._factorise(ridge, free))
        return last[2]

    def _factorise(self, ridge: Floats, free: Mask) -> Solver:
        rows = [np.flatnonzero(column) for column in free.T]
        classes = [k for k in range(len(rows)) if len(rows[k])]
        whole = self.diagonal + ridge
        scale = 1 / np.sqrt(np.where(whole > 0, whole, 1.0))

        def root(k: int) -> Array:
            """Scaled to a unit diagonal, it fits in single precision, which halves what each solve reads."""
            own, block = rows[k], self.hessians[k]
            matrix = block.copy() if len(own) == len(free) else block.take(own, 0).take(own, 1)
            matrix.ravel()[:: len(own) + 1] += ridge[own, k]
            upper = cholesky(matrix, 1e-6, always=True).root
            return np.multiply(upper, scale[own, k], out=np.empty(upper.shape, np.float32), casting="same_kind")

        roots = spread(root, classes)

        def solve(residual: Floats) -> Floats:
            step, scaled = np.zeros(residual.shape), residual * -scale

            def run(lo: int, hi: int) -> None:
                for k, upper in zip(classes[lo:hi], roots[lo:hi], strict=True):
                    own = np.empty(len(upper))
                    solve_triangles(upper, scaled[rows[k], k], own, len(own))
                    step[rows[k], k] = own

            over_ranges(run, len(classes), 0.4 * sum(upper.size for upper in roots))
            return step * scale

        return solve
