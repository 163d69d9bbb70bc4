"""The printed calls are run in the real tools, and the recipes in the notes are followed."""

import itertools
import json

import numpy as np
import pytest
import statsmodels.api as sm
import truth
from glum import GeneralizedLinearRegressor
from liblinear.liblinearutil import train
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import ogive

SOURCES = [
    ("sklearn", {"C": 0.3}),
    ("sklearn", {"C": 0.3, "solver": "liblinear", "l1_ratio": 1, "intercept_scaling": 3}),
    ("sklearn", {"C": 0.3, "class_weight": "balanced", "fit_intercept": False}),
    ("liblinear", {"options": "-s 0 -c 0.5 -B 2 -w1 3"}),
    ("liblinear", {"options": "-s 6 -c 0.5 -B 1 -R"}),
    ("glmnet", {"lambda": 0.02, "alpha": 0.5}),
    ("glmnet", {"lambda": 0.02, "alpha": 0, "intercept": False}),
    ("glmnet", {"lambda": 0.02, "alpha": 0.5, "standardize": False}),
    ("glmnet", {"lambda": 0.02, "penalty.factor": [0, 2, 1, 1, 3, 1]}),
    ("glmnet", {"lambda": 0.02, "alpha": 0, "lower.limits": 0, "upper.limits": 0.3}),
    ("glm", {}),
    ("statsmodels", {"method": "l1", "alpha": 2.0}),
    ("statsmodels", {"alpha": [0.0] + [0.02] * 6, "L1_wt": 0.3}),
    ("spark", {"regParam": 0.05}),
    ("glum", {"alpha": 0.02, "l1_ratio": 0.5, "P1": [1, 2, 1, 0, 3, 1]}),
]
TOOLS = ["sklearn", "liblinear", "glmnet", "glm", "statsmodels", "spark", "glum", "ogive"]


def stacked(fit):
    return np.append(fit.intercept, fit.coef)


def run(translation, X, y, **variables):
    """The intercept and coefficients that the real tool finds."""
    tools = {
        "LogisticRegression": LogisticRegression,
        "GeneralizedLinearRegressor": GeneralizedLinearRegressor,
    }
    model = eval(translation.call, {"X": X, "y": y, "sm": sm, "train": train, **tools, **variables})
    if translation.target == "statsmodels":
        return np.asarray(model.params)
    if translation.target == "liblinear":
        coef, intercept = model.get_decfun(model.get_labels().index(1))
        return np.append(intercept, coef)
    return np.append(model.intercept_, model.coef_)


@pytest.mark.parametrize("weighted", [False, True])
def test_exact_is_true_just_when_the_optimum_is_the_same(uneven, weighted):
    X, y = uneven
    data = {"weights": 1.0 + np.arange(len(y)) % 3} if weighted else {}
    for (source, params), target in itertools.product(SOURCES, TOOLS):
        found = ogive.translate(params, source=source, target=target, X=X, y=y, **data)
        fits = (
            ogive.fit_like(tool, X, y, **data, **p) for tool, p in ((source, params), (target, found.params))
        )
        same = np.allclose(*map(stacked, fits), rtol=0, atol=1e-7)
        # The call, but not the parameters, can leave out statsmodels' constant.
        by_hand = "add_constant" in " ".join(found.notes)
        by_hand |= target == "liblinear" and (weighted or source == "glm")
        assert not (by_hand and found.exact)
        assert by_hand or found.exact == same, (source, params, target)
        assert found.exact or found.notes
        json.dumps(found.params)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("target", ["sklearn", "liblinear", "statsmodels", "glum"])
def test_real_tools_reach_the_sources_optimum(uneven, target):
    X, y = uneven
    data = {} if target == "liblinear" else {"weights": 1.0 + np.arange(len(y)) % 3}
    found = [(s, p, ogive.translate(p, source=s, target=target, X=X, y=y, **data)) for s, p in SOURCES]
    exact = [each for each in found if each[2].exact]
    assert len(exact) >= 5
    for source, params, translation in exact:
        expected = stacked(ogive.fit_like(source, X, y, **data, **params))
        # statsmodels' ridge has no tolerance to tighten.
        error = 1e-3 if translation.params.get("L1_wt") == 0 else 1e-5
        np.testing.assert_allclose(
            run(translation, X, y, **data), expected, atol=error, err_msg=translation.call
        )


