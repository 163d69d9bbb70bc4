"""Predicted probabilities. Their intervals are made on the log-odds scale, so they stay between 0 and 1."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Array, Floats
from ogive.design.matrix import Matrix
from ogive.design.rows import Rows, class_probabilities
from ogive.inference.origin import Columns
from ogive.inference.wald import row_norms
from ogive.inference.weighting import Weighting
from ogive.solve.information import row_products


@dataclass(frozen=True)
class InSample:
    """The rows fitted. `outcomes` holds each class's share of a row, and `weights` includes the trials.

    `outcomes` and `probabilities` are (n, K), in the order of `fit.classes`.
    """

    outcomes: Floats
    weights: Floats
    probabilities: Floats


def in_sample(rows: Rows, weighting: Weighting, coef: Floats) -> InSample:
    host = rows.matrix.to_host
    y, fitted = host(rows.response.y), host(class_probabilities(rows.predictor(coef), rows.xp))
    outcomes = np.column_stack((1 - y, y)) if rows.binary else y.astype(np.float64)
    return InSample(outcomes, host(weighting.totals(rows)).copy(), fitted)


def prediction_columns(
    matrix: Matrix, centre: Floats | None, eta: Floats, classes: Array, root: Floats, reach: float
) -> Columns:
    """`eta` is the linear predictor of the rows of `matrix`, and `root` as `Optimum.root` is.

    A multinomial model gives a row for each class, whose log-odds are against all the others together.
    """
    log_odds, error = eta.copy(), np.empty_like(eta)
    for span, product in row_products(matrix, centre, root.reshape(matrix.shape[1] + 1, -1), 0, len(eta)):
        spread = matrix.to_host(product)
        if eta.ndim == 1:
            error[span] = row_norms(spread)
            continue
        spread = np.pad(spread.reshape(len(spread), len(classes) - 1, -1), ((0, 0), (1, 0), (0, 0)))
        for k in range(len(classes)):
            others = np.where(np.arange(len(classes)) == k, -np.inf, eta[span])
            log_odds[span, k] -= np.logaddexp.reduce(others, axis=1)
            error[span, k] = row_norms(
                spread[:, k] - np.einsum("ik,ikj->ij", class_probabilities(others), spread)
            )
    log_odds, error = log_odds.ravel(), np.where(np.isnan(eta), np.nan, error).ravel()
    labels = {"row": np.repeat(np.arange(len(eta)), len(classes)), "class": np.tile(classes, len(eta))}
    return {
        **({} if eta.ndim == 1 else labels),
        "probability": _inverse_logit(log_odds),
        "conf_low": _inverse_logit(log_odds - reach * error),
        "conf_high": _inverse_logit(log_odds + reach * error),
        "log_odds": log_odds,
        "std_error": error,
    }


def _inverse_logit(log_odds: Floats) -> Floats:
    probability: Floats = 1 / (1 + np.exp(-log_odds))
    return probability
