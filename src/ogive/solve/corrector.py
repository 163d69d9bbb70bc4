"""A start that is usually the optimum already, for small binary problems. Newton's driver then proves it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats
from ogive.kernels.corrector import correct
from ogive.solve.costs import OVERHEAD, factor_cost
from ogive.solve.problem import Problem

# From the null model, a problem with a finite optimum seldom needs more.
_STEPS = 15


@dataclass(frozen=True, slots=True)
class Corrected:
    """`trace` holds the objective before each step. With the Hessian's `diagonal`, only rounding is left."""

    coef: Floats
    trace: list[float]
    diagonal: Floats | None


def corrected(problem: Problem, guess: Floats | None, max_iter: int) -> Corrected | None:
    """From `guess` or the null model. None unless a step's arithmetic costs less than its Python would."""
    design, penalty = problem.design, problem.penalty
    moving = penalty.l1.size if guess is None or penalty.pattern.smooth else np.count_nonzero(guess)
    cost = design.n_rows * (0.3 * penalty.l1.size + 0.05 * moving**2) + factor_cost(moving)
    if cost > 4 * OVERHEAD or (rows := design.compact) is None:
        return None
    coef = problem.null_coef() if guess is None else penalty.feasible(guess)
    diagonal, trace = np.empty(coef.shape), np.empty(min(_STEPS, max_iter))
    taken, settled = correct(*rows, *penalty.flat, coef.ravel(), diagonal.ravel(), trace)
    if settled:
        coef = penalty.without_dust(coef, diagonal, trace[0])
    return Corrected(coef, trace[:taken].tolist(), diagonal if settled else None)
