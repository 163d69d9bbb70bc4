"""Solving one problem at a decreasing sequence of lambdas, each from the answers before it.

A single fit is a sequence of one. Where an L1 penalty keeps most columns at zero, Newton's method sees only
a working set of them, and one pass over all columns then proves that the others were rightly left out.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ogive.arrays import Floats, Indices
from ogive.solve.curvature import OVERHEAD, Curvature, matrix_cost
from ogive.solve.newton import approach, minimise
from ogive.solve.penalty import Penalty
from ogive.solve.problem import NotFinite, Problem
from ogive.solve.records import Certificate, Limits, Solution, with_intercept
from ogive.solve.start import first_point

_LEAST_NEWCOMERS = 24
_LONGEST_BATCH = 8


class _Tracker:
    """Follows the optimum on a fixed set of columns from one lambda to the next."""

    def __init__(self, unit: Problem, start: Floats | None, history: list[tuple[float, Floats]]) -> None:
        self.unit, self.start, self.history = unit, start, history
        self.curvature = Curvature(unit.design, unit.penalty)

    def solve(self, lam: float, limits: Limits) -> Solution:
        problem = self.unit.scaled(lam)
        if self.start is not None or not self.history:
            point, self.start = first_point(problem, self.start), None
        else:
            point = problem.at(_extrapolate(self.history, lam, problem.penalty))
        self.curvature.restart()
        solution = minimise(problem, point, limits, self.curvature)
        self.history = [*(entry for entry in self.history[-2:] if entry[0] > lam), (lam, solution.ahead)]
        return solution


def _extrapolate(history: list[tuple[float, Floats]], lam: float, penalty: Penalty) -> Floats:
    """Newton's interpolating polynomial in log lambda, not trusted across a kink or a long step."""
    logs, last = [math.log(known) for known, _ in history], history[-1][1]
    reach = math.log(lam) - logs[-1]
    if len(history) < 2 or not 0 < -reach <= min(2 * (logs[-2] - logs[-1]), 1.0):
        return penalty.feasible(last)
    slope = (last - history[-2][1]) / (logs[-1] - logs[-2])
    guess = last + reach * slope
    if len(history) > 2:
        bend = (slope - (history[-2][1] - history[-3][1]) / (logs[-2] - logs[-3])) / (logs[-1] - logs[-3])
        if penalty.pattern.smooth or np.array_equal(last != 0, history[-3][1] != 0):
            guess += reach * (math.log(lam) - logs[-2]) * bend
    if not penalty.pattern.smooth:
        alignment = guess * last if penalty.group == 1 else (guess * last).sum(axis=1, keepdims=True)
        guess[(alignment <= 0) & (penalty.l1 > 0)] = 0.0
    return penalty.feasible(guess)


def solve_sequence(
    unit: Problem, lams: Sequence[float], start: Floats | None, limits: Limits
) -> Iterator[Solution]:
    """The solution of `unit`, scaled by each of `lams`. It ends early after one that did not converge."""
    design, penalty = unit.design, unit.penalty
    worth_screening = design.n_columns > 4 * _LEAST_NEWCOMERS and not penalty.pattern.smooth
    if worth_screening and (design.n_rows < 100 * design.n_columns or design.n_columns > 300):
        screen = _Screen(unit)
        if 2 * np.count_nonzero(screen.always) < design.n_columns:
            yield from _WorkingSets(screen, lams, start, limits).run()
            return
    tracker = _Tracker(unit, start, [])
    for lam in lams:
        yield (solution := tracker.solve(lam, limits))
        if not solution.certificate.converged:
            return


class _Screen:
    """Which columns at zero should leave it."""

    def __init__(self, unit: Problem) -> None:
        self.unit, penalty = unit, unit.penalty
        l1, lower, upper = penalty.l1[1:, 0], penalty.lower[1:], penalty.upper[1:]
        never = ((lower == 0) & (upper == 0)).all(axis=1)
        self.always = ((l1 == 0) | ((lower > 0) | (upper < 0)).any(axis=1)) & ~never
        self.inverse_l1 = np.where(never | self.always, 0.0, 1 / l1)
        self._sensitivity: Floats | None = None

    def scores(self, gradients: Floats) -> Floats:
        """For each gradient, the lambda below which each column would leave zero."""
        penalty, slopes = self.unit.penalty, gradients[:, 1:]
        if penalty.pattern.bounded:
            slopes = np.where(np.where(slopes > 0, penalty.lower[1:], penalty.upper[1:]) == 0, 0.0, slopes)
        pulls = penalty.norms(slopes)
        scores: Floats = (pulls[:, :, 0] if pulls.shape[2] == 1 else pulls.max(axis=2)) * self.inverse_l1
        if not np.isfinite(scores.max()):
            raise NotFinite
        return scores

    def doubt(self, dual_shift: float) -> Floats:
        """By Cauchy-Schwarz, how far the scores at the certificate's dual point can be from these."""
        if self._sensitivity is None:
            design = self.unit.design
            self._sensitivity = np.sqrt(0.5 * design.column_sums(design.centre)[1, 1:]) * self.inverse_l1
        return math.sqrt(dual_shift) * self._sensitivity


