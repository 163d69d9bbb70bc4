import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import truth
from sklearn.linear_model import LogisticRegression

import ogive


@pytest.mark.parametrize(
    ("name", "intercept", "penalised"),
    [
        ("liblinear_no_intercept_iris100_uci", False, False),
        ("liblinear_intercept_iris100_uci", True, True),
        ("liblinear_scaling_1e5_iris100_uci", False, False),
        ("glmnet_no_intercept", False, False),
        ("glmnet_intercept", True, False),
    ],
)
def test_printed_iris_fits(iris, name, intercept, penalised):
    found = ogive.explain(iris.uci if "uci" in name else iris.R, iris.y, *iris.printed[name])
    assert (found.status, found.l1_ratio, found.standardize) == ("identified", 0, False)
    assert (found.fit_intercept, found.intercept_penalized) == (intercept, penalised)
    assert found.lam == pytest.approx(0.01) and found.params["sklearn"]["C"] == pytest.approx(1)
    assert ("no intercept" in repr(found).splitlines()[0]) == (not intercept)


def is_right(found, reference):
    canonical = reference.case["canonical"]
    return (
        found.lam == pytest.approx(reference.lam, rel=0.03)
        and found.l1_ratio == pytest.approx(canonical["l1_ratio"], abs=0.03)
        and found.standardize == (len(set(canonical["scale"])) > 1)
        and found.intercept_penalized in (canonical["intercept_scale"] > 0, None)
        and found.grouped == canonical.get("grouped", False)
        and not (found.flipped or found.standardized_scale)
    )


def is_plain(reference):
    canonical = reference.case["canonical"]
    return (
        canonical["model"] in ("binary", "symmetric")
        and reference.lam > 0
        and not {"lower", "upper", "factor_l2"} & set(canonical)
        and set(canonical["factor"]) == {1}
    )


@pytest.mark.parametrize(
    ("rounded", "share"),
    [(np.asarray, 0.95), (lambda a: a.round(4), 0.9), (np.vectorize(lambda a: float(f"{a:.4g}")), 0.9)],
    ids=["whole", "decimals", "significant"],
)
def test_stored_fits_are_recovered_and_never_mistaken(references, rounded, share):
    recovered = []
    for each in filter(is_plain, references):
        found = ogive.explain(each.X, each.y, rounded(each.coef), rounded(each.intercept), **each.data)
        assert found.lam is None or is_right(found, each), each.name
        if np.count_nonzero(each.coef) >= 3:
            recovered.append(found.status == "identified")
    assert len(recovered) > 100 and np.mean(recovered) >= share


def test_gap_is_the_true_excess(uneven):
    X, y = uneven
    fit, objective = ogive.fit(X, y, lam=0.05), truth.Objective(X, y, lam=0.05)
    coef, intercept = fit.coef.round(3), round(fit.intercept, 3)
    found = ogive.explain(X, y, coef, intercept)
    assert found.gap == pytest.approx(objective(coef, intercept) / fit.objective - 1, rel=1e-3)
    assert 0 < found.distance <= 5e-4


@pytest.mark.parametrize("ddof", [0, 1])
@pytest.mark.parametrize("flipped", [False, True])
def test_standardised_scale_and_flipped_labels(uneven, ddof, flipped):
    X, y = uneven
    fit = ogive.fit((X - X.mean(axis=0)) / X.std(axis=0, ddof=ddof), y != flipped, lam=0.02)
    found = ogive.explain(X, y, fit.coef, fit.intercept)
    assert found.standardized_scale and found.standardize and found.flipped == flipped
    assert found.lam == pytest.approx(0.02 * len(y) / (len(y) - ddof))


@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 2.5}])
def test_class_weights(uneven, class_weight):
    model = LogisticRegression(C=0.2, class_weight=class_weight, tol=1e-9).fit(*uneven)
    params = ogive.explain(*uneven, model.coef_, model.intercept_).params["sklearn"]
    assert params["class_weight"] == class_weight and params["C"] == pytest.approx(0.2)


def test_no_penalty_and_a_reference_class():
    X, y = truth.simulate(200, 3, 3)
    fit = ogive.fit(X, y, multinomial="reference")
    found = ogive.explain(X, y, fit.coef[1:].round(5), fit.intercept[1:].round(5))
    assert (found.lam, found.kind, found.translations["statsmodels"].exact) == (0, "reference", True)


def test_separation_is_reported(iris):
    model = LogisticRegression(C=np.inf, tol=1e-12).fit(iris.R, iris.y)
    assert "separated" in repr(ogive.explain(iris.R, iris.y, model.coef_, model.intercept_))


def test_it_declines(uneven):
    X, y = uneven
    factors = ogive.fit(X, y, lam=0.05, penalty_factor=[1, 5, 0.2, 3, 0, 1])
    for coef, intercept in ((factors.coef, factors.intercept), (np.linspace(-1, 1.1, 6) / 7, 0.3)):
        found = ogive.explain(X, y, coef, intercept)
        assert (found.status, found.lam, found.params) == ("none", None, {})
    single = ogive.fit(X[:, 3:4], y, lam=0.05)
    found = ogive.explain(X[:, 3:4], y, single.coef, single.intercept)
    assert (found.status, found.lam) == ("ambiguous", None) and len(found.candidates) > 1
    assert "standard error" in repr(found)
    assert ogive.explain(X, y, np.zeros(6), 0.1).status == "ambiguous"


def test_standardising_is_left_open_on_standardised_columns(uneven):
    X, y = uneven
    X = X / X.std(axis=0)
    fit = ogive.fit(X, y, lam=0.05)
    found = ogive.explain(X, y, fit.coef, fit.intercept)
    assert (found.status, found.lam, found.standardize) == ("ambiguous", pytest.approx(0.05), None)


def test_names_a_leading_intercept_and_a_constant_column(uneven):
    X, y = uneven
    table = pd.DataFrame(X, columns=list("abcdef")).assign(f=np.where(X[:, 5] > 1, "high", "low"))
    for lam in (0.0, 0.05):
        fit = ogive.fit(table, y, lam=lam)
        named = dict(zip(fit.names[::-1], fit.coef[::-1], strict=True)) | {"(Intercept)": fit.intercept}
        assert ogive.explain(table, y, named).lam == pytest.approx(lam)
    fit = ogive.fit(X, y, lam=0.05)
    for columns in (X, np.column_stack((np.ones(len(X)), X))):
        assert ogive.explain(columns, y, np.append(fit.intercept, fit.coef)).lam == pytest.approx(0.05)


@pytest.mark.parametrize("options", [{"lam": 1e-2}, {"lam": 0.02, "l1_ratio": 0.5, "standardize": True}])
def test_wide_sparse(options):
    X = scipy.sparse.random_array((300, 20_000), density=0.005, rng=0, format="csr")
    y = np.arange(300) % 2
    fit = ogive.fit(X, y, tol=1e-10, **options)
    found = ogive.explain(X, y, fit.coef, fit.intercept)
    assert {name: getattr(found, name) for name in options} == pytest.approx(options, rel=1e-3)


def test_bad_input(uneven):
    X, y = uneven
    with pytest.raises(ogive.InputError, match="shapes"):
        ogive.explain(X, y, np.ones(4), 0.0)
    with pytest.raises(ogive.InputError, match="NaN in row"):
        ogive.explain(np.where(X > 6, np.nan, X), y, np.ones(6), 0.0)
