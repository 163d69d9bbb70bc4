"""What each form of `ogive fit` prints, as text and as JSON."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ogive.cli.training import Training
from ogive.model.result import Fit
from ogive.model.scores import SCORES
from ogive.report.fits import summarise_fit
from ogive.report.paths import SCORE_NAMES
from ogive.report.summary import Grid, Summary

if TYPE_CHECKING:
    from ogive.inference.analysis import Analysis
    from ogive.inference.origin import Columns
    from ogive.model.paths import Path
    from ogive.model.validation import CrossValidation

_SHOWN_COLUMNS = 100
_STATISTICS = (
    "deviance",
    "null_deviance",
    "df_residual",
    "df_null",
    "log_likelihood",
    "aic",
    "bic",
    "pseudo_r2",
)


class Result(Protocol):
    @property
    def fit(self) -> Fit: ...

    def summaries(self) -> list[Summary]: ...

    def details(self) -> dict[str, Any]:
        """The keys of the JSON beyond those of `fit`."""

    def report(self, path: str) -> None: ...


@dataclass(frozen=True)
class Fitted:
    fit: Fit
    training: Training

    def summaries(self) -> list[Summary]:
        return [summarise_fit(self.fit, _SHOWN_COLUMNS)]

    def details(self) -> dict[str, Any]:
        return {}

    def report(self, path: str) -> None:
        rows = self.training
        if rows.streamed:
            self.fit.report(path)
        else:
            self.fit.report(path, rows.X, rows.y, **rows.keywords("weights", "trials", "offset"))


@dataclass(frozen=True)
class Analysed:
    """`options` are those of `Analysis.table`. `cluster` is the name of that column."""

    analysis: Analysis
    options: dict[str, Any]
    cluster: str | None
    wants_tests: bool
    wants_effects: bool

    @property
    def fit(self) -> Fit:
        return self.analysis.fit

    @cached_property
    def tables(self) -> dict[str, Columns]:
        tables = {"table": self.analysis.columns(**self.options)}
        if self.wants_tests:
            tables["lr_tests"] = _columns(self.analysis.lr_tests())
        if self.wants_effects:
            options = {name: value for name, value in self.options.items() if name != "ci"}
            tables["marginal_effects"] = _columns(self.analysis.marginal_effects(**options))
        return tables

    def summaries(self) -> list[Summary]:
        from ogive.report.analysis import summarise_analysis

        main = summarise_analysis(self.analysis, self.tables["table"], self.options.get("level", 0.95))
        titles = {"lr_tests": "Likelihood-ratio tests", "marginal_effects": "Average marginal effects"}
        others = [
            Summary(title, [_grid(self.tables[key])]) for key, title in titles.items() if key in self.tables
        ]
        return [Summary(main.title, [*main.parts[:-1], *self._methods(), main.parts[-1]]), *others]

    def _methods(self) -> list[str]:
        cov, notes = self.options.get("cov", "model"), []
        if self.cluster is not None:
            notes.append(f"Standard errors are clustered by {self.cluster!r}{' (HC1)' * (cov == 'HC1')}.")
        elif cov != "model":
            notes.append(f"Standard errors are robust ({cov}).")
        if self.options.get("ci") == "profile":
            notes.append("These are profile-likelihood intervals.")
        elif self.fit.settings.firth:
            notes.append("These are Wald intervals. Near separation, prefer --ci profile.")
        return notes

    def details(self) -> dict[str, Any]:
        tables = {
            key: [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
            for key, columns in self.tables.items()
        }
        return {**tables, "statistics": {name: getattr(self.analysis, name) for name in _STATISTICS}}

    def report(self, path: str) -> None:
        self.analysis.report(path, **self.options)


def _columns(frame: Any) -> Columns:
    return {column.name: column.to_numpy() for column in frame}


def _grid(columns: Columns) -> Grid:
    from ogive.report.analysis import format_p

    def cell(name: str, value: Any) -> str:
        if not isinstance(value, float):
            return "" if value is None else str(value)
        return "" if np.isnan(value) else format_p(value) if name == "p_value" else f"{value:.5g}"

    cells = [[cell(name, value) for value in values.tolist()] for name, values in columns.items()]
    return Grid([name.replace("_", " ") for name in columns], list(zip(*cells, strict=True)))


@dataclass(frozen=True)
class Validated:
    cv: CrossValidation
    within_one_se: bool
    training: Training

    @property
    def fit(self) -> Fit:
        return self.cv.best_1se if self.within_one_se else self.cv.best

    @cached_property
    def scores(self) -> dict[str, float]:
        """Every score at lam_min, of the folds' predictions pooled."""
        held_out = self.cv.held_out
        logs = np.log(np.maximum(held_out.probabilities, np.finfo(float).tiny))
        eta = logs[:, 1] - logs[:, 0] if self.fit.kind == "binary" else logs
        with np.errstate(all="ignore"):
            return {name: float(score(eta[None], held_out.truth)[0]) for name, score in SCORES.items()}

    def summaries(self) -> list[Summary]:
        search, model = self.cv.summary(), summarise_fit(self.fit, _SHOWN_COLUMNS)
        pooled = ", ".join(f"{SCORE_NAMES[name]} {value:.4f}" for name, value in self.scores.items())
        parts = [part for part in search.parts if part not in model.parts]
        chosen = "lam_1se" if self.within_one_se else "lam_min"
        notes = [f"Held out, at lam_min: {pooled}.", f"The model below is fitted to all rows at {chosen}."]
        return [Summary(search.title, [*parts, *notes]), model]

    def details(self) -> dict[str, Any]:
        names = ("score", "lam_min", "lam_1se", "l1_ratio", "l1_ratios", "lams", "mean", "se")
        return {"cv": {**{name: getattr(self.cv, name) for name in names}, "held_out": self.scores}}

    def report(self, path: str) -> None:
        if self.within_one_se:  # the page of a cross-validation is about lam_min
            Fitted(self.fit, self.training).report(path)
        else:
            self.cv.report(path)


