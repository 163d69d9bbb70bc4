import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import truth
from glum import GeneralizedLinearRegressor
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import ogive


def own_parameters(reference):
    case = reference.case
    params = {name: np.inf if value == "Inf" else value for name, value in case["params"].items()}
    for name, value in params.items():
        if isinstance(value, list):
            params[name] = truth.numbers(value)
    if isinstance(params.get("class_weight"), dict):
        params["class_weight"] = {case["classes"].index(k): w for k, w in params["class_weight"].items()}
    if reference.tool == "glmnet":
        params["lambda"] = reference.lam
    return params


def test_every_stored_fit_is_reproduced_from_its_own_parameters(references):
    checked = [each for each in references if each.case["function"] != "cv.glmnet"]
    assert {each.tool for each in checked} == {
        "sklearn",
        "liblinear",
        "glmnet",
        "statsmodels",
        "spark",
        "glum",
    }
    for each in checked:
        fit = ogive.fit_like(each.tool, each.X, each.y, **each.data, **own_parameters(each))
        error = 10 * each.case["check"]["coef_error"] + 1e-8
        assert np.abs(fit.coef - each.coef).max() <= error, each.name
        assert np.abs(fit.intercept - each.intercept).max() <= error, each.name


def test_glm_gives_a_factor_a_reference_level():
    case = truth.reference_cases("glm")[0]
    table = pd.DataFrame(truth.reference_table(case))
    table["race"] = pd.Categorical(table["race"], case["levels"]["race"])
    columns = ["age", "lwt", "race", "smoke", "ptl", "ht", "ui"]
    fit = ogive.fit_like("glm", table[columns], table["low"], **case["params"])
    np.testing.assert_allclose([fit.intercept, *fit.coef], case["output"]["coef"], atol=1e-8)


def test_one_against_rest_normalises_sigmoids_and_reports_the_worst_class():
    X, y = truth.simulate(120, 3, 3)
    fit = ogive.fit_like("liblinear", X, y, options="-s 0 -c 2 -B 1")
    alone = [ogive.fit_like("liblinear", X, y == k, options="-s 0 -c 2 -B 1") for k in range(3)]
    sigmoids = expit(np.column_stack([each.decision_function(X) for each in alone]))
    np.testing.assert_allclose(fit.predict_proba(X), sigmoids / sigmoids.sum(axis=1, keepdims=True))
    assert fit.certificate.gap == max(each.certificate.gap for each in alone)


def test_counts_go_in_each_tools_order(uneven):
    X, y = uneven
    successes = y + np.arange(len(y)) % 2
    counts, expected = np.column_stack((successes, 3 - successes)), ogive.fit(X, successes, trials=3).coef
    np.testing.assert_allclose(ogive.fit_like("glm", X, counts).coef, expected)
    np.testing.assert_allclose(ogive.fit_like("glmnet", X, counts[:, ::-1], lambda_=0).coef, expected)


def test_sparse_input_and_a_tools_own_name_for_weights(uneven):
    X, y = uneven
    weights = 1 + np.arange(len(y)) % 3
    fit = ogive.fit_like("sklearn", scipy.sparse.csr_array(X), y, sample_weight=weights, tol=0.1, max_iter=1)
    assert (
        truth.Objective(X, y, lam=1 / weights.sum(), weights=weights).violation(fit.coef, fit.intercept)
        < 1e-8
    )


@pytest.mark.parametrize(
    ("tool", "params", "message"),
    [
        ("sklern", {}, "Did you mean 'sklearn'"),
        ("spark", {"regparam": 0.1}, "Did you mean 'regParam'"),
        ("glmnet", {"lamda": 0.1}, "Did you mean 'lambda'"),
        ("glmnet", {}, "needs one lambda"),
        ("glmnet", {"lambda": 0.1, "lambda_": 0.1}, "twice"),
        ("sklearn", {"C": -1}, "C must be"),
        ("sklearn", {"class_weight": "balance"}, "class_weight must be"),
        ("liblinear", {"options": "-c 1"}, "not a logistic regression"),
        ("liblinear", {"options": "-s 0 -c"}, "needs a number"),
        ("liblinear", {"options": "-s 0 -w7 2"}, "names no class"),
        ("glum", {"family": "poisson"}, "family cannot be"),
        ("glum", {"alpha": 1, "P2": np.ones((6, 6))}, "diagonal"),
        ("statsmodels", {"alpha": [1, 2]}, "each of the 6 columns"),
        ("glmnet", {"lambda": 0.1, "relax": True}, "cannot reproduce"),
    ],
)
def test_mistakes_are_named(uneven, tool, params, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.fit_like(tool, *uneven, **params)


@pytest.mark.parametrize(
    ("tool", "model"),
    [
        ("sklearn", LogisticRegression(C=1 / 30)),
        ("glum", GeneralizedLinearRegressor(family="binomial", alpha=0.1)),
    ],
)
def test_all_of_an_estimators_parameters_are_accepted(uneven, tool, model):
    fit = ogive.fit_like(tool, *uneven, **model.get_params())
    assert truth.Objective(*uneven, lam=0.1).violation(fit.coef, fit.intercept) < 1e-8
