"""Each of two fits that are compared, with the objective that it solves."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ogive.arrays import Floats
from ogive.conventions.facts import Facts
from ogive.conventions.forensics.given import Given
from ogive.conventions.forensics.models import Model
from ogive.conventions.forensics.optimum import optimum
from ogive.conventions.forensics.readings import Reading, plain_reading
from ogive.conventions.forensics.verdict import UNSOLVED, judge
from ogive.conventions.objective import Objective

# The relative gap at which solvers are seen to stop on badly scaled columns.
_NEARLY = 1e-3
# Within this relative gap, a model is taken to solve what its parameters say.
_AS_CLAIMED = 1e-7


@dataclass(frozen=True)
class Side:
    """One fit, with the objective that it solves, if that is known, and that objective's optimum.

    `rivals` are the objectives that it solves just as well. With `firth`, the objective is the one that
    was corrected.
    """

    given: Given
    reading: Reading
    objective: Objective | None = None
    optimum: Floats | None = None
    gap: float = math.inf
    lam_error: float = 0.0
    rivals: tuple[Objective, ...] = ()
    firth: bool = False


def diagnose(given: Given, model: Model) -> Side:
    """A model's own parameters are believed, unless its coefficients solve another objective far better."""
    side, claim = Side(given, plain_reading(given)), model.claim(Facts.of(given.job))
    if claim is not None and claim.kind == given.job.data.kind:
        side = _solved(side, replace(claim, fit_intercept=claim.fit_intercept or given.constant is not None))
    if model.firth:
        return replace(side, firth=True)
    if side.gap > _AS_CLAIMED and (best := (verdict := judge(given)).best) is not None:
        if verdict.stopped_early and side.objective is not None:
            return side
        rivals = tuple(each.objective for each in verdict.candidates[1:])
        found = _solved(Side(given, best.reading, lam_error=best.lam_error, rivals=rivals), best.objective)
        if found.gap <= min(side.gap / 100, UNSOLVED):
            return found
    return side


def _solved(side: Side, objective: Objective) -> Side:
    reading = side.reading
    solved = optimum(Facts.of(side.given.job), objective, reading.raw, reading.design.centre)
    return replace(side, objective=objective, optimum=solved.coef, gap=solved.gap)


def borrow(side: Side, other: Side) -> Side:
    """Coefficients too rough to reveal their objective may still be close to solving the other fit's."""
    if (
        side.objective is not None
        or other.objective is None
        or other.objective.kind != side.given.job.data.kind
    ):
        return side
    borrowed = _solved(side, other.objective)
    rounded = (
        borrowed.optimum is not None
        and (np.abs(borrowed.optimum - side.given.coef) <= 2 * side.given.rounding).all()
    )
    return borrowed if rounded or borrowed.gap <= _NEARLY else side
