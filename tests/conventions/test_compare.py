import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
import statsmodels.formula.api as smf
import truth
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ogive


def names(comparison):
    return [cause.name for cause in comparison.causes if cause.share > 0.001]


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
def test_the_two_copies_of_iris(iris, storage):
    r, python = iris.printed["glmnet_no_intercept"], iris.printed["liblinear_no_intercept_iris100_uci"]
    found = ogive.compare(storage(iris.R), iris.y, r, python, X2=storage(iris.uci))
    assert names(found) == ["data", "convergence"] and not found.matters
    assert [cause.size for cause in found.causes] == pytest.approx([8.4e-3, 1.3e-3], rel=0.05)
    cells = [(cell.row, cell.column, cell.first, cell.second) for cell in found.cells]
    assert cells == [(34, "x3", 0.2, 0.1), (37, "x1", 3.6, 3.1), (37, "x2", 1.4, 1.5)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"lam": 0.2}, "penalty strength"),
        ({"lam": 0.0}, "penalty strength"),
        ({"l1_ratio": 0.5}, "penalty type"),
        ({"standardize": True}, "standardization"),
        ({"intercept_penalty": 1.0}, "intercept"),
        ({"fit_intercept": False}, "intercept"),
        ({"event": 0}, "flipped labels"),
        ({"penalty_factor": [1, 5, 0.2, 3, 0, 1]}, "unexplained"),
    ],
)
def test_one_change_is_one_cause(uneven, change, cause):
    fits = ogive.fit(*uneven, lam=0.05), ogive.fit(*uneven, **{"lam": 0.05} | change)
    size = max(np.abs(fits[0].coef - fits[1].coef).max(), abs(fits[0].intercept - fits[1].intercept))
    for models in (fits, fits[::-1], [(fit.coef, fit.intercept) for fit in fits]):
        found = ogive.compare(*uneven, *models)
        assert names(found) == [cause] and found.causes[0].size == pytest.approx(size, rel=1e-4)


def test_the_match_makes_them_agree(uneven):
    X, y = uneven
    first, second = ogive.fit(X, y, lam=0.05), LogisticRegression(solver="liblinear", tol=1e-10).fit(X, y)
    found = ogive.compare(X, y, first, second)
    assert set(names(found)) == {"intercept", "penalty strength"} and found.matters
    assert sum(cause.share for cause in found.causes) == pytest.approx(1)
    apart = np.abs(first.predict_proba(X) - second.predict_proba(X)).max()
    assert found.probability_difference == pytest.approx(apart)
    assert found.changed_predictions == (first.predict(X) != second.predict(X)).sum()
    again = LogisticRegression(**found.match.params, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert ogive.compare(X, y, first, again).causes == []


@pytest.mark.filterwarnings("ignore")
def test_other_libraries_models(uneven):
    X, y = uneven
    logit, default = sm.Logit(y, sm.add_constant(X)), LogisticRegression(tol=1e-10).fit(X, y)
    glum = GeneralizedLinearRegressor(
        family="binomial", alpha=1 / 300, scale_predictors=True, gradient_tol=1e-10
    )
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10)).fit(X, y)
    lasso = logit.fit_regularized(alpha=1.0, disp=0, acc=1e-14)
    assert names(ogive.compare(X, y, logit.fit(disp=0), default)) == ["penalty strength"]
    assert set(names(ogive.compare(X, y, lasso, default))) == {"intercept", "penalty type"}
    assert names(ogive.compare(X, y, glum.fit(X, y), default)) == ["standardization"]
    assert names(ogive.compare(X, y, pipeline, default)) == ["standardization"]
    assert names(ogive.compare(X, y, pipeline, pipeline[-1])) == ["standardized scale"]
    assert names(ogive.compare(X, y, default, LogisticRegression(max_iter=4).fit(X, y))) == ["convergence"]


def test_reference_against_symmetric():
    X, y = truth.simulate(200, 3, 3)
    found = ogive.compare(X, y, sm.MNLogit(y, sm.add_constant(X)).fit(disp=0), ogive.fit(X, y))
    assert names(found) == ["multinomial form"] and found.probability_difference < 1e-8


def test_other_labels_and_other_rows(uneven):
    X, y = uneven
    fit, relabelled = ogive.fit(X, y), np.append(1 - y[0], y[1:])
    found = ogive.compare(X, y, fit, ogive.fit(X, relabelled), y2=relabelled)
    assert names(found) == ["data"] and [(cell.row, cell.column) for cell in found.cells] == [(0, "y")]
    found = ogive.compare(X, y, fit, ogive.fit(X[9:], y[9:]), X2=X[9:], y2=y[9:])
    assert names(found) == ["data"] and "number of rows" in repr(found)


