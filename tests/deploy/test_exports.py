"""The exports, run in SQLite, DuckDB and onnxruntime. Set OGIVE_TEST_POSTGRES to add a PostgreSQL server."""

import os
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import ogive
from ogive.model.onnx import to_onnx
from ogive.model.sql import to_sql

POSTGRES = os.environ.get("OGIVE_TEST_POSTGRES")
DATABASES = ["sqlite", "duckdb", *(["postgresql"] if POSTGRES else [])]
ENGINES = [*DATABASES, "onnx"]
KINDS = ["binary", "symmetric", "reference", "one-vs-rest"]


def query(dialect, sql, table):
    if dialect == "postgresql":
        return query_postgres(sql, table)
    with closing(sqlite3.connect(":memory:") if dialect == "sqlite" else duckdb.connect()) as database:
        if dialect == "sqlite":
            table.to_sql("data", database, index=False)
        else:
            database.register("data", table)
        return database.execute(sql).fetchall()


def query_postgres(sql, table):
    import psycopg

    types = {"f": "float8", "i": "bigint", "b": "boolean", "O": "text"}
    columns = ['"{}" {}'.format(name.replace('"', '""'), types[table[name].dtype.kind]) for name in table]
    with psycopg.connect(POSTGRES) as database, database.cursor() as cursor:
        cursor.execute(f"CREATE TEMPORARY TABLE data ({', '.join(columns)})")
        with cursor.copy("COPY data FROM STDIN") as copy:
            for row in table.itertuples(index=False):
                copy.write_row(row)
        return cursor.execute(sql).fetchall()


def run(engine, fit, table, **options):
    """The exported probabilities: the event's for a binary model, else those of every class."""
    count = 1 if fit.kind == "binary" else len(fit.classes)
    if engine != "onnx":
        rows = query(engine, to_sql(fit, engine, **options), table)
        return np.array([row[-count:] for row in rows], dtype=float)
    model = to_onnx(fit, **options)
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    types = {"tensor(double)": float, "tensor(bool)": bool, "tensor(string)": object}
    feed = {
        given.name: table[fit.names if given.name == "X" else given.name].to_numpy(types[given.type])
        for given in session.get_inputs()
    }
    return session.run(["probabilities"], feed)[0][:, -count:]


def check(found, expected):
    np.testing.assert_allclose(found, expected[:, -found.shape[1] :], rtol=1e-11, atol=1e-300)


def frame(X):
    return pd.DataFrame(X).add_prefix("x")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", ["binary", "one-vs-rest"])
def test_formulas_agree_and_bad_rows_are_blank(make, encoding, new_rows, engine, kind):
    fit = make.fit(encoding.with_all_levels() if kind == "one-vs-rest" else encoding, kind)
    expected = make.probabilities(fit, new_rows)
    assert 0 < np.isnan(expected[:, 0]).sum() <= 3
    check(run(engine, fit, new_rows), expected)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", KINDS)
def test_arrays_agree_even_at_extreme_scores(make, engine, kind):
    X = np.random.default_rng(0).normal(size=(60, 3)) * np.logspace(-2, 12, 60)[:, None]
    fit = make.fit(kind=kind)
    check(run(engine, fit, frame(X)), make.probabilities(fit, X))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", ["binary", "symmetric"])
def test_values_outside_a_function_are_blank(make, engine, kind):
    formula = "y ~ log(z) + sqrt(z) + I(1 / z) + I(z^0.5) + log1p(z) + x"
    fit = make.fit(ogive.model_matrix(formula, make.table(50, 0)).encoding, kind)
    found = run(engine, fit, pd.DataFrame({"z": [-2.0, 0.0, 1.0, 1.0], "x": [0.0, 0.0, np.inf, 0.0]}))
    assert np.isnan(found[:3]).all() and np.isfinite(found[3]).all()


@pytest.mark.parametrize("engine", ENGINES)
def test_thousands_of_levels_columns_and_many_classes(make, engine):
    table = pd.DataFrame({"g": [f"level {i}" for i in range(3000)]})
    fit = make.fit(ogive.model_matrix("~ g", table).encoding)
    check(run(engine, fit, table[::100]), make.probabilities(fit, table[::100]))
    # More columns than SQLite allows levels of nesting, and about as many as fit in a PostgreSQL row.
    X = np.random.default_rng(0).normal(size=(3, 1010)) / 10
    for fit in make.fit(width=1010), make.fit(kind="symmetric", width=2, count=140):
        columns = X[:, : len(fit.names)]
        check(run(engine, fit, frame(columns)), make.probabilities(fit, columns))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("kind", "names"), [("binary", ["a"]), ("symmetric", ["a", "b", "c"])])
def test_an_offset_argument_must_be_named(make, engine, kind, names):
    X, offsets = np.random.default_rng(0).normal(size=(2, 5, 3))
    table = frame(X).assign(**dict(zip("abc", offsets.T, strict=True)))
    fit = make.fit(kind=kind, needs_offset=True)
    with pytest.raises(ogive.InputError, match="needs offset="):
        run(engine, fit, table)
    check(run(engine, fit, table, offset=names), make.probabilities(fit, X, offsets[:, : len(names)]))


@pytest.mark.parametrize("dialect", DATABASES)
def test_keep_chooses_the_columns_passed_through(make, dialect):
    table = frame(np.eye(3)).assign(id=[7, 8, 9])
    rows = query(dialect, to_sql(make.fit(kind="symmetric"), dialect, keep=["id"]), table)
    assert [(row[0], len(row)) for row in rows] == [(7, 4), (8, 4), (9, 4)]


@pytest.mark.parametrize("dialect", DATABASES)
@pytest.mark.parametrize("kind", ["binary", "symmetric"])
def test_the_score_of_an_earlier_export_is_never_used(make, dialect, kind):
    fit, table = make.fit(kind=kind), frame(np.eye(3)).assign(ogive_score_0=9.0)
    with pytest.raises(Exception, match=r"(?i)ambiguous"):
        run(dialect, fit, table)
    with pytest.raises(ogive.InputError, match="working column 'ogive_score_0'"):
        run(dialect, fit, table, keep=["ogive_score_0"])
    check(run(dialect, fit, table, keep=["x0"]), make.probabilities(fit, np.eye(3)))


def test_nan_is_missing_in_a_list_of_levels(make):
    fit = make.fit(ogive.model_matrix("y ~ I(k %in% c(1, 3))", make.table(50, 0)).encoding)
    with closing(duckdb.connect()) as database:
        database.execute("CREATE TABLE data AS SELECT 'NaN'::DOUBLE AS k")
        assert database.execute(to_sql(fit, "duckdb", keep=[])).fetchall() == [(None,)]


def test_sqlite_does_not_take_an_absent_column_for_text(make):
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        query("sqlite", to_sql(make.fit(), "sqlite"), frame(np.eye(2)))


def test_table_names_are_quoted_and_dialects_checked(make):
    assert 'FROM "my schema"."a""b" AS t' in to_sql(make.fit(), "duckdb", table=("my schema", 'a"b'))
    with pytest.raises(ogive.InputError, match="Did you mean 'sqlite'"):
        to_sql(make.fit(), "sqlite3")
