"""Profile-likelihood intervals, found as exact roots.

Distances are in standard errors. In the coordinates z, with coef = optimum + root z, the Hessian at the
optimum is the identity, and every raw coefficient, the intercept too, is a linear function of z.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats
from ogive.errors import ConvergenceError
from ogive.inference.optimum import Optimum
from ogive.inference.submodels import held
from ogive.inference.wald import row_norms
from ogive.solve.firth import FirthProblem

# A limit's error is of the order of the last step squared.
_LAST_STEP = 3e-5
_JOINT_STEPS, _NESTED_STEPS = 25, 200
# A start that has lost this much more log-likelihood than the limit may be too saturated to fit from.
_TRUSTED_RISE = 20.0
# Firth's profile is searched for other branches once a limit is this many times as far out as Wald's.
_LOPSIDED = 2.0


def profile_limits(optimum: Optimum, reach: float) -> Floats:
    """The lower and upper limits of the flattened coefficients, where the signed root deviance is `reach`."""
    limits = np.full((2, optimum.point.coef.size), np.nan)
    for end, side in enumerate((-1.0, 1.0)):
        for ray in _rays(optimum, side):
            limits[end, ray.place] = ray.value(ray.limit(reach))
    return limits


def signed_roots(optimum: Optimum) -> Floats:
    """For each flattened coefficient, the signed root of the likelihood-ratio statistic for zero."""
    roots = np.full(optimum.point.coef.size, np.nan)
    for ray in _rays(optimum, 1.0):
        distance = -ray.estimate / ray.unit
        rise = ray.rise(ray.profiled(distance, ray.moved(optimum.point.coef, distance * ray.axis)))[0]
        roots[ray.place] = math.copysign(math.sqrt(2 * max(rise, 0.0)), ray.estimate)
    return roots


def _rays(optimum: Optimum, side: float) -> list[_Ray]:
    estimates, root = optimum.problem.to_raw(optimum.point.coef).ravel(), optimum.raw(optimum.root)
    units = side * row_norms(root)
    return [
        _Ray(optimum, place, estimates[place], units[place], root[place] / units[place])
        for place in optimum.information.free.tolist()
    ]


@dataclass(frozen=True)
class _Ray:
    """One side of one coefficient's profile. The coefficient is `estimate` + `unit` (`axis` . z)."""

    optimum: Optimum
    place: int
    estimate: float
    unit: float
    axis: Floats

    def value(self, distance: float) -> float:
        return self.estimate + self.unit * distance

    def moved(self, coef: Floats, z: Floats) -> Floats:
        return coef + (self.optimum.root @ z).reshape(coef.shape)

    def rise(self, coef: Floats) -> tuple[float, Floats]:
        """The log-likelihood lost since the optimum, and its gradient in z."""
        optimum, point = self.optimum, self.optimum.problem.at(coef)
        slope = point.gradient.ravel() @ optimum.root * optimum.total_weight
        return (point.objective - optimum.point.objective) * optimum.total_weight, slope

    def limit(self, reach: float) -> float:
        centre = self.optimum.point.coef
        distance = self.joint_search(reach) or self.nested_search(reach, 0.0, centre)
        if distance < _LOPSIDED * reach or not isinstance(self.optimum.problem, FirthProblem):
            return distance
        # Under separation the penalised likelihood can have several ridges, and the highest is the profile.
        for scale in (self.value(distance) / self.estimate, 1.0):
            start = scale * centre if 0 < scale < 10 else self.moved(centre, distance * self.axis)
            try:
                coef = self.profiled(distance, start)
            except ConvergenceError:
                continue
            if 2 * self.rise(coef)[0] < reach**2 - 1e-4:
                distance = self.nested_search(reach, distance, coef)
        return distance

    def joint_search(self, reach: float) -> float | None:
        """Move all coefficients at once to where a quadratic model has the limit, or give None on failure.

        This is Venzon and Moolgavkar's (1988) method, with BFGS for the Hessian: one pass a step.
        """
        z, step = np.zeros(len(self.axis)), reach * self.axis
        last_slope, inverse = z, np.eye(len(z))
        for _ in range(_JOINT_STEPS):
            z = z + step
            rise, slope = self.rise(self.moved(self.optimum.point.coef, z))
            if not math.isfinite(rise):
                return None
            _learn(inverse, step, slope - last_slope)
            newton, along, last_slope = inverse @ slope, inverse @ self.axis, slope
            room = reach**2 - 2 * rise + slope @ newton
            if not room > 0:
                return None
            step = math.sqrt(room / (self.axis @ along)) * along - newton
            if step @ step < _LAST_STEP**2:
                return float(self.axis @ (z + step))
        return None

    def nested_search(self, reach: float, last: float, coef: Floats) -> float:
        """Newton's method on the signed root deviance, within a bracket, with a whole fit at each step.

        It starts from `coef`, the best coefficients at the distance `last`, which is short of the limit.
        """
        inside, outside, distance = last, math.inf, 1.1 * last or reach
        tangent = self.moved(np.zeros(coef.shape), self.axis)
        for _ in range(_NESTED_STEPS):
            tolerable = max(self.rise(coef)[0], reach**2 / 2) + _TRUSTED_RISE
            while self.rise(coef + (distance - last) * tangent)[0] > tolerable:
                distance = (distance + last) / 2
            found = self.profiled(distance, coef + (distance - last) * tangent)
            tangent, coef, last = (found - coef) / (distance - last), found, distance
            rise, slope = self.rise(coef)
            root = math.sqrt(2 * max(rise, 0.0))
            inside, outside = (distance, outside) if root < reach else (inside, distance)
            distance += (reach - root) * root / (slope @ self.axis)
            if not inside <= distance <= min(outside, 4 * last):
                distance = min((inside + outside) / 2, 4 * last)
            if abs(distance - last) < 1e-8 * last:
                return float(distance)
        raise ConvergenceError(
            "A profile limit was not found: the likelihood is all but flat. Use ci='wald'."
        )

    def profiled(self, distance: float, start: Floats) -> Floats:
        """The best coefficients with this one held at `distance`."""
        where = (np.arange(start.size) == self.place).reshape(start.shape)
        return held(self.optimum, where, self.value(distance), start)


def _learn(inverse: Floats, step: Floats, change: Floats) -> None:
    """The BFGS update of an inverse Hessian, in place."""
    if (bend := step @ change) > 0:
        image = inverse @ change
        half = np.outer((0.5 + 0.5 * (change @ image) / bend) * step - image, step / bend)
        inverse += half + half.T