def test_an_unfitted_model_is_refused(uneven):
    with pytest.raises(ogive.InputError, match="second must be a fitted model"):
        ogive.compare(*uneven, ogive.fit(*uneven), LogisticRegression())


def test_coarse_rounding_is_recognised(uneven):
    fit = ogive.fit(*uneven, lam=0.05)
    assert names(ogive.compare(*uneven, fit, (fit.coef.round(1), round(fit.intercept, 1)))) == ["convergence"]


def test_a_setting_is_listed_even_where_another_hides_it(uneven):
    X, y = uneven
    fits = (
        ogive.fit(X / 100, y, lam=1e-4, l1_ratio=1),
        ogive.fit(X / 100, y, lam=0.05, l1_ratio=0.5, standardize=True),
    )
    causes = ogive.compare(X / 100, y, *fits).causes
    assert {cause.name for cause in causes} == {"penalty strength", "penalty type", "standardization"}


def test_models_are_lined_up_with_a_table_by_name():
    numbers, labels = truth.simulate(120, 2)
    table = pd.DataFrame(numbers, columns=["a", "b"]).assign(g=list("uvw") * 40)
    whole = table.assign(y=labels)
    theirs = smf.logit("y ~ b + a + C(g)", whole).fit(disp=0)
    assert not ogive.compare(table, labels, theirs, ogive.logit("y ~ g + a + b", whole)).causes
    assert ogive.explain(table, labels, theirs).lam == 0
    swapped = LogisticRegression(C=0.1, tol=1e-10).fit(table[["b", "a"]], labels)
    assert (
        ogive.compare(table[["a", "b"]], labels, swapped, ogive.fit(numbers, labels, lam=1 / 12)).causes == []
    )
    with pytest.raises(ogive.InputError, match="Pass the X that it was fitted to"):
        ogive.explain(table[["a", "b"]].rename(columns={"b": "c"}), labels, swapped)


def test_stopping_early_on_raw_columns_is_not_taken_for_a_ridge():
    numbers, labels = truth.simulate(120, 4)
    raw = (numbers + 3) * [1, 1000, 0.1, 30]
    with pytest.warns(UserWarning, match="converge"):
        short = LogisticRegression(solver="sag", random_state=0).fit(raw, labels)
    found = ogive.explain(raw, labels, short)
    assert found.status == "ambiguous" and "stopped early" in found.notes[0]
    assert names(ogive.compare(raw, labels, short, ogive.fit_like("sklearn", raw, labels))) == ["convergence"]
    assert "often stop far short" in ogive.explain(raw, labels, [1, 1e-3, -4, 0.1], -9).notes[0]


def test_the_constant_of_statsmodels_is_found_whatever_else_the_table_holds(uneven):
    X, y = uneven
    columns = {"a": X[:, 0], "b": X[:, 1]}
    whole = pd.DataFrame(columns).assign(y=y)
    theirs, ours = smf.logit("y ~ b + a", whole).fit(disp=0), ogive.fit(columns, y)
    assert ogive.compare(whole, "y", theirs, ours).causes == []
    assert ogive.compare(columns, y, theirs, ours).causes == []


def test_classes_are_lined_up_by_label():
    X, codes = truth.simulate(200, 3, 3)
    y = pd.Series(pd.Categorical.from_codes(codes, ["low", "mid", "high"]))
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert ogive.compare(X, y, theirs, ogive.fit(X, y, lam=1 / 200)).causes == []
    assert ogive.compare(X, y, ogive.analyze(X, y.astype(str)), ogive.analyze(X, y)).causes == []


def test_one_column_and_three_classes():
    X, y = truth.simulate(200, 1, 3)
    theirs = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0)
    assert names(ogive.compare(X, y, theirs, ogive.fit(X, y))) == ["multinomial form"]


def test_firths_correction_is_not_taken_for_an_early_stop(uneven):
    found = ogive.compare(*uneven, ogive.fit(*uneven, firth=True), ogive.fit(*uneven, lam=0.1))
    assert set(names(found)) == {"Firth's correction", "penalty strength"} and found.match is None


@pytest.mark.parametrize("model", [sm.Probit, sm.GLM, sm.OLS])
def test_other_regressions_are_refused(uneven, model):
    X, y = uneven
    with pytest.raises(ogive.InputError, match="first is no logistic regression"):
        ogive.compare(X, y, model(y, sm.add_constant(X)).fit(), ogive.fit(X, y))


def test_copies_with_columns_in_another_order_are_refused(uneven):
    X, y = uneven
    table = pd.DataFrame(X[:, :2], columns=["a", "b"])
    other = table[["b", "a"]]
    with pytest.raises(ogive.InputError, match="'b', 'a' in different places"):
        ogive.compare(table, y, ogive.fit(table, y), ogive.fit(other, y), X2=other)
