"""The forest plot and the report of an analysis, which add standard errors and intervals to a fit's."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ogive.errors import InputError
from ogive.model.scores import Outcomes
from ogive.report import methods, reports
from ogive.report.analysis import format_deviances
from ogive.report.odds import OddsRatios, Uncertainty, plot_forest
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
class TableOptions:
    """The options of `Analysis.table`."""

    cov: str
    cluster: Any
    ci: str
    level: float


def plot_analysis(analysis: Analysis, ax: Axes | None, options: TableOptions) -> Axes:
    return plot_forest(_odds_ratios(analysis, options), ax)


def report_analysis(analysis: Analysis, path: str | os.PathLike[str], options: TableOptions) -> None:
    fit, ratios = analysis.fit, _odds_ratios(analysis, options)
    sections = [
        reports.model_section(fit, statistics=_statistics(analysis)),
        reports.odds_section(fit, ratios),
        _in_sample_section(analysis),
    ]
    sentences = methods.describe_model(fit, dropped_rows=analysis.dropped_rows)
    if fit.settings.weighted:
        sentences.append(_WEIGHTS[analysis.weight_kind])
    if analysis.has_errors:
        sentences += [_describe_errors(analysis, options), _describe_tests(analysis, options)]
    elif not fit.settings.lam:
        sentences.append("There are no p-values or intervals, since the usual ones do not hold under bounds.")
    reports.write_report(path, fit, sections, sentences)


def _odds_ratios(analysis: Analysis, options: TableOptions) -> OddsRatios:
    columns = analysis.columns(options.cov, options.cluster, options.ci, options.level)
    ratios = OddsRatios.of(analysis.fit)
    if not analysis.has_errors:
        return ratios
    error, p_value, low, high = (columns[name] for name in ("std_error", "p_value", "conf_low", "conf_high"))
    return replace(ratios, uncertainty=Uncertainty(error, p_value, low, high, options.level))


def _in_sample_section(analysis: Analysis) -> Section:
    try:
        rows = analysis.in_sample()
    except InputError as error:  # The rows are in partitions. The rest of the page does not need them.
        return Section("Calibration and ROC", [str(error)])
    truth = Outcomes.of(rows.outcomes * rows.weights[:, None])
    return reports.performance_section(analysis.fit, truth, rows.probabilities, False, reports.IN_SAMPLE)


def _statistics(analysis: Analysis) -> dict[str, str]:
    residual, null = format_deviances(analysis)
    return {
        "Deviance": f"{residual}, against {null} for the null model",
        "AIC, BIC": "" if math.isnan(analysis.aic) else f"{analysis.aic:,.2f} and {analysis.bic:,.2f}",
        "McFadden's R²": f"{analysis.pseudo_r2:z.3f}",
    }


def _describe_errors(analysis: Analysis, options: TableOptions) -> str:
    if options.cluster is not None:
        by = f", by {options.cluster!r}" if isinstance(options.cluster, str) else ""
        factor = "G/(G - 1)" + " times (n - 1)/(n - k)" * (options.cov == "HC1")
        return f"Standard errors are cluster-robust{by}, with the small-sample factor {factor}."
    if options.cov == "model" and analysis.weight_kind != "sampling":
        return "Standard errors come from the inverse of the information matrix."
    return f"Standard errors are robust (sandwich, {options.cov.replace('model', 'HC0')})."


def _describe_tests(analysis: Analysis, options: TableOptions) -> str:
    intervals = f"The {100 * options.level:g}% confidence intervals"
    if options.ci == "wald":
        return f"{intervals} and the two-sided p-values are Wald's."
    if analysis.fit.settings.firth:
        return f"{intervals} profile the penalised likelihood, and p-values come from its likelihood ratio."
    return f"{intervals} profile the likelihood, and the two-sided p-values are Wald's."
