"""The stored reference fits, as the arguments that a user would pass."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import truth

TOOLS = ("sklearn", "liblinear", "glmnet", "statsmodels", "spark", "glum")


def stored_fits():
    """Each single fit, and each stored point of a path."""
    for tool in TOOLS:
        for case in truth.reference_cases(tool):
            output = case["output"]
            if "coef" not in output:
                continue
            X, y, trials, per_row = truth.reference_arrays(case)
            per_row.pop("foldid", None)
            offset = per_row.pop("offset", None)
            data = {"weights": next(iter(per_row.values()), None), "trials": trials, "offset": offset}
            shared = {"tool": tool, "case": case, "X": X, "y": y, "data": data}
            if "coef_index" not in output:
                lam = case["canonical"]["lambda"]
                yield SimpleNamespace(name=case["name"], lam=lam, **shared, **_answer(output))
            for place, index in enumerate(output.get("coef_index", ())):
                if index or "Point 0" not in case.get("note", ""):
                    name, lam = f"{case['name']}_{index}", output["lambda"][index]
                    yield SimpleNamespace(name=name, lam=lam, **shared, **_answer(output, place))


def _answer(output, place=...):
    return {name: np.array(output[name], float)[place] for name in ("coef", "intercept")}


@pytest.fixture(scope="session")
def references():
    return list(stored_fits())


@pytest.fixture(scope="session")
def iris():
    """The first 100 rows, from R's copy and from UCI's, and the printouts of fits to them."""

    def measurements(name):
        *columns, _ = list(truth.read_columns(truth.DATA / "reference/data" / name).values())[:5]
        return np.column_stack(columns)

    seeds = json.loads((truth.DATA / "reference/seeds.json").read_text())["numbers"]
    printed = {seed["name"]: (seed["printed"][1:], seed["printed"][0]) for seed in seeds}
    R, uci = measurements("iris100.csv"), measurements("iris100_uci.csv")
    return SimpleNamespace(R=R, uci=uci, y=np.repeat([0, 1], 50), printed=printed)


@pytest.fixture(scope="session")
def uneven():
    """Columns of different scales and means, and classes of different sizes."""
    X, y = truth.simulate(300, 6, seed=3, signal=1.5)
    y[:60] = 0
    return X * [1, 3, 0.4, 2, 1, 0.6] + [0, 1, -0.5, 2, 0, 1], y
