"""The log-likelihood around its optimum, at many points at once.

A point z stands for the coefficients optimum + root z, so that the Hessian at z = 0 is the identity.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats
from ogive.design.rows import Rows
from ogive.inference.optimum import Optimum
from ogive.solve.firth import FirthProblem
from ogive.solve.information import row_products

# The most entries that `_FirthSurface` may hold: 256 MB.
_WORKING_ENTRIES = 2**25


@dataclass(frozen=True, slots=True)
class Rises:
    """`Surface.rise` at several points, and the inverse of the information at each, if it came free."""

    rise: Floats
    slope: Floats
    inverse: Floats | None = None


class Surface:
    def __init__(self, optimum: Optimum) -> None:
        self.optimum = optimum

    def coef(self, z: Floats) -> Floats:
        centre = self.optimum.point.coef
        return centre + (self.optimum.root @ z).reshape(centre.shape)

    def rise(self, coef: Floats) -> tuple[float, Floats]:
        """The log-likelihood lost since the optimum, and its gradient in z."""
        optimum, point = self.optimum, self.optimum.problem.at(coef)
        slope = point.gradient.ravel() @ optimum.root * optimum.total_weight
        return (point.objective - optimum.point.objective) * optimum.total_weight, slope

    def rises(self, points: Floats) -> Rises:
        rises, slopes = zip(*(self.rise(self.coef(z)) for z in points), strict=True)
        return Rises(np.array(rises), np.array(slopes))


class _FirthSurface(Surface):
    """From the products of pairs of columns, two matrix products give every point's Hessian and leverages."""

    def __init__(self, optimum: Optimum, rows: Rows) -> None:
        super().__init__(optimum)
        vectors, response = np.concatenate((optimum.point.coef, optimum.root), axis=1), rows.response
        blocks = row_products(rows.matrix, rows.centre, vectors, 0, rows.n_rows)
        columns = np.ascontiguousarray(np.concatenate([block.T for _, block in blocks], axis=1))
        self.eta, self.columns = (
            columns[0] + (0.0 if response.offset is None else response.offset),
            columns[1:],
        )
        self.weights = rows.weights * optimum.total_weight
        weighted = self.columns * self.weights
        self.upper = np.tri(optimum.rank, dtype=bool).T.nonzero()
        self.repeats = 2.0 - (self.upper[0] == self.upper[1])
        self.pairs = np.empty((len(self.upper[0]), rows.n_rows))
        for column, first in enumerate(np.flatnonzero(self.upper[0] == self.upper[1])):
            own = self.pairs[first : first + optimum.rank - column]
            np.multiply(weighted[column], self.columns[column:], out=own)
        self.events = weighted @ (response.y - 0.5)
        # At the optimum the Hessian is the identity, so its log determinant adds nothing. `rises` leaves out
        # the part of the loss that is linear in the optimum's eta, which is the same at every point.
        self.floor = optimum.point.loss * optimum.total_weight + (self.weights * self.eta) @ (
            response.y - 0.5
        )

    def rises(self, points: Floats) -> Rises:
        (one, other), size = self.upper, points.shape[1]
        eta = points @ self.columns
        eta += self.eta
        odds = np.abs(eta)
        # A row's loss is (1/2 - y) eta + |eta| / 2 - log q, where q is the larger probability.
        loss = odds @ self.weights / 2 - points @ self.events
        np.exp(np.negative(odds, out=odds), out=odds)
        larger = np.add(odds, 1.0)
        np.reciprocal(larger, out=larger)
        curvature = np.multiply(np.multiply(odds, larger, out=odds), larger, out=odds)
        tilt = np.copysign(larger - 0.5, eta, out=eta)
        loss -= np.log(larger, out=larger) @ self.weights
        hessians = np.empty((len(points), size, size))
        hessians[:, one, other] = hessians[:, other, one] = curvature @ self.pairs.T
        signs, log_dets = np.linalg.slogdet(hessians)
        singular = ~((signs > 0) & np.isfinite(log_dets))
        hessians[singular], loss[singular] = np.eye(size), np.inf
        inverses = np.linalg.inv(hessians).astype(np.float64, copy=False)
        pull = np.matmul(inverses[:, one, other] * self.repeats, self.pairs, out=larger)
        pull *= curvature
        pull += self.weights
        pull *= tilt
        return Rises(loss - log_dets / 2 - self.floor, pull @ self.columns.T - self.events, inverses)


def surface_of(optimum: Optimum) -> Surface:
    rows, rank = optimum.problem.design, optimum.rank
    # Besides the pairs, there are about five arrays for each of three points a coefficient.
    affordable = rows.n_rows * rank * (rank / 2 + 15) <= _WORKING_ENTRIES
    if isinstance(optimum.problem, FirthProblem) and isinstance(rows, Rows) and rows.xp is np and affordable:
        return _FirthSurface(optimum, rows)
    return Surface(optimum)
