"""Marginal effects and intervals for predictions, against differences of the model's own predictions."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import logit
from truth import simulate

import ogive


def delta_method(analysis, function, cov="model"):
    """`function` of the fit, and its standard error by numerical derivatives."""
    fit, errors = analysis.fit, analysis.columns()["std_error"]

    def moved(step):
        step = step.reshape(-1, len(fit.names) + 1)
        step = step[0] if fit.kind == "binary" else np.pad(step, ((1, 0), (0, 0)))
        return function(replace(fit, intercept=fit.intercept + step[..., 0], coef=fit.coef + step[..., 1:]))

    slopes = np.array([(moved(h) - moved(-h)).ravel() / (2 * h.sum()) for h in 1e-4 * np.diag(errors)])
    return function(fit).ravel(), np.sqrt(np.diagonal(slopes.T @ analysis.covariance(cov) @ slopes))


def assert_effect(analysis, table, variable, contrast, high, low, width=1.0):
    fitted = [
        ogive.model_matrix(analysis.formula, table).encoding.encode(table.assign(**{variable: v})).X
        for v in (high, low)
    ]

    def effect(fit):
        means = [np.average(fit.predict_proba(X), axis=0, weights=table.w) for X in fitted]
        return ((means[0] - means[1]) / width)[int(fit.kind == "binary") :]

    found = analysis.marginal_effects("HC1").query("variable == @variable and contrast == @contrast")
    assert_allclose((found.estimate, found.std_error), delta_method(analysis, effect, "HC1"), rtol=2e-5)


@pytest.mark.parametrize(
    "terms",
    [
        "age + lwt",
        "age + I(age^2)",
        "age * race + log(age):lwt",
        "poly(age, 3)",
        "ns(age, df=3) * smoke",
        "sqrt(age) + I(lwt / age) + exp(-age / 9)",
        "I(sin(age) * cos(age) + log1p(age) + abs(age - 20.5) + 1.1^age)",
        "pmin(age, 25.5) + pmax(20.5, age, lwt / 7 + 0.01)",
    ],
)
def test_a_slope_goes_through_every_term(terms, birthwt):
    analysis = ogive.logit(f"low ~ {terms}", birthwt, weights="w")
    assert_effect(analysis, birthwt, "age", "slope", birthwt.age + 1e-3, birthwt.age - 1e-3, 2e-3)


@pytest.mark.parametrize("terms", ["race + age", "race * age + ui", "race + I(lwt * (race == 'other'))"])
def test_a_factor_is_contrasted_with_its_reference(terms, birthwt):
    analysis = ogive.logit(f"low ~ {terms}", birthwt, weights="w")
    assert_effect(analysis, birthwt, "race", "other - black", "other", "black")


def test_multinomial_effects(birthwt):
    analysis = ogive.logit("race ~ age * C(smoke) + lwt", birthwt, weights="w")
    assert_effect(analysis, birthwt, "smoke", "1 - 0", 1, 0)
    for name in ("age", "lwt"):
        assert_effect(analysis, birthwt, name, "slope", birthwt[name] + 1e-3, birthwt[name] - 1e-3, 2e-3)


def test_a_threshold_is_a_factor_and_an_aliased_variable_has_no_effect(birthwt):
    found = ogive.logit("low ~ I(age > 25) + aux_const", birthwt).marginal_effects()
    assert found.variable.tolist() == ["I(age > 25)", "aux_const"]
    assert found.contrast.tolist() == ["TRUE - FALSE", "slope"]
    older = birthwt.age > 25
    assert_allclose(found.estimate, [birthwt.low[older].mean() - birthwt.low[~older].mean(), np.nan])


@pytest.mark.parametrize("classes", [2, 3])
def test_arrays_agree_with_statsmodels(classes):
    X, y = simulate(200, 3, classes)
    theirs = (sm.Logit if classes == 2 else sm.MNLogit)(y, sm.add_constant(X)).fit(disp=0)
    analysis, expected = ogive.analyze(X, y), theirs.get_margeff()
    found = analysis.marginal_effects()
    assert_allclose(found["estimate"], expected.margeff.T.ravel(), rtol=1e-7)
    assert_allclose(found["std_error"], expected.margeff_se.T.ravel(), rtol=1e-5)
    assert (analysis.pseudo_r2, analysis.bic) == pytest.approx((theirs.prsquared, theirs.bic))


def test_multinomial_predictions(birthwt):
    analysis, new = ogive.logit("race ~ age + C(smoke)", birthwt), birthwt[:3]
    found = analysis.predict(new, cov="HC0")
    assert found["class"].tolist() == ["black", "other", "white"] * 3
    assert_allclose(found.probability, analysis.fit.predict_proba(new).ravel())
    expected = delta_method(analysis, lambda fit: logit(fit.predict_proba(new)), "HC0")
    assert_allclose((found.log_odds, found.std_error), expected, rtol=1e-6)


def test_predictions_keep_every_row(birthwt):
    analysis, new = (
        ogive.logit("low ~ age + race", birthwt),
        {"age": [20, None, 30], "race": ["white", "white", "?"]},
    )
    with pytest.raises(ogive.InputError, match="'age'"):
        analysis.predict(new)
    found = analysis.predict(new, unseen="nan", missing="nan").to_numpy()
    assert np.isnan(found).all(axis=1).tolist() == np.isnan(found).any(axis=1).tolist() == [False, True, True]
