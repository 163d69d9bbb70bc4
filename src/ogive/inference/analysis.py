"""A fit together with its rows, from which tests and intervals are made."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.arrays import Floats
from ogive.design.chunks import is_dask, is_lazy_frame
from ogive.design.gpu import chosen_device, moved
from ogive.design.rows import Rows
from ogive.design.storage import as_matrix
from ogive.errors import InputError
from ogive.inference.likelihood import Likelihood, likelihood_of
from ogive.inference.optimum import Optimum
from ogive.inference.origin import Columns, Origin
from ogive.inference.predictions import InSample, in_sample, prediction_columns
from ogive.inference.profile import profile
from ogive.inference.sandwich import COVARIANCES, cluster_root, robust_root
from ogive.inference.submodels import lr_columns
from ogive.inference.table import Layout
from ogive.inference.wald import critical_value, p_values, row_norms, wald_columns
from ogive.inference.weighting import Weighting
from ogive.kernels.threads import computing
from ogive.model.job import Job
from ogive.model.options import require_choice
from ogive.model.part import is_table
from ogive.model.prediction import encoded_rows
from ogive.model.printed import Printed
from ogive.model.result import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ogive.report.summary import Summary


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Printed):
    """What `logit` and `analyze` return. It refers to the training rows; `fit` is the model without them.

    Methods that take `cov` and `cluster` use the model's covariance, or one of "HC0" to "HC3". `cluster`, a
    column's name or values, gives R's `vcovCL`, to which cov="HC1" adds the factor (n - 1) / (n - k). With
    sampling weights, "model" means "HC0". Tables are data frames of the data's kind, or Polars for arrays.
    """

    fit: Fit
    _job: Job
    _coef: Floats
    _loss: float
    _optimum: Optimum | None
    _weighting: Weighting
    _origin: Origin

    @property
    def formula(self) -> str | None:
        return None if self.fit.encoding is None else self.fit.encoding.formula

    @property
    def weight_kind(self) -> str | None:
        return self._weighting.kind

    @property
    def has_errors(self) -> bool:
        """Whether there are standard errors, p-values and intervals: not with a penalty or bounds."""
        return self._optimum is not None

    @property
    def dropped_rows(self) -> int | None:
        """How many rows were left out for a missing value, if known. `fit.dropped` counts them by column."""
        return None if self._origin.passed is None else self._origin.passed - self._origin.fitted

    @cached_property
    def _likelihood(self) -> Likelihood:
        with self._computing():
            return likelihood_of(self._job, self._weighting, self._coef, self._loss)

    @property
    def observations(self) -> float:
        """n: the rows of positive weight, or the total of frequency weights."""
        return self._likelihood.observations

    @property
    def rank(self) -> int | None:
        """The number of coefficients estimated. It is None with a penalty or bounds, as is `df_residual`."""
        return None if self._optimum is None else self._optimum.rank

    @property
    def df_residual(self) -> float | None:
        return None if self.rank is None else self.observations * self._coef.shape[1] - self.rank

    @property
    def df_null(self) -> float:
        return (self.observations - self.fit.settings.fit_intercept) * (len(self.fit.classes) - 1)

    @property
    def deviance(self) -> float:
        return self._likelihood.deviance(self._loss)

    @property
    def null_deviance(self) -> float:
        """The deviance with only the offset, and the intercept if the model has one."""
        return self._likelihood.deviance(self._likelihood.null_loss)

    @property
    def log_likelihood(self) -> float:
        """R's `logLik`, which includes the binomial coefficients of counts, and never a penalty."""
        return self._likelihood.log_likelihood

    @property
    def aic(self) -> float:
        """NaN with a penalty, bounds or sampling weights, as is `bic`."""
        return self._criterion(2.0)

    @property
    def bic(self) -> float:
        """As in R, n counts the rows of weight zero too, unless the weights are frequencies."""
        return self._criterion(math.log(self.observations if self.weight_kind else self.fit.rows))

    def _criterion(self, price: float) -> float:
        if self.rank is None or self.weight_kind == "sampling":
            return math.nan
        return price * self.rank - 2 * self.log_likelihood

    @property
    def pseudo_r2(self) -> float:
        """McFadden's. Like the other two, it is the same for counts as for their 0/1 rows."""
        return 1 - self._loss / self._likelihood.null_loss

    @property
    def cox_snell_r2(self) -> float:
        return -math.expm1(2 * (self._loss - self._likelihood.null_loss))

    @property
    def nagelkerke_r2(self) -> float:
        return self.cox_snell_r2 / -math.expm1(-2 * self._likelihood.null_loss)

    def table(self, cov: str = "model", cluster: Any = None, ci: str = "wald", level: float = 0.95) -> Any:
        """One row for each coefficient, in R's order, and for a multinomial model each `class` in turn.

        The columns are term, estimate, std_error, statistic, p_value, conf_low, conf_high, odds_ratio,
        odds_ratio_low, odds_ratio_high and aliased. An aliased row is NaN. A penalised fit has only term,
        estimate, odds_ratio and aliased.

        ci="profile" gives exact profile-likelihood limits. Under Firth's correction it also makes the tests
        penalised likelihood-ratio tests, as logistf does; `statistic` is then their signed root.
        """
        return self._origin.frame(self.columns(cov, cluster, ci, level))

    def columns(
        self, cov: str = "model", cluster: Any = None, ci: str = "wald", level: float = 0.95
    ) -> Columns:
        """`table` as a dictionary of NumPy arrays."""
        require_choice("cov", cov, COVARIANCES)
        require_choice("ci", ci, ("wald", "profile"))
        reach, layout = critical_value(level), self._layout()
        with self._computing():
            if self.has_errors or cov != "model" or cluster is not None or ci != "wald":
                return layout.columns(self._tests(layout, cov, cluster, ci, reach))
            return layout.columns({"estimate": layout.estimates()})

    def _tests(self, layout: Layout, cov: str, cluster: Any, ci: str, reach: float) -> Columns:
        optimum, places = self._exact("Standard errors and intervals"), layout.places
        if ci == "profile" and (cov != "model" or cluster is not None):
            raise InputError(
                "Profile intervals rest on the model's likelihood. With cov or cluster, use ci='wald'."
            )
        error = row_norms(layout.root(optimum, self._root(cov, cluster)))
        columns = wald_columns(layout.estimates(), error, reach)
        if ci == "profile":
            self._require_likelihood("Profile intervals")
            found = profile(optimum, reach, tests=self.fit.settings.firth)
            columns["conf_low"], columns["conf_high"] = found.low[places], found.high[places]
            if self.fit.settings.firth:
                columns["statistic"] = found.signed_root[places]
                columns["p_value"] = p_values(columns["statistic"])
        return columns

    def covariance(self, cov: str = "model", cluster: Any = None) -> Floats:
        """The covariance of the estimates, in the order of `table`. It is NaN where they are aliased."""
        optimum = self._exact("Covariances")
        with self._computing():
            root = self._layout().root(optimum, self._root(cov, cluster))
        matrix: Floats = root @ root.T
        return matrix

    def lr_tests(self) -> Any:
        """A likelihood-ratio test of each term on the rows fitted: term, df, statistic and p_value.

        These are R's `drop1` tests. A term that an interaction contains is tested without that interaction
        (type II). Under Firth's correction they use the penalised likelihood, as logistf's `drop1` does.
        """
        optimum = self._exact("Likelihood-ratio tests")
        self._require_likelihood("Likelihood-ratio tests")
        with self._computing():
            return self._origin.frame(lr_columns(self._job, optimum))

    def marginal_effects(self, cov: str = "model", cluster: Any = None, level: float = 0.95) -> Any:
        """How each variable moves the probability, as a weighted mean over the rows fitted.

        A number has the `contrast` "slope", through every term that uses it. A factor has a row for each
        level against its first. A multinomial model has them for each `class`. Offsets stay as they are.
        """
        from ogive.inference.effects import MarginalEffects

        effects = MarginalEffects(self.fit, self._exact("Marginal effects"), self._origin, self._rows)
        with self._computing():
            return self._origin.frame(effects.columns(self._root(cov, cluster), critical_value(level)))

    def predict(
        self,
        X: Any,
        *,
        cov: str = "model",
        cluster: Any = None,
        level: float = 0.95,
        offset: Any = None,
        unseen: str = "raise",
        missing: str = "raise",
    ) -> Any:
        """For each row of X: probability, conf_low, conf_high, log_odds and its std_error.

        A multinomial model has a line for each `row` and `class`. The last three options are `Fit.predict`'s.
        """
        if is_lazy_frame(X) or is_dask(X):
            raise InputError("Intervals need the rows in memory. Load them, or use fit.predict_proba.")
        reach, centre = critical_value(level), self._exact("Intervals").problem.design.centre
        eta = moved(self.fit.decision_function(X, offset=offset, unseen=unseen, missing=missing), np)
        with self._computing():
            matrix, root = as_matrix(encoded_rows(self.fit, X, unseen, missing)[0]), self._root(cov, cluster)
            columns = prediction_columns(matrix, centre, eta, self.fit.classes, root, reach)
        return self._origin.frame(columns, X if is_table(X) else None)

    def in_sample(self) -> InSample:
        with self._computing():
            return in_sample(self._rows(), self._weighting, self._coef)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        cov: str = "model",
        cluster: Any = None,
        ci: str = "wald",
        level: float = 0.95,
    ) -> Axes:
        """Draw a forest plot of the odds ratios. The options are those of `table`."""
        from ogive.report.analysis_report import TableOptions, plot_analysis

        return plot_analysis(self, ax, TableOptions(cov, cluster, ci, level))

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        cov: str = "model",
        cluster: Any = None,
        ci: str = "wald",
        level: float = 0.95,
    ) -> None:
        """Write one self-contained HTML page about the analysis. The options are those of `table`."""
        from ogive.report.analysis_report import TableOptions, report_analysis

        report_analysis(self, path, TableOptions(cov, cluster, ci, level))

    def summary(self) -> Summary:
        from ogive.report.analysis import summarise_analysis

        return summarise_analysis(self)

    @contextmanager
    def _computing(self) -> Iterator[None]:
        design = self._job.data.design
        with computing(), chosen_device(None, design.response.y if isinstance(design, Rows) else None):
            yield

    def _layout(self) -> Layout:
        return Layout(self.fit, self._coef.shape[1])

    def _rows(self) -> Rows:
        return self._job.rows().centred(self._job.unit.design.centre)

    def _exact(self, what: str) -> Optimum:
        if self._optimum is None:
            raise InputError(
                f"{what} are not offered for a fit with a penalty or bounds, since its estimates are biased "
                "and the usual formulas do not hold. Fit without them, or for separation use firth=True."
            )
        return self._optimum

    def _require_likelihood(self, what: str) -> None:
        if self.weight_kind == "sampling":
            raise InputError(
                f"{what} do not hold under sampling weights. Use the Wald tests and intervals of table()."
            )

    def _root(self, cov: str, cluster: Any) -> Floats:
        """The root of the covariance asked for, in the form of `Optimum.root`."""
        require_choice("cov", cov, COVARIANCES)
        optimum = self._exact("Standard errors")
        if cluster is not None:
            if cov in ("HC2", "HC3"):
                raise InputError(f"cluster goes with cov='HC0' or 'HC1', not {cov!r}.")
            rows, codes = self._rows(), self._origin.column(cluster, "cluster").coded()[0]
            return cluster_root(optimum, self._weighting, cov, rows, codes)
        if cov == "model" and self.weight_kind != "sampling":
            return optimum.root
        return robust_root(optimum, self._weighting, cov)