@dataclass(frozen=True)
class Followed:
    path: Path

    @property
    def fit(self) -> Fit:
        return self.path[int(self.path.lams.argmin())]

    def summaries(self) -> list[Summary]:
        return [self.path.summary()]

    def details(self) -> dict[str, Any]:
        return {"path": [{"lam": fit.settings.lam, **_estimates(fit)} for fit in self.path]}

    def report(self, path: str) -> None:
        self.path.report(path)


def describe_input(training: Training, fit: Fit) -> Summary:
    source, count = training.source, training.source.table.height
    extent = "in batches" if training.streamed else f"{count:,} rows"
    parts = [f"Understood as: {'; '.join(source.notes)}"] if source.notes else []
    if not training.streamed and fit.rows < count:
        parts.append(f"Left out {count - fit.rows:,} of them for missing values.")
    if source.sparse is not None:
        parts.append(f"The first index, {int(not source.sparse.zero_based)}, is called x0.")
    elif fit.encoding is not None:
        parts.append(f"Outcome: {training.outcome}")
        factors = {name: f"{name} ({len(levels):,} levels)" for name, levels in fit.encoding.levels.items()}
        used = dict.fromkeys(name for term in fit.encoding.terms for name in term.variables)
        names = [factors.get(name, name) for name in used]
        more = f" and {len(names) - 30:,} more" if len(names) > 30 else ""
        parts.append(f"Predictors: {', '.join(names[:30]) or 'none'}{more}")
    return Summary(f"Read {source.name} ({source.format}, {extent})", parts)


def _estimates(fit: Fit) -> dict[str, Any]:
    coef = dict(zip(fit.names, fit.coef.T.tolist(), strict=True))
    return {
        "intercept": fit.intercept,
        "coef": coef,
        "objective": fit.objective,
        "certificate": fit.certificate,
    }


def document(training: Training, result: Result) -> dict[str, Any]:
    fit, source = result.fit, training.source
    return {
        **_estimates(fit),
        "rows": fit.rows,
        "outcome": training.outcome,
        "classes": fit.classes,
        "event": fit.classes[1] if fit.kind == "binary" else None,
        "kind": fit.kind,
        "references": {} if fit.encoding is None else fit.encoding.references,
        "aliased": fit.aliased,
        "dropped": fit.dropped,
        "settings": fit.settings,
        "input": {
            "name": source.name,
            "format": source.format,
            "streamed": training.streamed,
            "notes": source.notes,
        },
        **result.details(),
    }
