"""What the results of `glmnet` and `cv_glmnet` say of themselves."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ogive.errors import counted
from ogive.report.fits import describe_data
from ogive.report.paths import describe_certificates, shown_places
from ogive.report.summary import Grid, Summary

if TYPE_CHECKING:
    from ogive.conventions.rglmnet.fitting import Glmnet
    from ogive.conventions.rglmnet.validation import CvGlmnet


def _describe(model: Glmnet) -> str:
    first = model.path.estimates[0]
    family = "binomial" if first.frame.kind == "binary" else "multinomial"
    columns = counted(first.frame.n_columns, "column")
    return f"{family}, {model.nobs:,} rows, {columns}, alpha {first.settings.l1_ratio:g}"


def summarise_glmnet(model: Glmnet) -> Summary:
    rows = [
        [str(i), f"{model.df[i]:,}", f"{100 * model.dev_ratio[i]:z.2f}", f"{model.lambda_[i]:.4g}"]
        for i in shown_places(model.path)
    ]
    return Summary(
        f"glmnet at {counted(len(model.path), 'lambda')}: {_describe(model)}",
        [
            *describe_data(model.path[0]),
            Grid(["index", "Df", "%Dev", "Lambda"], rows),
            describe_certificates(model.path),
        ],
    )


def summarise_cv_glmnet(cv: CvGlmnet) -> Summary:
    rows = [
        [label, f"{cv.lambda_[i]:.4g}", str(i), f"{cv.cvm[i]:.4g}", f"{cv.cvsd[i]:.4g}", f"{cv.nzero[i]:,}"]
        for label, i in (("lambda.min", cv.index_min), ("lambda.1se", cv.index_1se))
    ]
    grid = Grid(["choice", "Lambda", "index", cv.name, "SE", "Nonzero"], rows)
    return Summary(
        f"{cv.nfolds}-fold cv_glmnet: {_describe(cv.glmnet_fit)}",
        [*describe_data(cv.path[0]), grid, describe_certificates(cv.path)],
    )
