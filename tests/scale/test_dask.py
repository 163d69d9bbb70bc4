"""Fits on a real cluster of separate processes equal the fits in memory."""

import os
import signal
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from truth import Objective, simulate

import ogive
from ogive.design.partitioned import Partitioned

distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    # Dask writes thread limits into this process's environment, where later tests would find them.
    with (
        mock.patch.dict(os.environ),
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def assert_same(there, here):
    np.testing.assert_allclose(there.coef, here.coef, atol=1e-7)
    np.testing.assert_allclose(there.intercept, here.intercept, atol=1e-7)
    np.testing.assert_array_equal(there.classes, here.classes)
    assert (there.rows, there.names, there.dropped) == (here.rows, here.names, here.dropped)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("sparse", [False, True])
def test_sorted_labels_with_empty_and_one_class_partitions(client, classes, sparse):
    X, y = simulate(900, 5, classes, density=0.6)
    order, rng = np.argsort(y), np.random.default_rng(0)
    X, y = X[order], y[order]
    options = {"lam": 0.01, "l1_ratio": 0.5, "standardize": True, "tol": 1e-13}
    weights, offset = rng.random(900), rng.normal(size=900 if classes == 2 else (900, 3))
    blocks = da.from_array(X, chunks=((0, 100, 0, 500, 300), 3))
    if sparse:
        blocks = blocks.map_blocks(scipy.sparse.csr_matrix)
    there = ogive.fit(
        blocks, da.from_array(y, chunks=250), weights=weights, offset=da.from_array(offset), **options
    )
    assert_same(there, ogive.fit(X, y, weights=weights, offset=offset, **options))
    lazy = there.predict_proba(blocks, offset=offset)
    assert isinstance(lazy, da.Array)
    np.testing.assert_allclose(lazy.compute(), there.predict_proba(X, offset=offset), atol=1e-14)


@pytest.fixture
def frame():
    X, y = simulate(600, 2)
    table = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "g": np.repeat(list("zyxwvu"), 100), "w": np.arange(600) % 3}
    )
    table.loc[[5, 400], "a"] = np.nan
    return table.assign(label=np.array(["no", "yes"])[y])


def test_levels_are_agreed_across_partitions(client, frame):
    parts, options = dd.from_pandas(frame, npartitions=4), {"weights": "w", "missing": "drop"}
    there = ogive.fit(parts, "label", **options)
    assert_same(there, ogive.fit(frame, "label", **options))
    assert_same(ogive.fit(parts[["b", "g"]], parts["label"]), ogive.fit(frame[["b", "g"]], frame["label"]))
    np.testing.assert_array_equal(
        there.predict(parts, missing="nan").compute(), there.predict(frame, missing="nan")
    )


def test_formula_and_standard_errors(client, frame):
    formula = "label ~ a + b * C(g, ref='x')"
    there, here = (ogive.logit(formula, table) for table in (dd.from_pandas(frame, npartitions=3), frame))
    assert_same(there.fit, here.fit)
    for cov in ("model", "HC3"):
        np.testing.assert_allclose(
            there.table(cov=cov)["std_error"], here.table(cov=cov)["std_error"], rtol=1e-6
        )


def test_path_and_diagnoses(client):
    X, y = simulate(400, 4)
    there, here = (ogive.path(A, y, n_lams=3, tol=1e-13) for A in (da.from_array(X, chunks=(150, 4)), X))
    np.testing.assert_allclose(there.coef, here.coef, atol=1e-7)
    flag = (np.arange(400) > 390) & (y == 1)
    with pytest.raises(ogive.SeparationError) as caught:
        ogive.fit(da.from_array(np.column_stack((X[:, 0], flag)), chunks=(200, 2)), y)
    assert caught.value.columns == ["x1"]
    X[333, 2] = np.inf
    with pytest.raises(ogive.InputError, match="row 333, column 'x2'"):
        ogive.fit(da.from_array(X, chunks=(150, 4)), y)


def test_what_needs_all_rows_is_refused_by_name(client, frame):
    X, y = simulate(100, 2)
    with pytest.raises(ogive.InputError, match="Cross-validation"):
        ogive.cross_validate(da.from_array(X), y)
    with pytest.raises(ogive.InputError, match=r"scale\(b\)"):
        ogive.model_matrix("label ~ scale(b)", dd.from_pandas(frame, npartitions=2))


def test_worker_killed_in_the_middle_of_a_fit(client, monkeypatch):
    X, y = simulate(60_000, 8)
    victim, evaluate, passes = next(iter(client.run(os.getpid).values())), Partitioned.evaluate, []

    def evaluate_and_kill(design, coef):
        passes.append(coef)
        if len(passes) == 2:
            os.kill(victim, signal.SIGKILL)
        return evaluate(design, coef)

    monkeypatch.setattr(Partitioned, "evaluate", evaluate_and_kill)
    fit = ogive.fit(da.from_array(X, chunks=(3000, 8)), y)
    assert 2 <= len(passes) <= 6 and victim not in client.run(os.getpid).values()
    assert Objective(X, y)(fit.coef, fit.intercept) == pytest.approx(
        ogive.fit(X, y, tol=1e-13).objective, rel=1e-8
    )
