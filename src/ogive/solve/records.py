"""What a solve reports."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Certificate:
    """How far a set of coefficients is from the optimum.

    `gap` is a proven upper bound on (objective - minimum) / minimum. It is infinite where nothing could be
    proven, and None for Firth's objective, which is not convex. `kkt` is the largest violation of the
    optimality conditions, in raw units. `converged` says that the gap is within the tolerance.
    """

    gap: float | None
    kkt: float
    converged: bool
