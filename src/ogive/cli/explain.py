"""`ogive explain`."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import numpy as np
import polars as pl

import ogive
from ogive.cli.coefficients import codings, read_given
from ogive.cli.failures import UsageError, located
from ogive.cli.output import show, show_json, tell
from ogive.cli.training import Training, read_training
from ogive.errors import listing


def run(args: Namespace) -> None:
    if len(args.coef) > 2:
        raise UsageError("Give --coef once to explain a fit, or twice to compare two.")
    if [args.data, *args.coef].count("-") > 1:
        raise UsageError("Only one input can be '-', standard input.")
    training = read_training(args)
    given = [read_given(path, training) for path in args.coef]
    named = {name for each in given for name in each.names}
    names = [name for name in codings(training)[-1] if name in named]
    for path, each in zip(args.coef, given, strict=True):
        if absent := [name for name in names if name not in set(each.names)]:
            tell("warning", f"{path} has no value for {listing(absent)}, which is taken to be 0.")
    X, y, keywords = _rows(training, names)
    with located(training.place):
        if len(given) == 1:
            result: Any = ogive.explain(X, y, *given[0].on(names), **keywords)
        else:
            result = ogive.compare(X, y, given[0].on(names), given[1].on(names), **keywords)
    if args.json:
        show_json(vars(result))
    else:
        show([result.summary()])


def _rows(training: Training, names: list[str]) -> tuple[Any, Any, dict[str, Any]]:
    """X with only the columns called `names`, y, and the other arguments that go by row."""
    keywords = training.keywords("weights", "trials", "offset", "event")
    if training.y is not None:
        places = [int(name[1:]) for name in names]
        return training.X[:, places], training.y, keywords
    data = training.X.with_all_levels()
    for coded in (training.X, data):
        if coded.names == names:
            return coded, None, keywords
    used = {
        name
        for term in data.encoding.terms
        if set(names) & {data.names[at] for at in term.columns}
        for name in term.variables
    }
    if unused := [name for term in data.encoding.terms for name in term.variables if name not in used]:
        tell(
            "note",
            f"No coefficient names {listing(dict.fromkeys(unused))}, so the model is taken to leave that out.",
        )
    X = pl.DataFrame(np.asarray(data.X), schema=data.names, orient="row")[names]
    own = {name: value for name in ("trials", "offset") if (value := getattr(data, name)) is not None}
    return X, data.y, keywords | own
