"""What an analysis says of itself."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ogive.errors import listing
from ogive.report.fits import coefficient_grid, describe_certificate, describe_data, describe_penalty
from ogive.report.summary import Grid, Summary

if TYPE_CHECKING:
    from ogive.inference.analysis import Analysis
    from ogive.inference.origin import Columns

_SHOWN_ROWS = 60
_WEIGHTS = {
    None: "Weights are treated as in R's glm.",
    "frequency": "Weights are frequencies: n is their total.",
    "sampling": "Weights are sampling weights: standard errors are robust (HC0).",
}


def format_p(p: float) -> str:
    return "<1e-16" if p < 1e-16 else f"{p:.1e}" if p < 1e-4 else f"{p:.4f}"


def _odds_ratio_grid(columns: Columns, level: float = 0.95, limit: int | None = None) -> Grid:
    """`Analysis.columns` as text, or its first `limit` rows."""
    headers = {
        "estimate": "estimate",
        "std_error": "std error",
        "statistic": "z",
        "p_value": "p",
        "odds_ratio": "odds ratio",
        "odds_ratio_low": f"{100 * level:g}% low",
        "odds_ratio_high": f"{100 * level:g}% high",
    }
    shown, rows = [name for name in headers if name in columns], []
    for row, term in enumerate(columns["term"][:limit]):
        cells = [_cell(name, columns[name][row]) for name in shown]
        if columns["aliased"][row]:
            cells[0] = "aliased"
        rows.append([f"{columns['class'][row]}: {term}" if "class" in columns else str(term), *cells])
    return Grid(["class: term" if "class" in columns else "term", *(headers[name] for name in shown)], rows)


def _cell(name: str, value: float) -> str:
    if math.isnan(value):
        return ""
    if name == "p_value":
        return format_p(value)
    return f"{value:.2f}" if name == "statistic" else f"{value:#.4g}".rstrip(".")


def format_deviances(analysis: Analysis) -> list[str]:
    """The model's and the null model's, each with its degrees of freedom if it has any."""
    pairs = (analysis.deviance, analysis.df_residual), (analysis.null_deviance, analysis.df_null)
    return [f"{deviance:,.2f}" + ("" if df is None else f" on {df:,.10g} df") for deviance, df in pairs]


def _describe_statistics(analysis: Analysis) -> list[str]:
    residual, null = format_deviances(analysis)
    criteria = "" if math.isnan(analysis.aic) else f"AIC {analysis.aic:,.2f}; BIC {analysis.bic:,.2f}; "
    return [
        f"Deviance {residual}; null {null}.",
        f"{criteria}McFadden's pseudo-R2 {analysis.pseudo_r2:z.4f}.",
    ]


def summarise_analysis(analysis: Analysis, columns: Columns | None = None, level: float = 0.95) -> Summary:
    """By default with Wald intervals. Given `columns`, it shows all of those instead."""
    fit = analysis.fit
    family = "Logistic regression" if fit.kind == "binary" else "Multinomial logistic regression"
    parts: list[str | Grid] = [f"Formula: {analysis.formula}"] if analysis.formula else []
    parts += describe_data(fit)
    if fit.settings.weighted:
        parts.append(_WEIGHTS[analysis.weight_kind])
    parts += _default_table(analysis) if columns is None else [_odds_ratio_grid(columns, level)]
    if fit.aliased:
        parts.append(f"Aliased with earlier columns, and not estimated: {listing(fit.aliased)}")
    if not analysis.has_errors:
        parts.append("A fit with a penalty or bounds has no standard errors, p-values or intervals.")
    dropped = f" ({analysis.dropped_rows:,} dropped)" if analysis.dropped_rows else ""
    title = f"{family}: {fit.rows:,} rows{dropped}, {describe_penalty(fit.settings)}"
    return Summary(title, [*parts, *_describe_statistics(analysis), describe_certificate(fit.certificate)])


def _default_table(analysis: Analysis) -> list[str | Grid]:
    columns = analysis.columns()
    count = len(columns["term"])
    if count > _SHOWN_ROWS and not analysis.has_errors:
        return coefficient_grid(analysis.fit)
    parts: list[str | Grid] = [_odds_ratio_grid(columns, limit=_SHOWN_ROWS)]
    if count > _SHOWN_ROWS:
        parts.append(f"These are the first {_SHOWN_ROWS} of {count:,} coefficients; table() has them all.")
    if analysis.fit.settings.firth:
        parts.append("These are Wald intervals. Near separation, prefer table(ci='profile').")
    return parts
