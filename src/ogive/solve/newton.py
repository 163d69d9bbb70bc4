"""The one Newton driver: step, search, and stop only with a proof or a diagnosis."""

from __future__ import annotations

import math

import numpy as np

from ogive.solve.certificate import Proof
from ogive.solve.curvature import Curvature, Step
from ogive.solve.line_search import line_search
from ogive.solve.penalty import EPSILON
from ogive.solve.problem import NotFinite, Point, Problem
from ogive.solve.records import Certificate, Limits, Separation, Solution
from ogive.solve.separation import find_separation

# The true relative excess is kept under this. A Newton step's gain estimates it to within a factor of two.
ACCURACY = 1e-8
_GAIN = ACCURACY / 4
# After an exact step that gains this little, only rounding is left.
_POLISHED_GAIN = 1e-13
# With a finite optimum, Newton's method seldom takes this many steps, or brings the loss this low.
_SUSPICIOUS_STEPS, _SUSPICIOUS_LOSS = 25, 1e-4


class Existence:
    """Whether the problem has a finite optimum, decided by a linear program at most once."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.in_doubt = bool(problem.penalty.pattern.loose[1:].any() and problem.penalty.unlimited[1:].any())
        self.separation: Separation | None = None

    def refuted(self, point: Point, step: Step) -> bool:
        if self.in_doubt:
            self.in_doubt = False
            self.separation = find_separation(self.problem, point.coef, step.move)
        return self.separation is not None


def require_finite(point: Point) -> Point:
    if not (math.isfinite(point.objective) and np.isfinite(point.gradient).all()):
        raise NotFinite
    return point


def approach(
    problem: Problem, point: Point, gain: float, curvature: Curvature, max_iter: int = 15
) -> list[Point]:
    """Newton steps, without a proof, until one would gain under `gain`. Returns the points visited."""
    points = [point]
    for _ in range(max_iter):
        step = curvature.step(point, problem.penalty, gain, math.inf)
        moved = line_search(problem, point, step, 0.0) if step.gain > gain else None
        if moved is None:
            break
        curvature.learn(problem.penalty, step, point, moved)
        points.append(point := moved)
    return points


def minimise(problem: Problem, point: Point, limits: Limits, curvature: Curvature) -> Solution:
    """Go from `point` to the optimum and prove it, or say why not."""
    penalty, existence, trace = problem.penalty, Existence(problem), [require_finite(point).objective]
    goal = min(_POLISHED_GAIN if limits.polish else _GAIN, limits.tol / 4)
    least_loss = _SUSPICIOUS_LOSS * float(problem.design.classes.shares.min()) if existence.in_doubt else 0.0
    idle = failures = 0
    best: Proof | None = None
    while True:
        # Conjugate gradients can overlook a flat direction, so its estimate of the excess needs proof.
        tol = (
            min(limits.tol, ACCURACY)
            if curvature.iterative and not penalty.pattern.pure_lasso
            else limits.tol
        )
        step = curvature.step(point, penalty, goal * point.objective, 0.4 * tol * point.objective)
        exhausted = len(trace) > limits.max_iter
        if step.gain <= goal * point.objective or idle >= 2 or exhausted:
            best = curvature.prove(point, penalty, step, tol)
            while (best.fragile or best.gap == math.inf) and curvature.proof_rows < problem.design.n_rows:
                best = curvature.prove(point, penalty, step, tol)
            if (best.fragile or best.gap == math.inf) and existence.refuted(point, step):
                return _unfinished(problem, point, trace, None, limits, separation=existence.separation)
            if best.gap <= tol and (step.gain <= _GAIN * point.objective or best.gap <= ACCURACY):
                if not (best.fragile and not curvature.by_qr and not exhausted and curvature.sharpen()):
                    return _finish(problem, point, trace, best, curvature, exhausted)
                continue
            if exhausted:
                return _unfinished(
                    problem, point, trace, best, limits, f"it took the {limits.max_iter} steps allowed"
                )
            failures += 1
            if idle >= 2 or (failures % 3 == 0 and best.gap < math.inf):
                if curvature.sharpen():
                    idle = 0
                    continue
                if idle >= 2 and curvature.proof_rows == problem.design.n_rows:
                    if existence.refuted(point, step):
                        return _unfinished(
                            problem, point, trace, None, limits, separation=existence.separation
                        )
                    return _unfinished(
                        problem, point, trace, best, limits, "rounding errors stopped its progress"
                    )
            if curvature.exact_at(point):
                step = curvature.step(point, penalty, 0.0, 0.0)
        elif (len(trace) == _SUSPICIOUS_STEPS or point.loss < least_loss) and existence.refuted(point, step):
            return _unfinished(problem, point, trace, None, limits, separation=existence.separation)
        noise = _noise(problem, point, step, curvature)
        moved = line_search(problem, point, step, noise)
        if moved is None:
            idle = 2
            continue
        progress = point.objective - moved.objective > noise or step.gain < 0.3 * curvature.last_gain
        idle = 0 if progress else idle + 1
        curvature.learn(penalty, step, point, moved)
        point = moved
        trace.append(point.objective)


def _noise(problem: Problem, point: Point, step: Step, curvature: Curvature) -> float:
    """The rounding error of the objective, which is mostly that of the linear predictor."""
    plain = 8 * EPSILON * point.objective
    if step.gain > 1e-6 * point.objective or curvature.model is None:
        return plain
    sizes = np.sqrt(np.abs(curvature.model.diagonal))
    if problem.design.centre is not None:
        sizes[1:] += np.abs(problem.design.centre)[:, None] * sizes[0]
    return plain + EPSILON * math.sqrt(point.loss) * float(np.vdot(sizes, np.abs(point.coef)))


def _finish(
    problem: Problem, point: Point, trace: list[float], proof: Proof, curvature: Curvature, exhausted: bool
) -> Solution:
    penalty, ahead = problem.penalty, problem.penalty.advance(point.coef, proof.step)
    if curvature.exact_at(point) and curvature.model is not None and not exhausted:
        # The step moves no probability by more than half, so it cannot raise the objective: the gap holds.
        if not penalty.pattern.smooth:
            dust = penalty.norms(ahead * np.sqrt(np.abs(curvature.model.diagonal))) < 1e-13 * math.sqrt(
                point.loss
            )
            ahead = penalty.feasible(np.where(dust & (penalty.l1 > 0), 0.0, ahead))
        if curvature.pass_cost < 4 * _CHEAP_PASS:
            point = problem.at(ahead)
            trace.append(point.objective)
    certificate = Certificate(proof.gap, problem.violation(point), converged=True)
    return Solution(point.coef, point.loss, point.objective, certificate, trace, ahead, proof.dual_shift)


_CHEAP_PASS = 250_000


def _unfinished(
    problem: Problem,
    point: Point,
    trace: list[float],
    proof: Proof | None,
    limits: Limits,
    trouble: str | None = None,
    separation: Separation | None = None,
) -> Solution:
    gap, shift = (math.inf, math.inf) if proof is None else (proof.gap, proof.dual_shift)
    certificate = Certificate(gap, problem.violation(point), converged=gap <= limits.tol)
    return Solution(
        point.coef,
        point.loss,
        point.objective,
        certificate,
        trace,
        point.coef,
        shift,
        None,
        separation,
        trouble,
    )
