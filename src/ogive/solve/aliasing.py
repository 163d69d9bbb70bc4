"""Unpenalised columns that are combinations of earlier ones."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.linalg import qr_delete, solve_triangular

from ogive.arrays import Floats, Indices
from ogive.design.protocol import Design, stacked_triangle
from ogive.design.rows import Rows
from ogive.solve.factor import RESOLVABLE, Factor, cholesky
from ogive.solve.problem import NotFinite, Problem, require_squarable

# A residual is rounding if it is under this share of the size of the raw terms that cancelled to leave it.
_ROUNDING = 1e-12
_BATCH, _REFINEMENTS = 8, 3


def without_aliased(problem: Problem) -> tuple[Problem, Indices]:
    """The problem with its aliased columns held at zero, and their positions in X."""
    penalty = problem.penalty
    if not penalty.pattern.loose[1:].any():
        return problem, np.empty(0, np.intp)
    free = (penalty.pattern.loose & (penalty.lower == -np.inf) & (penalty.upper == np.inf)).all(axis=1)
    columns = np.flatnonzero(free[1:])
    aliased = columns[_dependent(problem.design, columns, bool(free[0]))] if len(columns) else columns
    if not len(aliased):
        return problem, aliased
    held = np.zeros(penalty.l1.shape, bool)
    held[aliased + 1] = True
    return Problem(problem.design, penalty.pinning(held)), aliased


def _dependent(design: Design, columns: Indices, intercept: bool) -> Indices:
    """Positions in `columns`. The Gram matrix, even of a sample, usually spares the QR decomposition."""
    rows, first = min(max(20 * len(columns), 4000), design.sample_limit), 0 if intercept else 1
    places = np.arange(first, len(columns) + 1)
    if 8 * rows < design.n_rows:
        sample = design.sample(rows).select(columns)
        if _clear_factor(sample.gram(weighted=False), places, sample.centre) is not None:
            return columns[:0]
    design = design.select(columns)
    gram = design.gram(weighted=False)
    require_squarable(gram[0], gram.diagonal())
    if _clear_factor(gram, places, design.centre) is not None:
        return columns[:0]
    aliased = _plainly_dependent(design, gram, places)
    if aliased is not None:
        return aliased - 1
    triangle = design.triangle(None)
    if not np.isfinite(triangle).all():
        raise NotFinite
    sizes = _raw_sizes(np.linalg.norm(triangle, axis=0), design.centre)
    return _eliminate(triangle[:, first:], sizes[first:]) + first - 1


def _raw_sizes(norms: Floats, centre: Floats | None) -> Floats:
    return norms if centre is None else norms + norms[0] * np.abs(np.append(0.0, centre))


def _clear_factor(gram: Floats, places: Indices, centre: Floats | None) -> Factor | None:
    """The factor of the Gram matrix at these `places`, if their columns are independent beyond doubt."""
    norms = np.sqrt(gram.diagonal())
    factor = cholesky(gram.take(places, 0).take(places, 1))
    smallest, shares = factor.rcond(), (norms / _raw_sizes(norms, centre))[places]
    return factor if smallest > RESOLVABLE and np.sqrt(smallest) * shares.min() > 100 * _ROUNDING else None


def _plainly_dependent(design: Design, gram: Floats, places: Indices) -> Indices | None:
    """The aliased `places`, if each column is either clearly independent or exactly explained."""
    # The pivot of a dependent column is all damping, so it grows with the damping.
    low, high = (
        cholesky(gram.take(places, 0).take(places, 1), damping, always=True).root.diagonal() ** 2
        for damping in (1e-13, 1e-11)
    )
    suspect = (high > 2 * low) | (gram.diagonal()[places] == 0)
    suspects: Indices = places[suspect]
    kept = places[~suspect]
    factor = _clear_factor(gram, kept, design.centre) if len(kept) and len(suspects) else None
    if factor is None:
        return None
    sizes = _raw_sizes(np.sqrt(gram.diagonal()), design.centre)
    for first in range(0, len(suspects), _BATCH):
        batch = suspects[first : first + _BATCH]
        vectors, products = np.zeros((len(gram), len(batch))), gram[:, batch]
        vectors[batch, np.arange(len(batch))] = 1.0
        # Regress each on the columns before it. The rows' own residuals restore what squaring has lost.
        for _ in range(_REFINEMENTS):
            half = solve_triangular(factor.root, products[kept], trans="T", check_finite=False)
            vectors[kept] -= solve_triangular(factor.root, half * (kept[:, None] < batch), check_finite=False)
            sums = np.sum(design.gather(partial(_residual_sums, vectors=vectors)), axis=0)
            products = sums[:-1]
            if (np.sqrt(sums[-1]) <= _ROUNDING * (sizes @ np.abs(vectors))).all():
                break
        else:
            return None
    return suspects


def _residual_sums(rows: Rows, vectors: Floats) -> Floats:
    """A'r, and under it the squared lengths of r, where r is A `vectors` on the rows of positive weight."""
    residuals = rows.matrix.times(vectors, rows.centre) * (rows.weights > 0)[:, None]
    squares = rows.matrix.to_host((residuals * residuals).sum(axis=0))
    return np.vstack((rows.matrix.transposed_times(residuals, rows.centre), squares))


def _eliminate(triangle: Floats, sizes: Floats) -> Indices:
    """Go through the columns of R in order, deleting each that the ones kept before it explain."""
    root = stacked_triangle([triangle])
    kept, aliased = np.arange(len(sizes)), []
    place = 0
    while place < len(kept):
        residual, size = abs(root[place, place]), sizes[kept[place]]
        if place and _ROUNDING * size < residual < 1e-4 * size:
            size += np.abs(solve_triangular(root[:place, :place], root[:place, place])) @ sizes[kept[:place]]
        if residual > _ROUNDING * size:
            place += 1
            continue
        aliased.append(kept[place])
        kept = np.delete(kept, place)
        if len(kept):
            root = qr_delete(np.eye(len(root)), root, place, which="col", check_finite=False)[1]
    return np.array(aliased, np.intp)
