import json

import numpy as np
import pytest
from storages import STORAGES, call
from truth import DATA, Objective, read_columns

import ogive

CASES = json.loads((DATA / "hard-cases" / "cases.json").read_text())


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_hard_case(case, storage):
    table, expected = read_columns(DATA / "hard-cases" / case["file"]), case["expect"]
    options = {name: case[name] for name in ("lam", "l1_ratio", "fit_intercept")}
    options |= {
        name: table.pop(column)
        for name, column in (("weights", "weight"), ("offset", "offset"))
        if column in table
    }
    y = table.pop("y")
    X = np.column_stack(list(table.values())).astype(case["dtype"])

    if expected["kind"] == "error":
        with pytest.raises(ogive.InputError, match="only one class"):
            call(ogive.fit, storage, X, y, **options)
        return
    if expected["kind"] == "separation":
        with pytest.raises(ogive.SeparationError, match="firth=True") as caught:
            call(ogive.fit, storage, X, y, **options)
        assert caught.value.columns == [f"x{list(table).index(name)}" for name in expected["columns"]]
        assert ("every row" if expected["complete"] else f"{expected['separated_rows']} rows") in str(
            caught.value
        )
        return

    fit = call(ogive.fit, storage, X, y, **options)
    assert fit.certificate.converged and fit.certificate.gap <= 1e-6
    assert fit.objective == pytest.approx(expected["objective"], rel=1e-8)
    assert Objective(X, y, **options)(fit.coef, fit.intercept) == pytest.approx(
        expected["objective"], rel=1e-8
    )
    if expected["kind"] == "aliased":
        assert X.shape[1] + 1 - len(fit.aliased) == expected["rank"]
        np.testing.assert_allclose(fit.predict_proba(X[:10])[:, 1], expected["probabilities"], atol=1e-9)
        return
    error = fit.coef - np.array(expected["coef"])
    assert np.abs(error * X.std(axis=0, dtype=float)).max() <= 1e-3
    assert np.abs(error @ X.mean(axis=0, dtype=float) + fit.intercept - expected["intercept"]).max() <= 1e-6
    np.testing.assert_array_equal(fit.coef == 0, np.array(expected["coef"]) == 0)
