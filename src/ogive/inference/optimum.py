"""An unpenalised fit, taken to rounding level, with the information that all inference starts from."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.arrays import Floats, Mask
from ogive.errors import InputError
from ogive.model.job import Job
from ogive.model.result import Estimate
from ogive.solve.firth import FirthProblem
from ogive.solve.information import Information
from ogive.solve.problem import Point, Problem
from ogive.solve.records import Solution

# A step that gains this share of the objective moves the log-odds, and so the Hessian, by under 1e-7.
_NEGLIGIBLE_GAIN = 1e-15
_REFINEMENTS = 3


@dataclass(frozen=True)
class Optimum:
    """`point` is in the centred coordinates of `problem`, which holds the aliased columns at zero."""

    problem: Problem
    point: Point
    information: Information
    total_weight: float

    @property
    def rank(self) -> int:
        return len(self.information.free)

    @cached_property
    def root(self) -> Floats:
        """L, such that L L' is the model's covariance of the flattened, centred coefficients."""
        return self.information.whitener / math.sqrt(self.total_weight)

    def raw(self, root: Floats) -> Floats:
        """The root of a covariance, for the coefficients in raw units."""
        return self.problem.to_raw(root.reshape(len(self.point.coef), -1)).reshape(root.shape)


def aliased_rows(names: Sequence[str], aliased: Sequence[str]) -> Mask:
    """Which rows of the coefficients, the intercept's first, are aliased."""
    lost = set(aliased)
    return np.array([False, *(name in lost for name in names)])


def centred_coef(job: Job, estimate: Estimate) -> Floats:
    """The estimate in the solver's layout and coordinates."""
    return job.unit.from_raw(np.ascontiguousarray(estimate.stacked()[-job.data.design.classes.outputs :].T))


def refine(job: Job, estimate: Estimate) -> tuple[Estimate, Optimum]:
    """Finish an unpenalised fit by exact Newton steps, which only lower the objective, so its gap holds."""
    problem, total = job.unit.scaled(0.0), job.data.total_weight
    aliased = aliased_rows(job.data.names, estimate.aliased)
    if estimate.aliased:
        problem = replace(problem, penalty=problem.penalty.pinning(aliased[:, None]))
    if problem.penalty.pattern.pinned.all():
        raise InputError(
            "The model has no intercept and every column is zero, so there is nothing to estimate."
        )
    coef = centred_coef(job, estimate)
    if job.options.firth:
        firth = FirthProblem.of(problem, total, coef)
        return estimate, Optimum(firth, firth.at(coef), firth.information(coef), total)
    point, by_qr, trace = problem.at(coef), None, list(estimate.trace)
    for _ in range(_REFINEMENTS):
        information = Information.at(problem.design, problem.penalty, point.coef, by_qr)
        move, by_qr = information.gram.direction(point, problem.penalty, 0.0), information.by_qr
        gain = -0.5 * float(np.vdot(point.gradient, move))
        point = problem.at(point.coef + move)
        if gain <= _NEGLIGIBLE_GAIN * point.objective:
            break
        trace.append(point.objective)
    certificate = replace(estimate.certificate, kkt=problem.violation(point))
    solution = Solution(point.coef, point.loss, point.objective, certificate, trace, point.coef)
    refined = job.accept(problem, solution, 0.0, np.flatnonzero(aliased[1:]))
    return refined, Optimum(problem, point, information, total)
