"""The coefficients of other libraries' fitted models, and the objective that they claim to have solved."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ogive.arrays import Floats
from ogive.conventions.facts import Facts, shape_of
from ogive.conventions.objective import Objective
from ogive.conventions.registry import TOOLS
from ogive.design.storage import is_sparse
from ogive.errors import InputError
from ogive.model.result import Fit


@dataclass(frozen=True)
class Model:
    """`params` are those of `tool`, and `names` those of the columns, if the model keeps them.

    A `scaled` one saw standardised columns.
    """

    coef: Any
    intercept: Any
    tool: str | None = None
    params: Mapping[str, Any] | None = None
    scaled: bool = False
    constant: int | None = None
    names: Any = None

    def suited_to(self, X: Any) -> Model:
        """If X does not hold the `constant` column that `coef` has, that entry becomes the intercept."""
        coef, place = self.coef, self.constant
        if place is None or shape_of(X)[1:] == coef.shape[1:]:
            return self
        names = None if self.names is None else np.delete(self.names, place)
        return replace(self, coef=np.delete(coef, place, axis=1), intercept=coef[:, place], names=names)

    def claim(self, facts: Facts) -> Objective | None:
        if self.tool is None or self.params is None:
            return None
        tool = TOOLS[self.tool]
        objective = tool.read(
            {name: self.params.get(name, value) for name, value in tool.DEFAULTS.items()}, facts
        )
        if self.scaled and not objective.free_intercept:
            return None
        objective = replace(objective, standardize=objective.standardize or self.scaled)
        if self.tool == "statsmodels":
            objective = replace(objective, fit_intercept=self.constant is not None)
        return replace(objective, strength=objective.lam(facts), summed=False).plainest()


def is_model(value: Any) -> bool:
    """A series, which has a shape, may have any attribute."""
    fitted = isinstance(value, Fit) or hasattr(value, "fit") or hasattr(value, "params")
    return fitted and not hasattr(value, "shape")


def read_model(model: Any, name: str) -> Model:
    if isinstance(getattr(model, "fit", None), Fit):
        model = model.fit
    if isinstance(model, Fit):
        return _from_fit(model, name)
    if isinstance(model, tuple | list) and len(model) == 2:
        return Model(*model)
    if hasattr(model, "best_estimator_"):
        return read_model(model.best_estimator_, name)
    if hasattr(model, "steps"):
        return _from_pipeline([step for _, step in model.steps], name)
    if hasattr(model, "coef_") and hasattr(model, "get_params"):
        return _from_estimator(model)
    if hasattr(model, "params") and hasattr(getattr(model, "model", None), "exog"):
        return _from_statsmodels(model)
    raise InputError(
        f"{name} must be a fitted model of scikit-learn, statsmodels, glum or Ogive, or a pair "
        f"(coef, intercept), not {'an unfitted' if hasattr(model, 'fit') else 'a'} {type(model).__name__}."
    )


def _from_fit(fit: Fit, name: str) -> Model:
    if fit.kind == "one-vs-rest":
        raise InputError(f"{name} fits each class against the rest. Compare one class at a time.")
    settings, names = fit.settings, _names_of(fit)
    if settings.firth or settings.bounded or settings.penalty_factors:
        return Model(fit.coef, fit.intercept, names=names)
    return Model(
        fit.coef,
        fit.intercept,
        "ogive",
        vars(settings) | {"multinomial": None if fit.kind == "binary" else fit.kind},
        names=names,
    )


def _names_of(fit: Fit) -> Any:
    return None if fit.encoding is None else fit.names


def _from_estimator(model: Any) -> Model:
    params, coef = model.get_params(), model.coef_.toarray() if is_sparse(model.coef_) else model.coef_
    tool = (
        "glum"
        if "P1" in params
        else "sklearn"
        if "intercept_scaling" in params and "solver" in params
        else None
    )
    if hasattr(model, "C_"):
        params |= {"C": np.ravel(model.C_)[0], "l1_ratio": np.ravel(model.l1_ratio_)[0]}
    if hasattr(model, "alpha_"):
        params |= {"alpha": model.alpha_, "l1_ratio": model.l1_ratio_}
    names = getattr(model, "feature_names_", getattr(model, "feature_names_in_", None))
    if isinstance(getattr(model, "fit_", None), Fit):
        names = _names_of(model.fit_)
    return Model(coef, model.intercept_, None if params.get("alpha_search") else tool, params, names=names)


def _from_pipeline(steps: list[Any], name: str) -> Model:
    *before, last = steps
    if [type(step).__name__ for step in before] not in ([], ["StandardScaler"]):
        raise InputError(
            f"{name} has steps other than StandardScaler. Pass its last step, and the X that it saw."
        )
    model = read_model(last, name)
    if not before:
        return model
    scaler = before[0]
    coef = model.coef / scaler.scale_ if scaler.with_std else model.coef
    intercept = model.intercept - coef @ scaler.mean_ if scaler.with_mean else model.intercept
    names = getattr(scaler, "feature_names_in_", None)
    return replace(model, coef=coef, intercept=intercept, scaled=scaler.with_std, names=names)


def _from_statsmodels(results: Any) -> Model:
    """Its results do not keep alpha, but their type says whether there was one."""
    coef: Floats = np.atleast_2d(np.asarray(results.params, float).T)
    place = results.model.data.const_idx
    penalised = type(results).__name__.startswith(("L1", "Regularized")) or "elastic" in str(
        getattr(results, "method", "")
    )
    # It makes up names for the columns of an array.
    names = results.model.exog_names if hasattr(results.params, "index") else None
    return Model(coef, None, "statsmodels", None if penalised else {}, constant=place, names=names)
