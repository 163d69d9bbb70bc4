"""Unpenalised columns that are combinations of earlier ones."""

from __future__ import annotations

import numpy as np
from scipy.linalg import qr_delete, solve_triangular

from ogive.arrays import Floats, Indices
from ogive.design.protocol import Design, stacked_triangle
from ogive.solve.factor import RESOLVABLE, cholesky
from ogive.solve.problem import NotFinite, Problem

# A residual is rounding if it is under this share of the size of the raw terms that cancelled to leave it.
_ROUNDING = 1e-12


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
    """Positions in `columns`. Full rank on a sample, or by Cholesky, spares the QR decomposition."""
    rows = min(max(20 * len(columns), 4000), design.sample_limit)
    if 8 * rows < design.n_rows and _clearly_independent(design.sample(rows).select(columns), intercept):
        return columns[:0]
    design = design.select(columns)
    if _clearly_independent(design, intercept):
        return columns[:0]
    triangle = design.triangle(None)
    if not np.isfinite(triangle).all():
        raise NotFinite
    sizes = _raw_sizes(np.linalg.norm(triangle, axis=0), design.centre)
    first = 0 if intercept else 1
    return _eliminate(triangle[:, first:], sizes[first:]) + first - 1


def _raw_sizes(norms: Floats, centre: Floats | None) -> Floats:
    return norms if centre is None else norms + norms[0] * np.abs(np.append(0.0, centre))


def _clearly_independent(design: Design, intercept: bool) -> bool:
    gram, first = design.gram(weighted=False), 0 if intercept else 1
    norms = np.sqrt(gram.diagonal())[first:]
    sizes = _raw_sizes(norms, design.centre)
    smallest = cholesky(gram[first:, first:].copy()).rcond()
    return bool(smallest > RESOLVABLE and np.sqrt(smallest) * (norms / sizes).min() > 100 * _ROUNDING)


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
