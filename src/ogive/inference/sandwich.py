"""Robust covariances, as R's sandwich package defines them.

Each is V M V, with V the model's covariance and M a sum of outer products of scores. The scores are whitened
first, so that nearly collinear columns cost only as many digits as they do in a QR decomposition.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Array, Floats
from ogive.design.rows import Rows
from ogive.errors import InputError
from ogive.inference.optimum import Optimum
from ogive.inference.weighting import Weighting
from ogive.solve.information import row_products

COVARIANCES = ("model", "HC0", "HC1", "HC2", "HC3")
# The power of 1 - leverage that divides a residual.
_POWERS = {"HC2": 0.5, "HC3": 1.0}
_FULL_LEVERAGE = 1 - 1e-9


def robust_root(optimum: Optimum, weighting: Weighting, cov: str) -> Floats:
    """The root of one of HC0 to HC3, in the form of `Optimum.root`."""
    task = _Meat(
        optimum.point.coef, optimum.root, weighting, _POWERS.get(cov, 0.0), optimum.information.by_qr
    )
    meat = np.sum(optimum.problem.design.gather(task), axis=0)
    if not np.isfinite(meat).all():
        raise InputError(
            f"cov={cov!r} is undefined here: a row has leverage 1, so a coefficient rests on it alone. "
            "Use cov='HC1', or merge the rare level."
        )
    return _root(optimum, weighting, meat, cov)


def cluster_root(optimum: Optimum, weighting: Weighting, cov: str, rows: Rows, codes: Array) -> Floats:
    """The root of the cluster-robust covariance. `rows` is the optimum's design, and `codes` its clusters."""
    counted = np.flatnonzero(rows.matrix.to_host(rows.weights > 0))
    # NumPy sorts integers of up to 16 bits in linear time.
    order = counted[np.argsort(codes[counted].astype(np.min_scalar_type(codes.max())), kind="stable")]
    meat, count = np.zeros((optimum.rank, optimum.rank)), 0
    for sums in _cluster_scores(rows, _residuals(rows, optimum.point.coef), order, codes[order]):
        whitened = sums @ optimum.root
        meat += whitened.T @ whitened
        count += len(sums)
    if count < 2:
        raise InputError("cluster puts every row in one cluster. Cluster-robust errors need at least two.")
    return _root(optimum, weighting, meat * count / (count - 1), cov, lost=1)


def _root(optimum: Optimum, weighting: Weighting, meat: Floats, cov: str, lost: int = 0) -> Floats:
    if cov == "HC1":
        count = sum(optimum.problem.design.gather(weighting.observations))
        if count <= optimum.rank:
            raise InputError(f"cov='HC1' needs more rows than the {optimum.rank:,} coefficients.")
        meat = meat * (count - lost) / (count - optimum.rank)
    values, vectors = np.linalg.eigh(meat)
    root: Floats = optimum.root @ (vectors * np.sqrt(np.maximum(values, 0.0)))
    return root


def _residuals(rows: Rows, coef: Floats) -> Array:
    """w (y - p) for each class but the first: (n, outputs)."""
    residuals: Array = -rows.residuals([coef])[:, 0]
    if rows.response.weights is not None:
        residuals *= rows.response.weights[:, None]
    return residuals


