"""Profile limits and Firth's estimates, against likelihoods written out here and maximised by SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, logsumexp
from truth import DATA, read_columns, simulate

import ogive
from ogive.inference import profile

CHI_SQUARED = {0.95: 3.841458820694124, 0.999: 10.827566170662733}


def hard_case(name):
    table = read_columns(DATA / "hard-cases" / f"{name}.csv")
    y = table.pop("y").astype(int)
    return np.column_stack(list(table.values())), y


def deviance(X, y, firth, weights=1.0, offset=0.0):
    A = np.column_stack((np.ones(len(X)), X))

    def of(coef):
        eta = np.pad(A @ coef.reshape(-1, A.shape[1]).T + np.reshape(offset, (-1, 1)), ((0, 0), (1, 0)))
        total = 2 * np.sum(weights * (logsumexp(eta, axis=1) - eta[np.arange(len(y)), y]))
        curvature = weights * expit(eta[:, 1]) * expit(-eta[:, 1])
        return total - np.linalg.slogdet((A.T * curvature) @ A)[1] if firth else total

    return of


def least(function, start, place, value):
    def held(others):
        return function(np.insert(others, place, value))

    with np.errstate(invalid="ignore"):  # SciPy's line search strays to where the determinant is zero
        return minimize(held, np.delete(start, place), jac="3-point", tol=1e-7).fun


@pytest.mark.parametrize(
    ("data", "firth", "level"),
    [
        (simulate(25, 2, signal=2), False, 0.999),
        (simulate(40, 1, 3), False, 0.95),
        (hard_case("barely_overlapping"), False, 0.95),
        (simulate(25, 2, signal=2), True, 0.999),
        (hard_case("complete_separation"), True, 0.95),
        (hard_case("quasi_separation"), True, 0.95),
    ],
    ids=["small", "multinomial", "barely-overlapping", "firth-small", "firth-complete", "firth-quasi"],
)
def test_limits_are_where_the_deviance_has_risen_enough(data, firth, level):
    table, function = (
        ogive.analyze(*data, firth=firth).columns(ci="profile", level=level),
        deviance(*data, firth),
    )
    estimate = table["estimate"]
    assert (table["conf_low"] < estimate).all() and (estimate < table["conf_high"]).all()
    for place in range(len(estimate)):
        for limit in (table["conf_low"][place], table["conf_high"][place]):
            # Firth's likelihood can have several local optima.
            starts = (estimate * max(limit / estimate[place], 0.01), estimate)
            rise = min(least(function, start, place, limit) for start in starts) - function(estimate)
            assert rise == pytest.approx(CHI_SQUARED[level], abs=1e-6)


@pytest.mark.parametrize("firth", [False, True])
@pytest.mark.parametrize("name", ["unix_timestamp", "year_polynomial", "barely_overlapping"])
def test_both_searches_agree_on_hard_columns(name, firth, monkeypatch):
    analysis = ogive.analyze(*hard_case(name), firth=firth)
    joint = analysis.columns(ci="profile")
    monkeypatch.setattr(profile, "_JOINT_STEPS", 0)
    nested = analysis.columns(ci="profile")
    assert_allclose(joint["statistic"], nested["statistic"], atol=1e-5)
    for end in ("conf_low", "conf_high"):
        assert_allclose(joint[end] / joint["std_error"], nested[end] / joint["std_error"], atol=1e-5)


def test_firth_adds_a_half_to_each_cell_of_a_table():
    analysis = ogive.analyze([[0], [1]], [3, 7], trials=[10, 7], firth=True)
    assert_allclose(analysis.columns()["odds_ratio"], [3.5 / 7.5, (7.5 / 0.5) / (3.5 / 7.5)], rtol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_firth_with_weights_an_offset_and_an_aliased_column(seed):
    X, y = simulate(30, 4, seed=seed, signal=8)
    options = {"weights": 0.5 + np.arange(30) % 3, "offset": np.linspace(-1, 1, 30)}
    fit = ogive.fit(np.column_stack((X, X[:, 0] - X[:, 1])), y, firth=True, **options)
    coef, function = np.append(fit.intercept, fit.coef[:4]), deviance(X, y, True, **options)
    assert fit.aliased == ("x4",) and fit.certificate.converged and fit.certificate.gap is None
    assert 2 * fit.objective * options["weights"].sum() == pytest.approx(function(coef), abs=1e-9)
    assert_allclose([function(coef + h) - function(coef - h) for h in 1e-5 * np.eye(5)], 0, atol=1e-11)
    assert ogive.certify(X, y, coef[1:], coef[0], firth=True, **options).converged
    assert not ogive.certify(X, y, coef[1:] / 2, coef[0], firth=True, **options).converged


def test_firth_does_not_depend_on_how_a_polynomial_is_written():
    X, y = hard_case("year_polynomial")
    centred = (X[:, :1] - 2010) ** [1, 2, 3]
    raw, plain = (ogive.analyze(columns, y, firth=True).columns(ci="profile") for columns in (X, centred))
    for name in ("estimate", "std_error", "conf_low", "conf_high", "p_value"):
        assert raw[name][-1] == pytest.approx(plain[name][-1], rel=1e-5)


def test_the_search_for_ridges_passes_over_a_start_without_information():
    rng = np.random.default_rng(21)
    rows, columns = rng.choice([15, 30, 80]), rng.integers(1, 5)
    X = rng.normal(size=(rows, columns))
    X[:, 0] = X[:, 0] > 0.5
    twin = X[:, -1] + 1e-5 * rng.normal(size=rows)
    y = rng.random(rows) < 1 / (1 + np.exp(-X @ rng.normal(size=columns) * rng.choice([1, 3, 20])))
    y[:2] = False, True
    options = {"weights": rng.integers(1, 4, rows), "offset": rng.normal(size=rows)}
    found = ogive.analyze(np.column_stack((X, twin)), y, firth=True, **options).columns(ci="profile")
    assert ((found["conf_low"] < found["estimate"]) & (found["estimate"] < found["conf_high"])).all()


def test_a_limit_is_found_although_a_fit_beyond_it_fails():
    X, y = simulate(30, 4, signal=3, seed=236)
    table = ogive.analyze(X, y, firth=True).columns(ci="profile", level=0.999)
    estimate = table["estimate"]
    assert (table["conf_low"] < estimate).all() and (estimate < table["conf_high"]).all()
