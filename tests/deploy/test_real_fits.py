"""Fits that the solver made, saved and exported, still give their own probabilities."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import ogive

FITS = {
    "transforms": lambda t: ogive.fit(ogive.model_matrix("y ~ ns(x, 3) * flag + C(k) + offset(log(z))", t)),
    "aliased": lambda t: ogive.logit("y ~ x + I(2 * x) + g", t).fit,
    "penalised": lambda t: ogive.fit(ogive.model_matrix("y ~ poly(x, 2) * g", t), lam=0.01, l1_ratio=0.5),
    "multinomial": lambda t: ogive.logit("k ~ x + sqrt(z)", t).fit,
    "firth": lambda t: ogive.logit("y ~ x + g", t, firth=True, event=0).fit,
    "one-vs-rest": lambda t: ogive.fit_like("liblinear", t[["x", "g", "flag"]], t["k"]),
}


@pytest.mark.parametrize("name", FITS)
def test_file_query_and_graph_agree_with_the_fit(name, make, tmp_path):
    table = make.table(200, 0)
    fit = FITS[name](table)
    expected = fit.predict_proba(table)
    fit.save(tmp_path / "model.json")
    loaded = ogive.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.predict_proba(table), expected)
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("data", database)
        scores = pd.read_sql(loaded.to_sql("sqlite", keep=[]), database)
    np.testing.assert_allclose(scores.iloc[:, -1], expected[:, -1], atol=1e-12)
    session = pytest.importorskip("onnxruntime").InferenceSession(loaded.to_onnx().SerializeToString())
    types = {"tensor(double)": float, "tensor(bool)": bool, "tensor(string)": object}
    feed = {each.name: table[each.name].to_numpy(types[each.type]) for each in session.get_inputs()}
    np.testing.assert_allclose(session.run(None, feed)[0], expected, atol=1e-12)