def _cluster_scores(rows: Rows, residuals: Array, order: Array, codes: Array) -> Iterator[Floats]:
    """The summed scores of a few clusters at a time, from rows in the `order` of their sorted `codes`."""
    from scipy.sparse import csr_array

    matrix, outputs = rows.matrix, residuals.shape[1]
    ordered, carried = matrix.to_host(residuals)[order], 0.0
    ends = np.append(codes[1:] != codes[:-1], True)
    step = max(matrix.block_entries // (rows.n_columns + 1), 256)
    for first in range(0, len(order), step):
        span = slice(first, first + step)
        own, closes = ordered[span], ends[span]
        block = np.ones((len(own), rows.n_columns + 1))
        chosen = matrix.to_host(matrix.take_rows(rows.xp.asarray(order[span])).block(0, len(own)))
        np.subtract(chosen, 0.0 if rows.centre is None else rows.centre, out=block[:, 1:])
        # The last group is the cluster that is still open, which may be empty.
        groups = (np.arange(len(own)), np.concatenate(([0], np.flatnonzero(closes) + 1, [len(own)])))
        shape = (len(groups[1]) - 1, len(own))
        sums = np.stack([csr_array((own[:, k], *groups), shape) @ block for k in range(outputs)], axis=2)
        sums[0] += carried
        carried = sums[-1]
        yield sums[:-1].reshape(len(sums) - 1, block.shape[1] * outputs)


@dataclass(frozen=True)
class _Meat:
    """The sum over a part's observations of the outer products of their whitened scores."""

    coef: Floats
    root: Floats
    weighting: Weighting
    power: float
    by_qr: bool

    def __call__(self, rows: Rows) -> Floats:
        residuals, share = _residuals(rows, self.coef), rows.xp.broadcast_to(rows.xp.ones(1), (rows.n_rows,))
        if self.weighting.kind == "frequency":
            copies = self.weighting.copies(rows)
            share = rows.xp.where(copies > 0, 1 / copies, 0.0)
            residuals *= rows.xp.sqrt(share)[:, None]
        if self.power:
            # Leverage is that of one observation, and `root` carries the total weight.
            self._inflate(rows, residuals, share / rows.response.unit)
        if rows.binary and not self.by_qr:
            meat: Floats = self.root.T @ rows.matrix.gram(residuals[:, 0] ** 2, rows.centre) @ self.root
            return meat

        def run(lo: int, hi: int) -> Floats:
            meat = rows.xp.zeros((self.root.shape[1],) * 2)
            for span, whitened in self._whitened(rows, lo, hi):
                scores = rows.xp.einsum("ik,ikj->ij", residuals[span], whitened)
                meat += scores.T @ scores
            return rows.matrix.to_host(meat)

        parts = rows.matrix.over_ranges(run, 3 * rows.costs.gram)
        return sum(parts[1:], parts[0])

    def _whitened(self, rows: Rows, lo: int, hi: int) -> Iterator[tuple[slice, Array]]:
        vectors = self.root.reshape(len(self.coef), -1)
        for span, product in row_products(rows.matrix, rows.centre, vectors, lo, hi):
            yield span, product.reshape(len(product), self.coef.shape[1], -1)

    def _inflate(self, rows: Rows, residuals: Array, scale: Array) -> None:
        """Divide the residuals, in place, by a power of 1 - leverage. A leverage of 1 gives NaN."""
        xp, state = rows.xp, rows.state(self.coef)

        def factor(leverage: Array) -> Array:
            return xp.where(leverage < _FULL_LEVERAGE, 1 - leverage, np.nan) ** -self.power  # type: ignore[no-any-return]

        def run(lo: int, hi: int) -> None:
            for span, whitened in self._whitened(rows, lo, hi):
                if rows.binary:
                    squares = xp.einsum("ij,ij->i", whitened[:, 0], whitened[:, 0])
                    residuals[span, 0] *= factor(squares * state[span] * scale[span])
                    continue
                # With curvature S'S and Q the covariance of the log-odds, the leverage is the matrix S'SQ.
                # Any f(S'SQ) r is r + S' g(SQS') SQ r, where g(h) = (f(h) - 1) / h.
                fitted, weights = state[span], rows.weights[span] * scale[span]
                identity = xp.eye(fitted.shape[1])[:, 1:]
                roots = xp.sqrt(fitted * weights[:, None])[:, :, None] * (identity - fitted[:, None, 1:])
                half = roots @ (whitened @ whitened.swapaxes(1, 2))
                leverage, axes = xp.linalg.eigh(half @ roots.swapaxes(1, 2))
                gain = xp.where(leverage > 1e-8, (factor(leverage) - 1) / leverage, self.power)
                along = gain[:, :, None] * (axes.swapaxes(1, 2) @ half @ residuals[span, :, None])
                residuals[span] += (roots.swapaxes(1, 2) @ axes @ along)[:, :, 0]

        rows.matrix.over_ranges(run, 2 * rows.costs.gram)
