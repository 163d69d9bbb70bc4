"""Following the optimum on a fixed set of columns from one lambda to the next."""

from __future__ import annotations

import math

import numpy as np

from ogive.arrays import Floats
from ogive.solve.curvature import Curvature
from ogive.solve.newton import minimise
from ogive.solve.penalty import Penalty
from ogive.solve.problem import Problem
from ogive.solve.records import Limits, Solution
from ogive.solve.start import first_point

# The last few answers, each with the logarithm of its lambda, oldest first.
History = list[tuple[float, Floats]]


class Tracker:
    """Solves `unit` at decreasing lambdas, keeping its Hessian. `start`, if set, is used once."""

    def __init__(self, unit: Problem, start: Floats | None = None) -> None:
        self.unit, self.start = unit, start
        self.history: History = []
        self.curvature = Curvature(unit.design, unit.penalty)

    def solve(self, lam: float, limits: Limits) -> Solution:
        problem = self.unit.scaled(lam)
        if self.start is not None or not self.history:
            point, self.start = first_point(problem, self.start), None
        else:
            point = problem.at(_extrapolate(self.history, math.log(lam), problem.penalty))
        self.curvature.restart()
        solution = minimise(problem, point, limits, self.curvature)
        self.history = remembered(self.history, lam, solution)
        return solution


def remembered(history: History, lam: float, solution: Solution) -> History:
    place = math.log(lam)
    return [*(entry for entry in history[-2:] if entry[0] > place), (place, solution.ahead)]


def _extrapolate(history: History, place: float, penalty: Penalty) -> Floats:
    """Newton's interpolating polynomial, which is not trusted across a kink or a long step."""
    (c, last), smooth = history[-1], penalty.pattern.smooth
    if len(history) < 2 or not 0 < c - place <= min(2 * (history[-2][0] - c), 1.0):
        return penalty.feasible(last)
    b, middle = history[-2]
    slope = (last - middle) / (c - b)
    if len(history) > 2:
        a, first = history[-3]
        bend = (slope - (middle - first) / (b - a)) * ((place - b) / (c - a))
        if smooth or not np.count_nonzero((last == 0) ^ (first == 0)):
            slope += bend
    guess = last + (place - c) * slope
    if not smooth:
        alignment = guess * last if penalty.group == 1 else (guess * last).sum(axis=1, keepdims=True)
        np.putmask(guess, (alignment <= 0) & (penalty.l1 > 0), 0.0)
    return penalty.feasible(guess)
