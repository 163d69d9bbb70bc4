"""The forest plot and the report of an analysis, which add standard errors and intervals to a fit's."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ogive.errors import InputError
from ogive.model.scores import Outcomes
from ogive.report import methods, reports
from ogive.report.odds import Effects, Uncertainty, plot_forest
from ogive.report.page import Section

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ogive.inference.analysis import Analysis

_WEIGHTS = {
    None: "Each weight multiplied its row's log-likelihood, as in R's glm.",
    "frequency": "The weights were frequencies, each counting repeats of its row.",
    "sampling": "The weights were sampling weights.",
}


@dataclass(frozen=True)
class Errors:
    """The options of `Analysis.table`."""

    cov: str
    cluster: Any
    ci: str
    level: float


def plot_analysis(analysis: Analysis, ax: Axes | None, errors: Errors) -> Axes:
    return plot_forest(_effects(analysis, errors), ax)


def report_analysis(analysis: Analysis, path: str | os.PathLike[str], errors: Errors) -> None:
    fit, effects = analysis.fit, _effects(analysis, errors)
    sections = [
        reports.model_section(fit, statistics=_statistics(analysis)),
        reports.odds_section(fit, effects),
        _in_sample_section(analysis),
    ]
    sentences = methods.describe_model(fit, dropped_rows=analysis.dropped_rows)
    if fit.settings.weighted:
        sentences.append(_WEIGHTS[analysis.weight_kind])
    if analysis.has_errors:
        sentences += [_describe_errors(analysis, errors), _describe_tests(analysis, errors)]
    elif not fit.settings.lam:
        sentences.append("There are no p-values or intervals, since the usual ones do not hold under bounds.")
    reports.write_report(path, fit, sections, sentences)


def _effects(analysis: Analysis, errors: Errors) -> Effects:
    columns = analysis.columns(errors.cov, errors.cluster, errors.ci, errors.level)
    effects = Effects.of(analysis.fit)
    if not analysis.has_errors:
        return effects
    error, p_value, low, high = (columns[name] for name in ("std_error", "p_value", "conf_low", "conf_high"))
    return replace(effects, uncertainty=Uncertainty(error, p_value, low, high, errors.level))


def _in_sample_section(analysis: Analysis) -> Section:
    try:
        rows = analysis.in_sample()
    except InputError as error:  # The rows are in partitions. The rest of the page does not need them.
        return Section("Calibration and ROC", [str(error)])
    truth = Outcomes.of(rows.outcomes * rows.weights[:, None])
    return reports.performance_section(analysis.fit, truth, rows.probabilities, False, reports.IN_SAMPLE)


def _statistics(analysis: Analysis) -> dict[str, str]:
    def deviance(value: float, df: float | None) -> str:
        return f"{value:,.2f}" + ("" if df is None else f" on {df:,.10g} df")

    residual, null = (
        deviance(analysis.deviance, analysis.df_residual),
        deviance(analysis.null_deviance, analysis.df_null),
    )
    return {
        "Deviance": f"{residual}, against {null} for the null model",
        "AIC, BIC": "" if math.isnan(analysis.aic) else f"{analysis.aic:,.2f} and {analysis.bic:,.2f}",
        "McFadden's R²": f"{analysis.pseudo_r2:z.3f}",
    }


def _describe_errors(analysis: Analysis, errors: Errors) -> str:
    if errors.cluster is not None:
        by = f", by {errors.cluster!r}" if isinstance(errors.cluster, str) else ""
        factor = "G/(G - 1)" + " times (n - 1)/(n - k)" * (errors.cov == "HC1")
        return f"Standard errors are cluster-robust{by}, with the small-sample factor {factor}."
    if errors.cov == "model" and analysis.weight_kind != "sampling":
        return "Standard errors come from the inverse of the information matrix."
    return f"Standard errors are robust (sandwich, {errors.cov.replace('model', 'HC0')})."


def _describe_tests(analysis: Analysis, errors: Errors) -> str:
    intervals = f"The {100 * errors.level:g}% confidence intervals"
    if errors.ci == "wald":
        return f"{intervals} and the two-sided p-values are Wald's."
    if analysis.fit.settings.firth:
        return f"{intervals} profile the penalised likelihood, and p-values come from its likelihood ratio."
    return f"{intervals} profile the likelihood, and the two-sided p-values are Wald's."
