"""What `fit` accepts, and what it says of what it cannot."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from truth import simulate

import ogive

_X, Y = simulate(120, 4, density=0.7)
X = np.round(np.abs(_X) * 8)
PLAIN = ogive.fit(X, Y)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def halves_in_disorder(X):
    """Each entry stored twice, as halves, with 64-bit indices in reverse order."""
    rows = scipy.sparse.csr_array(X)
    picks = np.concatenate(
        [
            np.tile(np.arange(hi - 1, lo - 1, -1), 2)
            for lo, hi in zip(rows.indptr, rows.indptr[1:], strict=False)
        ]
    )
    return scipy.sparse.csr_array(
        (rows.data[picks] / 2, rows.indices[picks].astype(np.int64), 2 * rows.indptr.astype(np.int64)),
        X.shape,
    )


FORMS = {
    **{
        str(np.dtype(t)): lambda X, t=t: X.astype(t)
        for t in ("u1", "i8", "f2", "f4", ">f8", np.longdouble, object)
    },
    **{
        form: lambda X, form=form: scipy.sparse.coo_matrix(X).asformat(form)
        for form in ("csc", "coo", "lil", "dok", "bsr")
    },
    "sparse-int": lambda X: scipy.sparse.csr_array(X.astype(np.int8)),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "list": np.ndarray.tolist,
    "read-only": read_only,
    "duplicates": halves_in_disorder,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_X_gives_the_same_fit_and_predictions(form):
    given = FORMS[form](X)
    fit = ogive.fit(given, Y)
    np.testing.assert_allclose(fit.coef, PLAIN.coef, rtol=1e-10)
    np.testing.assert_allclose(
        fit.predict_proba(given)[:, 1], 1 / (1 + np.exp(-X @ fit.coef - fit.intercept)), rtol=1e-12
    )


def test_input_is_not_modified():
    messy, weights = halves_in_disorder(X), np.ones(120)
    before = messy.data.copy(), messy.indices.copy()
    ogive.fit(messy, Y, weights=weights, lam=0.1, standardize=True)
    assert (
        np.array_equal(messy.data, before[0])
        and np.array_equal(messy.indices, before[1])
        and (weights == 1).all()
    )


@pytest.mark.parametrize(
    "labels",
    [
        Y == 1,
        2 * Y - 1,
        Y + 0.5,
        np.array(["no", "yes"])[Y],
        np.array(["a", "b"], object)[Y],
        Y.tolist(),
        Y[:, None],
        pl.Series(Y),
    ],
)
def test_the_later_label_is_the_event(labels):
    fit = ogive.fit(X, labels)
    np.testing.assert_allclose(fit.coef, PLAIN.coef, rtol=1e-12)
    np.testing.assert_array_equal(fit.predict(X), np.unique(labels)[PLAIN.predict(X)])


def test_event_and_declared_order_choose_the_event():
    for fit in (
        ogive.fit(X, Y, event=0),
        ogive.fit(X, pd.Categorical(Y, categories=[1, 0])),
        ogive.fit(X, Y, levels=[1, 0]),
    ):
        assert fit.classes.tolist() == [1, 0]
        np.testing.assert_allclose(fit.coef, -PLAIN.coef, rtol=1e-10)


def test_counts_equal_repeated_rows():
    trials, successes = np.arange(120) % 4, np.minimum(np.arange(120) % 3, np.arange(120) % 4)
    rows = np.repeat(np.arange(120), trials)
    long = ogive.fit(
        X[rows], np.concatenate([np.arange(n) < s for n, s in zip(trials, successes, strict=True)]), lam=0.1
    )
    np.testing.assert_allclose(ogive.fit(X, successes, trials=trials, lam=0.1).coef, long.coef, rtol=1e-10)
    np.testing.assert_allclose(
        ogive.fit(X, successes / np.maximum(trials, 1), weights=trials, lam=0.1).coef, long.coef, rtol=1e-10
    )


def test_no_columns_fits_the_intercept():
    assert ogive.fit(np.empty((120, 0)), Y).intercept == pytest.approx(
        np.log(Y.mean() / (1 - Y.mean())), abs=1e-14
    )


def spoilt(values, place, value):
    values = np.array(values, float)
    values[place] = value
    return values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": spoilt(X, (7, 2), np.nan)}, "NaN in row 7, column 'x2'"),
        (
            {"X": spoilt(X, (7, 2), np.inf), "lam": 0.1, "l1_ratio": 1.0},
            "infinite value in row 7, column 'x2'",
        ),
        ({"X": scipy.sparse.csr_array(spoilt(X, (9, 0), np.nan)), "standardize": True}, "row 9, column 'x0'"),
        ({"X": spoilt(X, (7, 2), np.nan), "weights": spoilt(np.ones(120), 7, 0), "lam": 1.0}, "row 7"),
        ({"X": X * [1, 1e200, 1, 1]}, "'x1' is so large"),
        ({"X": X[:, 0]}, "two dimensions"),
        ({"X": X.astype(complex)}, "real numbers"),
        ({"X": X[:0], "y": Y[:0]}, "no rows"),
        ({"X": pd.DataFrame({"age": spoilt(X[:, 0], 3, np.nan)})}, "'age'"),
        ({"y": Y[1:]}, "120 rows, but y has 119"),
        ({"y": spoilt(Y, 4, np.nan)}, "row 4"),
        ({"y": np.ones(120)}, "only one class"),
        ({"y": _X[:, 0]}, "continuous"),
        ({"y": None}, "y is missing"),
        ({"X": np.zeros((5000, 1)), "y": np.arange(5000)}, "limit is 1,000"),
        ({"weights": spoilt(np.ones(120), 11, -1)}, "weights is negative in row 11"),
        ({"weights": np.zeros(120)}, "zero weight"),
        ({"weights": np.ones(5)}, "weights has 5"),
        ({"offset": spoilt(np.ones(120), 2, np.inf)}, "offset is infinite in row 2"),
        ({"y": np.arange(120) % 3, "offset": np.ones(120)}, r"\(120, 3\)"),
        ({"y": 3 * Y, "trials": 2}, "between 0 and trials"),
        ({"lam": -1}, "lam"),
        ({"lam": np.nan}, "lam"),
        ({"l1_ratio": 2}, "l1_ratio"),
        ({"tol": 0}, "tol"),
        ({"max_iter": 0.5}, "max_iter"),
        ({"method": "newton"}, "method"),
        ({"learning_rate": 0.1}, "learning_rate"),
        ({"standardize": "yes"}, "standardize"),
        ({"multinomial": "symetric"}, "Did you mean 'symmetric'"),
        ({"penalty_factor": [1, 1, -1, 1]}, "negative for column 'x2'"),
        ({"penalty_factor": [1, 1]}, "4 columns"),
        ({"lower": 1, "upper": [2, 0, 2, 2]}, "'x1'"),
        ({"firth": True, "lam": 0.1}, "firth"),
        ({"event": 7}, "event=7"),
        ({"start": np.ones(9)}, "start"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.fit(**({"X": X, "y": Y} | arguments))


@pytest.mark.parametrize(
    "options",
    [
        {"weights": spoilt(np.ones(12), 5, 0)},
        {"l1_ratio": 0.0, "lower": -1, "penalty_factor": spoilt(np.ones(150), 1, np.inf)},
    ],
)
def test_path_finds_nan_in_a_row_or_column_that_it_leaves_out(options):
    wide = scipy.sparse.csr_array(spoilt(simulate(12, 150)[0], (5, 1), np.nan))
    with pytest.raises(ogive.InputError, match="NaN in row 5, column 'x1'"):
        ogive.path(wide, np.arange(12) % 2, lams=[0.1, 0.01], **options)


def test_incomplete_rows_can_be_dropped():
    fit = ogive.fit(spoilt(X, (7, 2), np.nan), spoilt(Y, 9, np.nan), weights=np.arange(120.0), missing="drop")
    kept = np.delete(np.arange(120), [7, 9])
    assert (fit.rows, fit.dropped) == (118, {"y": 1, "x2": 1})
    np.testing.assert_allclose(fit.coef, ogive.fit(X[kept], Y[kept], weights=kept).coef, rtol=1e-10)


def test_prediction_refuses_what_would_be_silently_wrong():
    with pytest.raises(ogive.InputError, match="offset"):
        ogive.fit(X, Y, offset=X[:, 0]).predict(X)
    with pytest.raises(ogive.InputError, match="3 columns, but the model has 4"):
        PLAIN.predict(X[:, 1:])
    with pytest.raises(ogive.InputError, match="'x2', in 1 row from row 7"):
        PLAIN.predict_proba(spoilt(X, (7, 2), np.nan))
    assert PLAIN.predict(spoilt(X, (7, 2), np.nan), missing="nan")[7] is None
    assert np.isfinite(PLAIN.predict_proba(X * 1e6)).all()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"lam": 0.01}, {"lam": 0.003, "l1_ratio": 1.0, "standardize": True}])
def test_codes_equal_dummy_columns(options, classes):
    numbers, y = simulate(3000, 2, classes)
    codes = np.random.default_rng(0).integers(0, 30 if not options else 300, 3000)
    table = pl.DataFrame(
        {"a": numbers[:, 0] + 2000, "g": [f"{code:03}" for code in codes], "b": numbers[:, 1]}
    )
    dummies = np.eye(codes.max() + 1)[codes][:, 0 if options else 1 :]
    written_out = np.column_stack((table["a"], dummies, table["b"]))
    fit, expected = (ogive.fit(data, y, tol=1e-13, **options) for data in (table, written_out))
    np.testing.assert_allclose(fit.predict_proba(table), expected.predict_proba(written_out), atol=1e-5)
    assert fit.objective == pytest.approx(expected.objective, rel=1e-12)


@pytest.mark.parametrize("options", [{}, {"lam": 0.1, "standardize": True}])
def test_column_whose_squares_underflow_is_not_taken_for_zeros(options):
    with pytest.raises(ogive.InputError, match="'x1' is so small"):
        ogive.fit(X * np.where(np.arange(X.shape[1]) == 1, 1e-170, 1), Y, **options)


def test_named_bound_must_be_one_number_a_column():
    with pytest.raises(ogive.InputError, match="one number for 'x0'"):
        ogive.fit(X, Y, lower={"x0": [1, 2]})


def test_levels_in_any_ordered_collection_are_obeyed():
    assert ogive.fit(X, Y, levels=pd.Index([1, 0])).classes.tolist() == [1, 0]
    with pytest.raises(ogive.InputError, match="levels must be a list"):
        ogive.fit(X, Y, levels={0, 1})


def test_integers_that_floats_would_merge_are_refused():
    with pytest.raises(ogive.InputError, match="too long to tell apart"):
        ogive.logit("y ~ C(id)", {"y": [0, 1, 1, 0], "id": [10**30, 10**30, 10**30 + 1, 10**30 + 1]})


def test_offset_for_each_class_beside_one_in_the_formula():
    table = {"y": np.arange(30) % 3, "x": np.cos(np.arange(30))}
    with pytest.raises(ogive.InputError, match="formula's offset"):
        ogive.fit(ogive.model_matrix("y ~ offset(x)", table), offset=np.zeros((30, 3)))


def test_fold_ids_must_match_the_rows_passed_when_some_are_dropped():
    X, y = np.cos(np.arange(80.0)).reshape(40, 2), np.arange(40) % 2
    X[3] = np.nan
    with pytest.raises(ogive.InputError, match="40 rows, but folds has 45"):
        ogive.cross_validate(X, y, missing="drop", folds=np.arange(45) % 3)
