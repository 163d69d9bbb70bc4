from pathlib import Path

import matplotlib
import polars as pl
import pytest

import ogive

matplotlib.use("agg")
ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _close_figures():
    from matplotlib import pyplot

    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def births():
    return pl.read_csv(ROOT / "examples" / "birthwt.csv")


@pytest.fixture(scope="session")
def iris():
    table = pl.read_csv(ROOT / "tests" / "data" / "reference" / "data" / "iris.csv")
    return table[:, :4], table["species"]


@pytest.fixture(scope="session")
def cv(births):
    return ogive.cross_validate(births.drop("low"), births["low"], standardize=True, folds=4, n_lams=15)


@pytest.fixture(scope="session")
def awkward(births):
    """Names and levels that HTML, SVG, Jinja or Matplotlib would act on if they were not kept as text."""
    levels = {"black": "</svg><b>x", "other": "{{ 7*7 }}&amp;", "white": "日本\x1b"}
    table = births.with_columns(
        pl.col("race").replace(levels), pl.col("low").replace_strict({0: "<i>no", 1: '$y^$"'})
    )
    table = table.rename({"age": "_age", "lwt": r"$\lwt$", "smoke": "<script>a()</script>"})
    return table.drop("low"), table["low"]
