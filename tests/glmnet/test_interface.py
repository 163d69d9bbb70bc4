"""What the stored fits do not cover: `coef`, `predict`, the other measures, and refusals."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import truth
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from ogive import InputError, cv_glmnet, glmnet

X, Y = truth.simulate(90, 5)
X3, Y3 = truth.simulate(90, 5, 3)
FOLDS, WEIGHTS = np.arange(90) % 3, 1.0 + np.arange(90) % 4


@pytest.mark.parametrize("columns", [5, 150])
def test_coef_interpolates_in_lambda_and_clamps(columns):
    model = glmnet(*truth.simulate(90, columns), nlambda=8, lambda_min_ratio=0.05)
    s, whole = [9.0, *(0.7 * model.lambda_), 0.0], np.vstack((model.a0, model.beta))
    assert_array_equal(model.coef(), whole)
    assert_allclose(
        model.coef(s), [np.interp(s, model.lambda_[::-1], row[::-1]) for row in whole], atol=1e-14
    )
    assert_array_equal(model.coef(s[2]), model.coef(s)[:, 2])


def test_binomial_predictions():
    offset, s = X[:, 0] / 2, [0.1, 0.02]
    model = glmnet(scipy.sparse.csc_array(X), np.array(["no", "yes"])[Y], offset=offset, nlambda=10)
    coef = model.predict(s=s, type="coefficients")
    eta = coef[0] + X @ coef[1:] + offset[:, None]
    assert_allclose(model.predict(X, s, newoffset=offset), eta)
    assert_allclose(model.predict(X, s[0], "response", newoffset=offset), expit(eta[:, 0]))
    assert_array_equal(model.predict(X, s, "class", newoffset=offset), np.where(eta > 0, "yes", "no"))
    assert_array_equal(model.predict(s=s[0], type="nonzero"), np.flatnonzero(coef[1:, 0]))
    with pytest.raises(InputError, match="newoffset"):
        model.predict(X)


def test_multinomial_predictions_from_named_counts():
    counts = pd.DataFrame(np.eye(3)[Y3], columns=["low", "mid", "high"])
    model = glmnet(X3, counts, "multinomial", nlambda=6)
    eta = model.a0 + np.einsum("ij,kjl->ikl", X3, model.beta)
    assert_allclose(model.beta, glmnet(X3, Y3, "multinomial", nlambda=6).beta, atol=1e-9)
    assert_allclose(model.predict(X3, type="response"), softmax(eta, axis=1))
    assert_array_equal(model.predict(X3, type="class"), np.array(["low", "mid", "high"])[eta.argmax(axis=1)])


def test_a_table_is_its_dummy_matrix():
    table = pd.DataFrame({"x": X[:, 0], "site": np.array(list("abc"))[FOLDS]})
    dummies = np.column_stack((X[:, 0], np.eye(3)[FOLDS]))
    ours, plain = (glmnet(x, Y, alpha=0.5, nlambda=5) for x in (table, dummies))
    assert_allclose(ours.predict(table), plain.predict(dummies), atol=1e-9)


def test_the_stop_follows_control_and_dfmax():
    assert len(glmnet(X, Y).lambda_) < len(glmnet(X, Y, control={"fdev": 0}).lambda_) == 100
    df = glmnet(X, Y, dfmax=2).df
    assert df[-2] <= 2 < df[-1]


@pytest.mark.parametrize("grouped", [True, False])
@pytest.mark.parametrize(("measure", "power"), [("mse", 2), ("mae", 1)])
def test_measures_by_hand(measure, power, grouped):
    lams = [0.1, 0.01]
    cv = cv_glmnet(X, Y, WEIGHTS, None, lams, measure, foldid=FOLDS, grouped=grouped, keep=True)
    eta = np.empty((90, 2))
    for fold in range(3):
        out = fold == FOLDS
        eta[out] = glmnet(X[~out], Y[~out], weights=WEIGHTS[~out], lambda_=lams).predict(X[out])
    assert_allclose(cv.fit_preval, eta, atol=1e-9)
    assert_array_equal(cv.foldid, FOLDS)
    members = (np.eye(3)[FOLDS].T if grouped else np.eye(90)) * WEIGHTS
    sizes = members.sum(axis=1)
    errors = members @ (2 * np.abs(expit(eta) - Y[:, None]) ** power) / sizes[:, None]
    mean = np.average(errors, 0, sizes)
    assert_allclose(cv.cvm, mean)
    assert_allclose(cv.cvsd, np.sqrt(np.average((errors - mean) ** 2, 0, sizes) / (len(sizes) - 1)))


def test_cross_validation_is_seeded_and_names_its_lambdas():
    cv, again = (cv_glmnet(X, Y, nfolds=3, nlambda=12) for _ in range(2))
    assert_array_equal(cv.cvm, pickle.loads(pickle.dumps(again)).cvm)
    assert cv.lambda_min < cv.lambda_1se
    assert_array_equal(cv.coef(), cv.glmnet_fit.coef()[:, cv.index_1se])
    assert_allclose(cv.predict(X, s="lambda.min"), cv.path[cv.index_min].decision_function(X))
    assert f"{cv.lambda_min:.4g}" in repr(cv) and "%Dev" in repr(cv.glmnet_fit)
    assert "Binomial Deviance" in cv.plot(Figure().add_subplot()).get_ylabel()
    assert len(cv.glmnet_fit.plot(Figure().add_subplot()).lines) >= 5


def test_small_folds_give_up_the_auc():
    with pytest.warns(UserWarning, match="deviance"):
        assert cv_glmnet(X, Y, type_measure="auc", nlambda=3).name == "Binomial Deviance"


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (glmnet, {"relax": True}, "relax is not supported"),
        (glmnet, {"pmax": 3}, "pmax is not supported"),
        (glmnet, {"control": {"exmx": 100}}, "'exmx' is not supported"),
        (glmnet, {"lambda": 0.1}, "Did you mean 'lambda_'"),
        (glmnet, {"family": "gaussian"}, "family"),
        (glmnet, {"exclude": len}, "exclude as a function"),
        (glmnet, {"lambda_": [-1]}, "lambda_ must be"),
        (glmnet, {"lambda_min_ratio": 1}, "lambda_min_ratio"),
        (glmnet, {"y": Y3}, "family='multinomial'"),
        (cv_glmnet, {"gamma": [0, 1]}, "gamma is not supported"),
        (cv_glmnet, {"type_measure": "C"}, "type_measure"),
        (cv_glmnet, {"foldid": FOLDS[1:]}, "foldid"),
        (cv_glmnet, {"nfolds": 2}, "nfolds"),
        (cv_glmnet, {"lambda_": 0.1}, "two lambdas"),
    ],
)
def test_refusals_name_the_argument(function, arguments, message):
    with pytest.raises(InputError, match=message):
        function(**{"x": X, "y": Y} | arguments)
