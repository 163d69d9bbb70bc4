"""A start that is usually the optimum already, for small binary problems. Newton's driver then proves it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats
from ogive.kernels.corrector import correct
from ogive.solve.costs import OVERHEAD
from ogive.solve.problem import Point, Problem

# From the null model, a problem with a finite optimum seldom needs more.
_STEPS = 20
# A copy of the rows takes 4 MB. With more, the driver's threads and samples win.
_MOST_ENTRIES = 2**19


@dataclass(frozen=True, slots=True)
class Corrected:
    """`trace` holds the objective before each step. There is a `point` only if just rounding is left."""

    coef: Floats
    trace: list[float]
    point: Point | None
    diagonal: Floats


def corrected(problem: Problem, guess: Floats | None, max_iter: int) -> Corrected | None:
    """From `guess` or the null model. None unless a step's arithmetic costs less than its Python would."""
    design, penalty = problem.design, problem.penalty
    moving = penalty.l1.size if guess is None or penalty.pattern.smooth else int(np.count_nonzero(guess))
    entries = design.n_rows * penalty.l1.size
    if entries > _MOST_ENTRIES or 0.02 * design.n_rows * moving**2 + 0.06 * moving**3 > 15 * OVERHEAD:
        return None
    if (rows := design.compact) is None:
        return None
    coef = problem.null_coef() if guess is None else penalty.feasible(guess)
    gradient, diagonal, trace = np.empty(coef.shape), np.empty(coef.shape), np.empty(min(_STEPS, max_iter))
    taken, loss = correct(*rows, *penalty.flat, coef.ravel(), gradient.ravel(), diagonal.ravel(), trace)
    point = None if math.isnan(loss) else Point(coef, loss, gradient, loss + penalty.value(coef))
    return Corrected(coef, trace[:taken].tolist(), point, diagonal)
