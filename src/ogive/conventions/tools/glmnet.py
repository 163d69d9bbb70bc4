"""R's glmnet: the mean loss, plus a penalty on standardised coefficients. Its lambda is Ogive's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ogive.arrays import Floats, Mask
from ogive.design.storage import real_array
from ogive.errors import InputError
from ogive.model.options import require_choice, require_number

DEFAULTS: dict[str, Any] = {
    "family": "binomial",
    "alpha": 1.0,
    "standardize": True,
    "intercept": True,
    "penalty_factor": None,
    "exclude": None,
    "lower_limits": None,
    "upper_limits": None,
    "type_multinomial": "ungrouped",
}


def options(params: Mapping[str, Any], n_columns: int, constant: Mask | None = None) -> dict[str, Any]:
    """`ogive.fit`'s options, all but lam. Names have "_" for ".", and those that play no part are ignored.

    glmnet leaves out the `constant` columns. So does Ogive, unless it neither standardises nor has an
    intercept: only then does the mask matter.
    """
    given = DEFAULTS | dict(params)
    require_choice("family", given["family"], ("binomial", "multinomial"))
    require_choice("type_multinomial", given["type_multinomial"], ("ungrouped", "grouped"))
    require_number("alpha", given["alpha"], most=1)
    multinomial = given["family"] == "multinomial"
    factor = penalty_factor(given["penalty_factor"], given["exclude"], n_columns)
    if constant is not None and constant.any():
        factor = np.where(constant, np.inf, 1.0 if factor is None else factor)
    return {
        "l1_ratio": float(given["alpha"]),
        "standardize": given["standardize"],
        "fit_intercept": given["intercept"],
        "penalty_factor": factor,
        "lower": _limits("lower_limits", given["lower_limits"], -1, n_columns),
        "upper": _limits("upper_limits", given["upper_limits"], 1, n_columns),
        "multinomial": "symmetric" if multinomial else None,
        "grouped": multinomial and given["type_multinomial"] == "grouped",
    }


def penalty_factor(given: Any, exclude: Any, n_columns: int) -> Floats | None:
    """The factors rescaled to average 1, where an excluded column counts as 1 and becomes infinite."""
    if given is None and exclude is None:
        return None
    factor = np.ones(n_columns) if given is None else real_array(given, "penalty_factor").astype(np.float64)
    if factor.shape != (n_columns,) or not (factor >= 0).all():
        raise InputError(f"penalty_factor needs a number, 0 or more, for each of the {n_columns:,} columns.")
    excluded = np.isinf(factor)
    if exclude is not None and np.size(exclude):
        places = np.ravel(exclude)
        if places.dtype.kind not in "iu" or places.min() < 0 or places.max() >= n_columns:
            raise InputError(
                f"exclude must hold column positions from 0 to {n_columns - 1}, not {exclude!r}."
            )
        excluded[places] = True
    total = np.where(excluded, 1.0, factor).sum()
    if total == 0:
        raise InputError("penalty_factor is 0 for every column. For no penalty, set lambda to 0.")
    return np.where(excluded, np.inf, factor * (n_columns / total))


def _limits(name: str, given: Any, sign: int, n_columns: int) -> Floats | None:
    if given is None:
        return None
    limits = real_array(given, name).astype(np.float64).ravel()
    if len(limits) not in (1, n_columns):
        raise InputError(f"{name} needs one number, or one for each of the {n_columns:,} columns.")
    if not (sign * limits >= 0).all():
        raise InputError(f"{name} must be 0 or {'more' if sign > 0 else 'less'}: glmnet's limits contain 0.")
    return None if np.isinf(limits).all() else np.broadcast_to(limits, n_columns)
