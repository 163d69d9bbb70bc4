"""The one Newton driver: step, search, and stop only with a proof or a diagnosis."""

from __future__ import annotations

import math

import numpy as np

from ogive.arrays import Floats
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
_SLOW_STEPS = 40
# A last step that was not needed for the proof is taken if a pass costs under this many nanoseconds.
_CHEAP_PASS = 1_000_000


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
    run = _Run(problem, require_finite(point), limits, curvature)
    while True:
        step = run.newton_step()
        if run.should_stop(step):
            if (solution := run.try_to_stop(step)) is not None:
                return solution
        elif run.looks_separated() and run.is_separated(step):
            return run.ended()
        if curvature.model is not None:  # or else a sharper one is due, with a better step
            run.move(step)


class _Run:
    def __init__(self, problem: Problem, point: Point, limits: Limits, curvature: Curvature) -> None:
        self.problem, self.point, self.limits, self.curvature = problem, point, limits, curvature
        self.trace = [point.objective]
        self.goal = min(_POLISHED_GAIN if limits.polish else _GAIN, limits.tol / 4)
        self.tol = limits.tol
        self.idle_steps = self.failed_proofs = 0
        penalty = problem.penalty
        self.may_be_separated = bool(penalty.pattern.loose[1:].any() and penalty.unlimited[1:].any())
        self.separation: Separation | None = None

    @property
    def exhausted(self) -> bool:
        return len(self.trace) > self.limits.max_iter

    @property
    def stalled(self) -> bool:
        return self.idle_steps >= 2

    def newton_step(self) -> Step:
        penalty, objective = self.problem.penalty, self.point.objective
        # Conjugate gradients can overlook a flat direction, so its estimate of the excess needs proof.
        unsure = self.curvature.iterative and not penalty.pattern.pure_lasso
        self.tol = min(self.limits.tol, ACCURACY) if unsure else self.limits.tol
        return self.curvature.step(self.point, penalty, self.goal * objective, 0.4 * self.tol * objective)

    def move(self, step: Step) -> None:
        point, curvature, noise = self.point, self.curvature, self._noise(step)
        moved = line_search(self.problem, point, step, noise)
        if moved is None:
            self.idle_steps = 2
            return
        progress = point.objective - moved.objective > noise or step.gain < 0.7 * curvature.last_gain
        self.idle_steps = 0 if progress else self.idle_steps + 1
        curvature.learn(self.problem.penalty, step, point, moved)
        self.point = moved
        self.trace.append(moved.objective)
        if len(self.trace) % _SLOW_STEPS == 0:
            curvature.sharpen()

    def _noise(self, step: Step) -> float:
        """The rounding error of the objective, which is mostly that of the linear predictor."""
        point, model, centre = self.point, self.curvature.model, self.problem.design.centre
        plain = 8 * EPSILON * point.objective
        if step.gain > 1e-6 * point.objective or model is None:
            return plain
        sizes = np.sqrt(np.abs(model.diagonal))
        if centre is not None:
            sizes[1:] += np.abs(centre)[:, None] * sizes[0]
        return plain + EPSILON * math.sqrt(point.loss) * float(np.vdot(sizes, np.abs(point.coef)))

    def looks_separated(self) -> bool:
        return self.may_be_separated and (
            len(self.trace) >= _SUSPICIOUS_STEPS
            or self.point.loss < _SUSPICIOUS_LOSS * self.problem.design.classes.shares.min()
        )

    def is_separated(self, step: Step) -> bool:
        """Decided by linear programming, at most once."""
        if self.may_be_separated:
            self.may_be_separated = False
            self.separation = find_separation(self.problem, self.point.coef, step.move)
        return self.separation is not None

    def should_stop(self, step: Step) -> bool:
        return step.gain <= self.goal * self.point.objective or self.stalled or self.exhausted

    def try_to_stop(self, step: Step) -> Solution | None:
        """The solution, if there is a proof, a diagnosis, or nothing left to try."""
        curvature = self.curvature
        proof = curvature.prove(self.point, self.problem.penalty, step, self.tol)
        if (proof.fragile or proof.gap == math.inf) and self.is_separated(step):
            return self.ended()
        if proof.gap <= min(self.tol, ACCURACY) or (
            proof.gap <= self.tol and step.gain <= _GAIN * self.point.objective
        ):
            needs_qr = proof.fragile and not curvature.by_qr and not self.exhausted
            return None if needs_qr and curvature.sharpen() else self._finished(proof, step)
        if self.exhausted:
            return self.ended(proof, f"it took the {self.limits.max_iter} steps allowed")
        self.failed_proofs += 1
        if self.stalled or (self.failed_proofs % 3 == 0 and proof.gap < math.inf):
            if curvature.sharpen():
                self.idle_steps = 0
            elif self.stalled and curvature.proof_rows == self.problem.design.n_rows:
                return self.ended(
                    None if self.is_separated(step) else proof, "rounding errors stopped its progress"
                )
        return None

    def _finished(self, proof: Proof, step: Step) -> Solution:
        penalty, point, curvature = self.problem.penalty, self.point, self.curvature
        if proof.step is None or curvature.model is None or not curvature.exact_at(point) or self.exhausted:
            return self.ended(
                proof, ahead=penalty.advance(point.coef, step.move) if proof.step is not None else None
            )
        ahead = penalty.advance(point.coef, proof.step)
        if not penalty.pattern.smooth:
            sizes = penalty.norms(ahead * np.sqrt(np.abs(curvature.model.diagonal)))
            ahead = penalty.feasible(
                np.where((sizes < 1e-13 * math.sqrt(point.loss)) & (penalty.l1 > 0), 0.0, ahead)
            )
        if self.limits.polish or curvature.pass_cost < _CHEAP_PASS:
            # This Newton step changes no probability by over half, so it lowers the objective: the gap holds.
            self.point = self.problem.at(ahead)
            self.trace.append(self.point.objective)
        return self.ended(proof, ahead=ahead)

    def ended(
        self, proof: Proof | None = None, trouble: str | None = None, ahead: Floats | None = None
    ) -> Solution:
        point = self.point
        gap, shift = (math.inf, math.inf) if proof is None else (proof.gap, proof.dual_shift)
        certificate = Certificate(gap, self.problem.violation(point), converged=gap <= self.limits.tol)
        ahead = point.coef if ahead is None else ahead
        return Solution(
            point.coef,
            point.loss,
            point.objective,
            certificate,
            self.trace,
            ahead,
            shift,
            None,
            self.separation,
            trouble,
        )
