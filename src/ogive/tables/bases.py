"""Orthogonal polynomials and regression splines, with the same columns as R's poly, bs and ns."""

from __future__ import annotations

import numpy as np

from ogive.arrays import Floats
from ogive.errors import InputError
from ogive.tables.expressions import Call, Constant, Expression, Piecewise


def standardized(arg: Expression, center: float, scale: float) -> Expression:
    return Call("/", (Call("+", (arg, Constant(-center))), Constant(scale)))


def orthogonal_polynomials(arg: Expression, x: Floats, degree: int) -> list[Expression]:
    """Polynomials of degree 1 and up that are orthonormal over `x`, and orthogonal to a constant.

    Stieltjes' recurrence gives the Jacobi matrix. The eigenvalues of its leading blocks are the roots of
    the polynomials, and a product over roots does not cancel as a sum of powers does.
    """
    if len(np.unique(x[:1000])) <= degree and len(np.unique(x)) <= degree:
        raise InputError(f"it needs more than {degree} distinct values; lower the degree")
    center, scale = float(x.mean()), float(x.std())
    z, shifted = (x - center) / scale, standardized(arg, center, scale)
    jacobi = np.zeros((degree + 1, degree + 1))
    leading, step = len(x) ** -0.5, 0.0
    previous, current = np.zeros_like(z), np.full_like(z, leading)
    columns: list[Expression] = []
    for d in range(degree):
        jacobi[d, d] = (z * current) @ current
        following = (z - jacobi[d, d]) * current - step * previous
        step = jacobi[d + 1, d] = float(np.linalg.norm(following))
        previous, current, leading = current, following / step, leading / step
        roots = np.linalg.eigvalsh(jacobi[: d + 1, : d + 1]).tolist()
        columns.append(Call("*", (Constant(leading), *(Call("+", (shifted, Constant(-r))) for r in roots))))
    return columns


def quantile_knots(x: Floats, count: int, low: float, high: float) -> Floats:
    """Knots at equally spaced quantiles. As in R, those that fall on the boundary are moved inside."""
    within = x[(x >= low) & (x <= high)]
    if not len(within):
        raise InputError("no value lies between the boundary knots")
    knots = np.quantile(within, np.linspace(0, 1, count + 2)[1:-1])
    if count and np.isin(knots, (low, high)).all():
        raise InputError("too many of its values are equal to place knots at quantiles; give knots=c(...)")
    if low in knots:
        knots[knots == low] += (knots[knots > low].min() - low) / 8
    if high in knots:
        knots[knots == high] -= (high - knots[knots < high].max()) / 8
    return knots


def b_splines(
    arg: Expression, knots: Floats, low: float, high: float, degree: int, intercept: bool
) -> list[Expression]:
    """Beyond the boundary knots, the outer polynomials continue."""
    origins, coefs = _pieces(knots, low, high, degree)
    return _columns(arg, origins[1:], origins, coefs[0 if intercept else 1 :])


def natural_splines(
    arg: Expression, knots: Floats, low: float, high: float, intercept: bool
) -> list[Expression]:
    """Cubic splines with no curvature at the boundary knots, and straight beyond them."""
    origins, coefs = _pieces(knots, low, high, 3)
    coefs = coefs[0 if intercept else 1 :]
    width = high - origins[-1]
    to_high = np.array(
        [[1, 0, 0], [width, 1, 0], [width**2, 2 * width, 1], [width**3, 3 * width**2, 3 * width]]
    )
    # The value, slope and half the curvature at each end.
    left, right = coefs[:, 0, :3], coefs[:, -1] @ to_high
    # Rounding noise or a negative zero in place of 0 would turn a Householder reflection against R's.
    right[:-3] = 0
    rotation = np.linalg.qr(np.column_stack([left[:, 2], right[:, 2]]) + 0.0, mode="complete").Q[:, 2:]
    lines = [np.pad(end[:, None, :2], ((0, 0), (0, 0), (0, 2))) for end in (left, right)]
    extended = np.concatenate([lines[0], coefs, lines[1]], axis=1)
    return _columns(
        arg, np.r_[origins, high], np.r_[low, origins, high], np.tensordot(rotation.T, extended, 1)
    )


def _pieces(knots: Floats, low: float, high: float, degree: int) -> tuple[Floats, Floats]:
    """The start of each interval, and coefs[spline, interval, power], by the Cox-de Boor recurrence."""
    t = np.r_[[low] * (degree + 1), np.sort(knots), [high] * (degree + 1)]
    starts = np.flatnonzero(np.diff(t) > 0)
    origins = t[starts]
    coefs = np.zeros((len(t) - 1, len(starts), degree + 1))
    coefs[starts, np.arange(len(starts)), 0] = 1
    for d in range(1, degree + 1):
        span = t[d:] - t[:-d]
        scaled = coefs / np.where(span > 0, span, np.inf)[:, None, None]
        raised = np.roll(scaled, 1, axis=2)
        rising = raised + scaled * (origins - t[:-d, None])[:, :, None]
        falling = scaled * (t[d:, None] - origins)[:, :, None] - raised
        coefs = rising[:-1] + falling[1:]
    return origins, coefs


def _columns(arg: Expression, breaks: Floats, origins: Floats, coefs: Floats) -> list[Expression]:
    shared = tuple(breaks.tolist()), tuple(origins.tolist())
    return [Piecewise(arg, *shared, tuple(map(tuple, spline))) for spline in coefs.tolist()]
