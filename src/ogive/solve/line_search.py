"""How far to go along a Newton step."""

from __future__ import annotations

import math

import numpy as np

from ogive.solve.curvature import Step
from ogive.solve.penalty import EPSILON
from ogive.solve.problem import Point, Problem

_SUFFICIENT = 1e-4
_ATTEMPTS = 60
# Along an exponential tail, 1/e of the slope is left after a Newton step, and a longer step pays.
_STILL_STEEP = 0.25


def line_search(problem: Problem, point: Point, step: Step, noise: float) -> Point | None:
    """A point with a sufficiently lower objective, or None. Changes within `noise` count as none."""
    if not -math.inf < step.slope < 0:
        return None
    length, move = 1.0, step.move
    for _ in range(_ATTEMPTS):
        trial = problem.at(problem.penalty.advance(point.coef, move))
        rise = trial.objective - point.objective
        if rise <= _SUFFICIENT * length * step.slope + noise:
            return _extend(problem, point, step, trial, noise) if length == 1 else trial
        # Where every row is saturated the curvature is all but zero, and the step astronomically long.
        # The objective cannot fall below zero, which bounds the length of any step worth trying.
        shorter = min(_shorter(step.slope * length, rise), 4 * point.objective / -(step.slope * length))
        length *= shorter
        move = step.move * length
        if -step.slope * length < EPSILON * point.objective:
            break
    return None


def _shorter(slope: float, rise: float) -> float:
    """The minimum of the parabola through what is known, kept between a tenth and a half."""
    return min(max(-slope / (2 * (rise - slope)), 0.1), 0.5) if math.isfinite(rise) else 0.1


def _extend(problem: Problem, point: Point, step: Step, trial: Point, noise: float) -> Point:
    """Try a longer step if the objective is still falling fast."""
    penalty = problem.penalty
    if not penalty.pattern.smooth or step.gain <= 100 * noise:
        return trial
    remaining = float(np.vdot(trial.gradient + penalty.l2 * trial.coef, step.move)) / step.slope
    if remaining < _STILL_STEEP:
        return trial
    further = problem.at(point.coef + min(1 + 3 * remaining, 4.0) * step.move)
    return further if further.objective < trial.objective else trial
