"""How far to go along a Newton step."""

from __future__ import annotations

import math

import numpy as np

from ogive.arrays import Floats
from ogive.solve.curvature import Step
from ogive.solve.penalty import EPSILON
from ogive.solve.problem import Point, Problem

# A full Newton step gains half of what its slope promises. One that gains far less has overshot on some rows.
_SUFFICIENT = 0.1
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
        shorter = min(
            _shorter(problem, trial, move, step.slope * length, length, rise),
            4 * point.objective / -(step.slope * length),
        )
        length *= shorter
        move = step.move * length
        if -step.slope * length < EPSILON * point.objective:
            break
    return None


def _shorter(problem: Problem, trial: Point, move: Floats, slope: float, length: float, rise: float) -> float:
    """The share of a failed `move` to try next, given the `slope` along it at the start.

    Usually a few saturated rows have been pushed to the wrong side, where their loss grows like a hinge.
    Stopping at the hinge shows their curvature to the next step. Otherwise a parabola is a better guide.
    """
    penalty = problem.penalty
    final_slope = float(np.vdot(trial.gradient, move)) - 1e6 * penalty.change(trial.coef, -1e-6 * move)
    excess, excess_slope = rise - slope * (1 - length / 2), final_slope - slope * (1 - length)
    if not (math.isfinite(rise) and 0 < excess < excess_slope < math.inf):
        return 0.1
    hinge = 1 - excess / excess_slope
    return min(hinge, 0.8) if hinge > 0.55 else max(min(hinge, -slope / (2 * (rise - slope))), 0.02)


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