class _WorkingSets:
    def __init__(self, screen: _Screen, lams: Sequence[float], start: Floats | None, limits: Limits) -> None:
        self.screen, self.unit, self.lams, self.limits = screen, screen.unit, lams, limits
        whole = self.unit.penalty.feasible(start) if start is not None else self.unit.null_coef()
        self.columns: Indices = np.flatnonzero(screen.always | whole[1:].any(axis=1))
        self.coef = whole[with_intercept(self.columns)]
        self.history: list[tuple[float, Floats]] = []
        self.tracker: _Tracker | None = None
        self.scores = self._scores([self.coef])[0]

    def _scores(self, coefs: list[Floats]) -> Floats:
        return self.screen.scores(self.unit.design.gradients(coefs, self.columns))

    def run(self) -> Iterator[Solution]:
        done, trace, retry = 0, [], True
        previous = float(self.scores.max())
        while done < len(self.lams):
            lam = self.lams[done]
            if (lam < 0.7 * previous and not retry) or (done == 0 and not trace):
                trace = self._find_support(lam)
                retry = True
            batch = self.lams[done : done + self._batch_length(done)]
            tracker = self._choose(
                2 * batch[-1] - (lam if retry else previous), may_shrink=not retry or not trace
            )
            if retry:
                tracker.start = self.coef
            solutions = self._solve(tracker, batch, len(trace))
            every_score = self._scores([solution.coef for solution in solutions])
            for lam, solution, scores in zip(batch, solutions, every_score, strict=False):
                self.coef, self.scores, trace = solution.coef, scores, trace + solution.trace
                if solution.certificate.converged:
                    self.scores = scores + self.screen.doubt(solution.dual_shift)
                missed = self.scores > lam
                missed[self.columns] = False
                if not solution.certificate.converged:
                    yield replace(
                        _given_up(solution, scores, lam, missed.any()), columns=self.columns, trace=trace
                    )
                    return
                if retry := bool(missed.any()):
                    break
                yield replace(solution, columns=self.columns, trace=trace)
                self.history = [
                    *(entry for entry in self.history[-2:] if entry[0] > lam),
                    (lam, solution.ahead),
                ]
                done, trace, previous = done + 1, [], lam

    def _solve(self, tracker: _Tracker, batch: Sequence[float], steps_taken: int) -> list[Solution]:
        tracker.history, solutions = self.history, []
        for lam in batch:
            limits = (
                replace(self.limits, max_iter=max(self.limits.max_iter - steps_taken // 4, 0))
                if steps_taken
                else self.limits
            )
            solutions.append(tracker.solve(lam, limits))
            if not solutions[-1].certificate.converged:
                break
        return solutions

    def _batch_length(self, done: int) -> int:
        """Several lambdas share one pass over all columns when that pass costs more than a solve."""
        if self.tracker is None:
            return 1
        design = self.tracker.unit.design
        solve_cost = 3 * (design.costs.sweep + matrix_cost(design, design.n_rows) + OVERHEAD)
        length = int(min(max(8 * self.unit.design.costs.sweep / solve_cost, 1), _LONGEST_BATCH))
        return max(sum(lam > 0.7 * self.lams[done] for lam in self.lams[done : done + length]), 1)

    def _find_support(self, lam: float) -> list[float]:
        """Grow the set by rough solves, until few columns are missing from it."""
        trace: list[float] = []
        while len(trace) < self.limits.max_iter // 2:
            outside = np.count_nonzero(self.scores > lam) - np.count_nonzero(self.scores[self.columns] > lam)
            if outside <= 0.05 * len(self.columns):
                break
            tracker = self._choose(lam, may_shrink=True)
            problem = tracker.unit.scaled(lam)
            point = first_point(problem, self.coef if self.coef[1:].any() else None)
            points = approach(problem, point, 1e-4 * point.objective, tracker.curvature, max_iter=6)
            self.coef, self.scores = points[-1].coef, self._scores([points[-1].coef])[0]
            trace += [point.objective for point in points]
        return trace

    def _choose(self, threshold: float, may_shrink: bool) -> _Tracker:
        """Take in the columns whose score passes `threshold`, or the best of them if they are many."""
        design = self.unit.design
        kept = self.columns
        if may_shrink:
            kept = kept[self.screen.always[kept] | self.coef[1:].any(axis=1)]
        scores = self.scores.copy()
        scores[kept] = 0.0
        room = max(
            len(kept),
            _LEAST_NEWCOMERS,
            design.n_rows // 25 if design.costs.sparse else min(design.n_rows // 25, 200),
        )
        wanted = np.flatnonzero(scores > max(threshold, 0.0))
        if len(wanted) > room:
            wanted = wanted[np.argpartition(-scores[wanted], room)[:room]]
        columns = np.union1d(kept, wanted)
        if self.tracker is not None and len(self.columns) <= 2 * len(columns) + _LEAST_NEWCOMERS:
            if np.isin(columns, self.columns, assume_unique=True).all():
                return self.tracker
        self._move_to(columns)
        unit = Problem(design.select(columns), self.unit.penalty.select(with_intercept(columns)))
        self.tracker = _Tracker(unit, None, self.history)
        return self.tracker

    def _move_to(self, columns: Indices) -> None:
        _, old, new = np.intersect1d(self.columns, columns, assume_unique=True, return_indices=True)
        old, new = with_intercept(old), with_intercept(new)

        def moved(coef: Floats) -> Floats:
            result = np.zeros((len(columns) + 1, coef.shape[1]))
            result[new] = coef[old]
            return result

        self.columns, self.coef = columns, moved(self.coef)
        self.history = [(lam, moved(coef)) for lam, coef in self.history]


def _given_up(solution: Solution, scores: Floats, lam: float, missed: bool) -> Solution:
    """A gap on the working set says nothing of the whole problem."""
    return replace(solution, certificate=Certificate(math.inf, solution.certificate.kkt, converged=False))
