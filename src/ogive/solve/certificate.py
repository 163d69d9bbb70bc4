"""A proof of how far a point is from the optimum, by weak duality.

For any probabilities t, with u = A'W(t - y), the excess of the objective at b is at most

    sum_i w_i KL(t_i, p_i)  +  P(b) + P*(-u) + u.b

where P* is the conjugate of the penalty and bounds. Here t is the first-order change of p under a step d,
so u = g + H d, and with d the Newton step the bound is tight. P* is finite only if u is zero on every
unpenalised coefficient, so d is corrected until it is. A t strictly inside the simplex with such a u also
proves that a finite optimum exists. H may come from a sample: only those rows then move, and further.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ogive.arrays import Floats
from ogive.design.protocol import Shift
from ogive.solve.factor import RESOLVABLE
from ogive.solve.gram import Gram
from ogive.solve.krylov import Operator
from ogive.solve.penalty import EPSILON, Penalty
from ogive.solve.problem import Point, Problem

# t is inside the simplex up to a reach of 1. Half of that leaves room for any rounding.
_REACH = 0.5
_CORRECTIONS = 3
# A fall in the objective is counted towards a proof only beyond this share, which no rounding reaches.
_TRUSTED = 1e-9


@dataclass(frozen=True, slots=True)
class Proof:
    """`gap` is relative, and infinite where nothing is proven. `step` is the Newton step, if it was used.

    A `fragile` proof rests on a nearly singular Hessian, in which rounding could hide a separation.
    """

    gap: float
    step: Floats | None
    shift: Shift
    fragile: bool


def after_step(proof: Proof, before: Point, after: Point) -> Proof:
    """The proof for the point that its own exact Newton step leads to. The lower bound has not moved.

    Such a step changes no probability by over half, so it cannot raise the objective, and it leaves the
    probabilities within `reach` times their move of t.
    """
    gained = max(before.objective - after.objective - _TRUSTED * before.objective, 0.0)
    gap = max(proof.gap - gained / before.objective * (1 + proof.gap), min(proof.gap, _TRUSTED))
    shift = Shift(proof.shift.chi_squared * proof.shift.reach**2, proof.shift.reach)
    return Proof(gap, proof.step, shift, proof.fragile)


def prove(model: Gram | Operator, point: Point, penalty: Penalty, step: Floats) -> Proof:
    """`model` must be the Hessian at `point`, in double precision, and `step` its Newton step."""
    proof = _prove(model, point, penalty, step)
    if proof.gap < math.inf or not proof.shift.chi_squared < 1e-12 * point.objective:
        return proof
    # Where a column all but separates and its penalty is negligible, Newton's steps stay long, but the
    # gradient itself comes down to rounding.
    return replace(
        _prove(model, point, penalty, np.zeros(step.shape)),
        step=None,
        fragile=bool(penalty.unlimited[1:].any()),
    )


def prove_in_place(problem: Problem, point: Point, diagonal: Floats) -> float:
    """The gap at t = p. It is small only if the gradient is down to rounding, but takes no pass over X."""
    rounding = _rounding(diagonal, point)
    conjugate = problem.penalty.dual_gap(point.coef, point.coef, point.gradient, rounding)
    return _gap(point, Shift(0.0, 0.0), *conjugate, problem.design.centre)


def _prove(model: Gram | Operator, point: Point, penalty: Penalty, step: Floats) -> Proof:
    rounding = _rounding(model.diagonal, point)
    step, slope, fragile = _correct(model, point, penalty, step, rounding)
    shift = model.design.shift(point.coef, step)
    conjugate = penalty.dual_gap(point.coef, penalty.advance(point.coef, step), slope, rounding)
    return Proof(_gap(point, shift, *conjugate, model.design.centre), step, shift, fragile)


def _rounding(diagonal: Floats, point: Point) -> Floats:
    """The rounding error of each entry of the gradient."""
    return np.sqrt(np.abs(diagonal)) * (16 * EPSILON * math.sqrt(point.loss))


def _gap(point: Point, shift: Shift, from_penalty: float, scale: float, centre: Floats | None) -> float:
    # KL(t, p) <= (1 + reach) chi^2 / 2. Scaling u moves t towards y, and KL is convex with KL(y, p) <= loss.
    divergence = scale * 0.5 * (1 + shift.reach) * shift.chi_squared + (1 - scale) * point.loss
    excess = divergence + max(from_penalty, 0.0) + _allowance(point, centre)
    proven = shift.reach <= _REACH and excess < point.objective
    return excess / (point.objective - excess) if proven else math.inf


def _correct(
    model: Gram | Operator, point: Point, penalty: Penalty, step: Floats, rounding: Floats
) -> tuple[Floats, Floats, bool]:
    """The step, adjusted so that u vanishes on the unpenalised coefficients; u; and whether it is fragile."""
    slope = point.gradient + model.product(step)
    loose = penalty.pattern.loose
    if penalty.pattern.bounded:
        anchor = penalty.advance(point.coef, step)
        loose = loose & ~(
            ((anchor <= penalty.lower) & (slope > 0)) | ((anchor >= penalty.upper) & (slope < 0))
        )
    # An intercept alone cannot separate classes that all occur.
    factor = (
        model.loose_factor(penalty, loose) if penalty.pattern.any_loose_column and loose[1:].any() else None
    )
    fragile = factor is not None and factor.rcond() < RESOLVABLE
    for _ in range(_CORRECTIONS):
        if not np.count_nonzero((np.abs(slope) > rounding) & loose):
            break
        factor = factor or model.loose_factor(penalty, loose)
        # Multiplying the whole step again would bring its own rounding errors back each time.
        correction = np.zeros(step.shape)
        correction[loose] = -factor.solve(slope[loose])
        step, slope = step + correction, slope + model.product(correction)
    return step, slope, fragile


def _allowance(point: Point, centre: Floats | None) -> float:
    """For rounding in the objective, and in the intercept once the centring is undone."""
    from_centre = 0.0 if centre is None else EPSILON * max((np.abs(centre) @ np.abs(point.coef[1:])).tolist())
    return 8 * EPSILON * point.objective + from_centre**2 * min(point.loss, 0.25)