def test_the_scaler_recipe_gives_sparks_fit(uneven):
    X, y = uneven
    params = {"regParam": 0.03, "elasticNetParam": 0.4}
    translation = ogive.translate(params, source="spark", target="sklearn", X=X)
    assert not translation.exact and "StandardScaler()" in translation.notes[0]
    scaler = StandardScaler().fit(X)
    scaled = run(translation, scaler.transform(X), y)
    coef = scaled[1:] / scaler.scale_
    expected = stacked(ogive.fit_like("spark", X, y, **params))
    np.testing.assert_allclose([scaled[0] - coef @ scaler.mean_, *coef], expected, atol=1e-6)


def test_the_recipe_for_a_penalised_intercept_in_glmnet(uneven):
    X, y = uneven
    params = {"solver": "liblinear", "intercept_scaling": 2}
    translation = ogive.translate(params, source="sklearn", target="glmnet", X=X)
    assert not translation.exact and "column of 2s" in translation.notes[0]
    wider, labels = np.column_stack((np.full(len(X), 2.0), X)), y.copy()
    wider[0], labels[0] = -wider[0], 1 - y[0]
    coef = ogive.fit_like("glmnet", wider, labels, **translation.params | {"intercept": False}).coef
    np.testing.assert_allclose([2 * coef[0], *coef[1:]], stacked(ogive.fit_like("sklearn", X, y, **params)))


def test_multinomial_models():
    X, y = truth.simulate(90, 3, 3)
    to = {target: ogive.translate({}, source="sklearn", target=target, X=X, y=y) for target in TOOLS}
    assert {target for target in to if to[target].exact} == {"sklearn", "glmnet", "spark", "ogive"}
    expected = ogive.fit(X, y, lam=1 / 90).coef
    np.testing.assert_allclose(ogive.fit_like("glmnet", X, y, **to["glmnet"].params).coef, expected)


def test_two_rows_for_two_classes_become_one(uneven):
    X, y = uneven
    params = {"family": "multinomial", "lambda": 0.02, "alpha": 0.4, "type.multinomial": "grouped"}
    translation = ogive.translate(params, source="glmnet", target="glum", X=X, y=y)
    two, one = ogive.fit_like("glmnet", X, y, **params), ogive.fit_like("glum", X, y, **translation.params)
    np.testing.assert_allclose(one.coef, two.coef[1] - two.coef[0], atol=1e-7)


def test_r_syntax():
    translation = ogive.translate({"C": 2}, source="sklearn", target="glmnet", rows=50)
    assert translation.call.startswith(
        'glmnet(X, y, family = "binomial", alpha = 0, lambda = 0.01, standardize = FALSE, intercept = TRUE'
    )
    assert translation.call in repr(translation)


def test_data_are_asked_for_only_when_they_matter():
    assert ogive.translate({"C": 2}, source="sklearn", target="liblinear").params == {
        "options": "-s 0 -c 2 -B 1 -R"
    }
    assert (
        ogive.translate({"lambda": 0.1, "lower.limits": 0}, source="glmnet", target="ogive").params["lower"]
        == 0
    )
    with pytest.raises(ogive.InputError, match="number of rows"):
        ogive.translate({"C": 2}, source="sklearn", target="glmnet")
    with pytest.raises(ogive.InputError, match="both X and y"):
        ogive.translate({"class_weight": {1: 2}}, source="sklearn", target="glum", X=np.eye(3))


def test_a_dictionary_of_columns_and_weights_by_name(uneven):
    X, y = uneven
    table = {"a": X[:, 0], "w": np.full(len(y), 2.0)}
    found = ogive.translate({"C": 1}, source="sklearn", target="glmnet", X=table, weights="w")
    assert found.params["lambda"] == pytest.approx(1 / (2 * len(y)))
    named = ogive.fit_like("sklearn", table, y, weights="w")
    assert named.coef == pytest.approx(ogive.fit_like("sklearn", X[:, :1], y, C=2).coef)
    with pytest.raises(ogive.InputError, match="X is not a table"):
        ogive.fit_like("spark", X, y, weightCol="w")


def test_counts_in_a_formula_reach_the_call(uneven):
    X, y = uneven
    matrix = ogive.model_matrix("cbind(s, 3 - s) ~ X", {"s": y + 1, "X": X[:, 0]})
    assert "cbind(y, trials - y)" in ogive.explain(matrix, None, ogive.fit(matrix)).translations["glm"].call


@pytest.mark.parametrize(
    ("source", "params"),
    [
        ("sklearn", {"class_weight": {0: 0, 1: 0}}),
        ("statsmodels", {"alpha": []}),
        ("glmnet", {"lambda": 0.1, "lower.limits": [[0, 0], [0]]}),
        ("liblinear", {"options": "-s 0 -B nan"}),
    ],
)
def test_senseless_values_are_input_errors(uneven, source, params):
    with pytest.raises(ogive.InputError):
        ogive.translate(params, source=source, target="ogive", X=uneven[0], y=uneven[1])
