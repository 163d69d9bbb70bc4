"""Tests and intervals from the normal distribution."""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from ogive.arrays import Floats
from ogive.errors import InputError
from ogive.inference.origin import Columns
from ogive.model.options import require_number


def critical_value(level: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    require_number("level", level, most=1, positive=True)
    if level == 1:
        raise InputError("level must be below 1, such as 0.95.")
    return -NormalDist().inv_cdf((1 - level) / 2)


def p_values(statistic: Floats) -> Floats:
    return np.array([math.erfc(abs(z) / math.sqrt(2)) for z in statistic.tolist()])


def row_norms(root: Floats) -> Floats:
    """Standard errors, from the rows of a covariance's root."""
    norms: Floats = np.sqrt(np.einsum("...j,...j->...", root, root))
    return norms


def wald_columns(estimate: Floats, error: Floats, reach: float) -> Columns:
    statistic = estimate / error
    return {
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        "p_value": p_values(statistic),
        "conf_low": estimate - reach * error,
        "conf_high": estimate + reach * error,
    }
