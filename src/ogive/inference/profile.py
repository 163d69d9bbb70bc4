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

# A limit's error is of the order of the last step squared.
_LAST_STEP = 3e-5
_JOINT_STEPS, _NESTED_STEPS = 25, 100


def profile_limits(optimum: Optimum, reach: float) -> Floats:
    """The lower and upper limits of the flattened coefficients, where the signed root deviance is `reach`."""
    limits = np.full((2, optimum.point.coef.size), np.nan)
    for end, side in enumerate((-1.0, 1.0)):
        for ray in _rays(optimum, side):
            distance = ray.joint_search(reach)
            limits[end, ray.place] = ray.value(ray.nested_search(reach) if distance is None else distance)
    return limits


def signed_roots(optimum: Optimum) -> Floats:
    """For each flattened coefficient, the signed root of the likelihood-ratio statistic for zero."""
    roots = np.full(optimum.point.coef.size, np.nan)
    for ray in _rays(optimum, 1.0):
        rise = ray.rise(ray.profiled(-ray.estimate / ray.unit, optimum.point.coef, 0.0))[0]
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

    def nested_search(self, reach: float) -> float:
        """Newton's method on the signed root deviance, within a bracket, with a whole fit at each step."""
        inside, outside, distance, last = 0.0, math.inf, reach, 0.0
        coef = self.optimum.point.coef
        for _ in range(_NESTED_STEPS):
            coef = self.profiled(distance, coef, last)
            rise, slope = self.rise(coef)
            root, last = math.sqrt(2 * max(rise, 0.0)), distance
            inside, outside = (distance, outside) if root < reach else (inside, distance)
            distance += (reach - root) * root / (slope @ self.axis)
            if not inside <= distance <= min(outside, 4 * last):
                distance = min((inside + outside) / 2, 4 * last)
            if abs(distance - last) < 1e-8 * last:
                return float(distance)
        raise ConvergenceError(
            "A profile limit was not found: the likelihood is all but flat. Use ci='wald'."
        )

    def profiled(self, distance: float, known: Floats, known_distance: float) -> Floats:
        """The best coefficients with this one held at `distance`, starting from those `known` at another."""
        where = (np.arange(known.size) == self.place).reshape(known.shape)
        start = self.moved(known, (distance - known_distance) * self.axis)
        return held(self.optimum, where, self.value(distance), start)


def _learn(inverse: Floats, step: Floats, change: Floats) -> None:
    """The BFGS update of an inverse Hessian, in place."""
    if (bend := step @ change) > 0:
        image = inverse @ change
        half = np.outer((0.5 + 0.5 * (change @ image) / bend) * step - image, step / bend)
        inverse += half + half.T
