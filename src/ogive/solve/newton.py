"""The one Newton driver: step, search, and stop only with a proof or a diagnosis."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ogive.arrays import Floats
from ogive.solve.certificate import Proof, after_step, prove_in_place
from ogive.solve.corrector import Corrected
from ogive.solve.curvature import Curvature, Step, measured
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
# After an exact step that gains this little, the excess is usually within `ACCURACY`.
_LEAP_GAIN = 2e-5
# A last step that was not needed for the proof is taken if a pass costs under this many nanoseconds.
_CHEAP_PASS = 1_000_000


def require_finite(point: Point) -> Point:
    if not (math.isfinite(point.objective + point.gradient.sum())):
        raise NotFinite
    return point


def approach(
    problem: Problem, point: Point, gain: float, curvature: Curvature, max_iter: int = 15, floor: float = 0.0
) -> list[Point]:
    """Newton steps, without a proof, until one would gain under `gain` or the objective is under `floor`.

    Returns the points visited.
    """
    points = [point]
    while len(points) <= max_iter and point.objective >= floor:
        step = curvature.step(point, problem.penalty, gain, math.inf)
        moved = line_search(problem, point, step, 0.0) if step.gain > gain else None
        if moved is None:
            break
        curvature.learn(problem.penalty, step, point, moved)
        points.append(point := moved)
    return points


def already_optimal(problem: Problem, start: Corrected, limits: Limits) -> Solution | None:
    """The solution, if the gradient at `start` proves it without a step."""
    if (point := start.point) is None or problem.penalty.pattern.any_loose_column:
        return None
    gap = prove_in_place(problem, point, start.diagonal)
    if not gap <= min(limits.tol, ACCURACY):
        return None
    certificate = Certificate(gap, problem.violation(point), converged=True)
    trace = [*start.trace, point.objective]
    return Solution(point.coef, point.loss, point.objective, certificate, trace, point.coef)


def minimise(
    problem: Problem, point: Point, limits: Limits, curvature: Curvature, earlier: Sequence[float] = ()
) -> Solution:
    """Go from `point` to the optimum and prove it, or say why not. The trace begins with `earlier`."""
    run = _Run(problem, require_finite(point), limits, curvature)
    run.trace[:0] = earlier
    while True:
        step = run.newton_step()
        solution = run.try_to_stop(step) if run.should_stop(step) else run.try_to_leap(step)
        if solution is not None:
            return solution
        if run.looks_separated() and run.is_separated(step):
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
        self.may_be_separated = penalty.pattern.any_loose_column and bool(penalty.unlimited[1:].any())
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
        return self.curvature.step(self.point, penalty, self.goal * objective, 0.7 * self.tol * objective)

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
        if step.gain > (1e-6 if self.curvature.by_qr else 1e-10) * point.objective or model is None:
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
        if proof.gap <= self.tol and self._is_accurate(proof, step):
            needs_qr = proof.fragile and not curvature.by_qr and not self.exhausted
            return None if needs_qr and curvature.sharpen() else self._finished(proof, step)
        if self.exhausted:
            return self.ended(proof, f"it reached max_iter={self.limits.max_iter}")
        self.failed_proofs += 1
        if self.stalled or (self.failed_proofs % 3 == 0 and proof.gap < math.inf):
            if curvature.sharpen():
                self.idle_steps = 0
            elif self.stalled and curvature.proof_rows == self.problem.design.n_rows:
                return self.ended(
                    None if self.is_separated(step) else proof, "rounding errors stopped its progress"
                )
        return None

    def _is_accurate(self, proof: Proof, step: Step) -> bool:
        """An old Hessian can overstate a curvature that has since died away, so the proof's has a say too."""
        if proof.gap <= ACCURACY:
            return True
        point = self.point
        fresh = step if proof.step is None else measured(point, self.problem.penalty, proof.step)
        return max(step.gain, fresh.gain / 2) <= _GAIN * point.objective

    def try_to_leap(self, step: Step) -> Solution | None:
        """An exact Newton step squares a small error, so the next point may need no Hessian of its own."""
        point, curvature = self.point, self.curvature
        near = step.gain <= min(_LEAP_GAIN, 10 * self.tol) * point.objective
        if not near or self.limits.polish or not curvature.exact_at(point):
            return None
        proof = curvature.prove(point, self.problem.penalty, step, self.tol)
        remaining = step.gain * proof.shift.reach**2
        if (
            proof.fragile
            or proof.step is None
            or proof.gap > 4 * _LEAP_GAIN
            or remaining > self.goal * point.objective
        ):
            return None
        after = self._after(proof.step)
        proof = after_step(proof, point, after)
        return self._ended_at(after, proof) if proof.gap <= self.tol else None

    def _finished(self, proof: Proof, step: Step) -> Solution:
        point, curvature = self.point, self.curvature
        if proof.step is None or self.exhausted:
            return self.ended(proof)
        if curvature.exact_at(point) and (self.limits.polish or curvature.pass_cost < _CHEAP_PASS):
            after = self._after(proof.step)
            return self._ended_at(after, after_step(proof, point, after))
        return self.ended(proof, ahead=self.problem.penalty.advance(point.coef, step.move))

    def _after(self, move: Floats) -> Point:
        """The point after a last step, with coefficients that only rounding keeps from zero set to it."""
        penalty, model = self.problem.penalty, self.curvature.model
        coef = penalty.advance(self.point.coef, move)
        return self.problem.at(
            coef if model is None else penalty.without_dust(coef, model.diagonal, self.point.loss)
        )

    def _ended_at(self, point: Point, proof: Proof) -> Solution:
        self.point = point
        self.trace.append(point.objective)
        return self.ended(proof)

    def ended(
        self, proof: Proof | None = None, trouble: str | None = None, ahead: Floats | None = None
    ) -> Solution:
        point = self.point
        gap, shift = (math.inf, math.inf) if proof is None else (proof.gap, proof.shift.chi_squared)
        return Solution(
            coef=point.coef,
            loss=point.loss,
            objective=point.objective,
            certificate=Certificate(gap, self.problem.violation(point), converged=gap <= self.limits.tol),
            trace=self.trace,
            ahead=point.coef if ahead is None else ahead,
            dual_shift=shift,
            separation=self.separation,
            trouble=trouble,
        )
