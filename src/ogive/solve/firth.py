"""Firth's correction: the binary likelihood times Jeffreys' prior, whose optimum is always finite."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from ogive.arrays import Floats, Indices, Mask
from ogive.design.rows import Rows
from ogive.solve.curvature import Step
from ogive.solve.gram import Gram
from ogive.solve.line_search import line_search
from ogive.solve.newton import require_finite
from ogive.solve.penalty import EPSILON, Penalty
from ogive.solve.problem import Point, Problem
from ogive.solve.records import Certificate, Limits, Solution

# The gain of a step, relative to the objective, at which the coefficients are good to about ten digits.
_POLISHED = 1e-21
# Cholesky's determinant is good to the reciprocal condition number over the machine epsilon.
_WELL_CONDITIONED = 1e-7


@dataclass(frozen=True, slots=True)
class FirthPoint(Point):
    """`objective` has a constant added that keeps it positive. `information` is the Hessian of the loss."""

    information: Gram | None


@dataclass(frozen=True, slots=True)
class FirthProblem(Problem):
    """Minimises the mean loss less log det(X'DX) / (2 `total_weight`).

    The determinant covers the coefficients that `model` leaves free, also while `penalty` holds some still.
    """

    model: Penalty
    total_weight: float
    by_qr: bool
    ceiling: float

    @classmethod
    def of(cls, problem: Problem, total_weight: float) -> FirthProblem:
        """Firth's version of an unpenalised, `identified` problem."""
        penalty, free = problem.penalty, ~problem.penalty.pattern.pinned[:, 0]
        factor = Gram(problem.design, problem.null_coef()).smooth_factor(penalty)[1]
        # No curvature exceeds a quarter of the weight, which bounds the determinant.
        squares = problem.design.column_sums(problem.design.centre)[1, free]
        ceiling = float(np.log(squares / 4).sum())
        return cls(
            problem.design, penalty, penalty, total_weight, factor.rcond() < _WELL_CONDITIONED, ceiling
        )

    def holding(self, where: Mask, values: Floats | float) -> FirthProblem:
        """The problem with some coefficients held still, as a profile needs."""
        return replace(self, penalty=self.model.pinning(where, values))

    def at(self, coef: Floats) -> FirthPoint:
        loss, gradient = self.design.evaluate(coef)
        if not math.isfinite(loss):
            return FirthPoint(coef, loss, gradient, loss, None)
        information = Gram(self.design, coef, by_qr=self.by_qr)
        free, factor = information.smooth_factor(self.model)
        if factor.damped:
            return FirthPoint(coef, loss, gradient, math.inf, None)
        log_det = 2 * float(np.log(np.abs(factor.root.diagonal())).sum())
        task = partial(_leverage_score, coef=coef, free=free, inverse_root=lapack.dtrtri(factor.root)[0])
        gradient = gradient - np.sum(self.design.gather(task), axis=0)[:, None] / self.total_weight
        objective = loss + (self.ceiling - log_det) / (2 * self.total_weight)
        return FirthPoint(coef, loss, gradient, objective, information)

    def reported(self, objective: float) -> float:
        """The objective without its added constant: minus the penalised log-likelihood, over the weight."""
        count = np.count_nonzero(~self.model.pattern.pinned)
        return objective - (self.ceiling + count * math.log(self.total_weight)) / (2 * self.total_weight)


def _leverage_score(rows: Rows, coef: Floats, free: Indices | None, inverse_root: Floats) -> Floats:
    """The sum of h (1/2 - p) a over rows a with leverage h: half the gradient of the log determinant."""
    xp, whiten = rows.xp, np.zeros((len(coef), len(inverse_root)))
    whiten[slice(None) if free is None else free] = inverse_root
    whiten, own, offset = xp.asarray(whiten), xp.asarray(coef[:, 0]), rows.response.offset
    curvature = rows.state(coef)

    def run(lo: int, hi: int) -> Floats:
        score = xp.zeros(len(coef))
        for span, block in rows.blocks(lo, hi, copies=2):
            whitened, eta = block @ whiten, block @ own + (0.0 if offset is None else offset[span])
            score -= (
                xp.einsum("ij,ij->i", whitened, whitened) * curvature[span] * xp.tanh(eta / 2) / 2
            ) @ block
        return rows.matrix.to_host(score)

    parts = rows.matrix.over_ranges(run, 3 * rows.costs.gram)
    return sum(parts[1:], parts[0])


def solve_firth(problem: FirthProblem, limits: Limits, start: Floats | None = None) -> Solution:
    """A local optimum, by Fisher scoring with secant corrections for the curvature of the prior."""
    penalty = problem.penalty
    point: Point = problem.at(problem.null_coef() if start is None else penalty.feasible(start))
    if not math.isfinite(point.objective):
        point = require_finite(problem.at(problem.null_coef()))
    trace, gain, model = [point.objective], math.inf, None
    while len(trace) <= limits.max_iter:
        assert isinstance(point, FirthPoint) and point.information is not None
        # The secants describe the prior only while the information itself has stopped changing.
        model = point.information if model is None or gain * problem.total_weight > 0.05 else model
        move = model.direction(point, penalty, 0.0)
        step, previous = Step(move, float(np.vdot(point.gradient, move))), gain
        gain = step.gain
        stalled = previous < gain < 100 * EPSILON**1.25 * point.objective
        if gain <= _POLISHED * point.objective or stalled:
            break
        moved = line_search(problem, point, step, max(1e-12, 1e-8 * problem.by_qr) * point.objective)
        if moved is None:
            break
        model.learn(penalty, moved.coef - point.coef, moved.gradient - point.gradient)
        point = moved
        trace.append(point.objective)
    converged = gain <= min(limits.tol, 1e-10) * point.objective
    return Solution(
        point.coef,
        point.loss,
        problem.reported(point.objective),
        Certificate(None, problem.violation(point), converged),
        [problem.reported(value) for value in trace],
        point.coef,
        trouble=None if converged else f"Firth's method was still moving after {len(trace) - 1} steps",
    )


def firth_certificate(problem: FirthProblem, coef: Floats, limits: Limits) -> Certificate:
    """`converged` says that a scoring step from `coef` would gain under the tolerance."""
    point = problem.at(coef)
    move = None if point.information is None else point.information.direction(point, problem.penalty, 0.0)
    converged = move is not None and -0.5 * np.vdot(point.gradient, move) <= limits.tol * point.objective
    return Certificate(None, problem.violation(point), bool(converged))
