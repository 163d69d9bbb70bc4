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
from ogive.cli.training import Training, in_order, read_training
from ogive.errors import listing


def run(args: Namespace) -> None:
    if len(args.coef) > 2:
        raise UsageError("Give --coef once to explain a fit, or twice to compare two.")
    if [args.data, *args.coef].count("-") > 1:
        raise UsageError("Only one input can be '-', standard input.")
    training = read_training(args).with_event_last()
    given = [read_given(path, training) for path in args.coef]
    named = {name for each in given for name in each.names}
    names = [name for name in codings(training)[-1] if name in named]
    for path, each in zip(args.coef, given, strict=True):
        if absent := sorted(named - set(each.names)):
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
    keywords = training.keywords("weights", "trials", "offset")
    if training.y is not None:
        return training.X[:, [int(name.removeprefix("x")) for name in names]], training.y, keywords
    data = training.X.with_all_levels()
    for coded in (training.X, data):
        if coded.names == names:
            return coded, None, keywords
    # The coefficients have other reference levels than the data, or leave terms out.
    named = np.isin(data.names, names)
    if unused := [term.label for term in data.encoding.terms if not named[term.columns].any()]:
        tell("note", f"There is no coefficient for {listing(unused)}, so the fit is taken to have had none.")
    X = pl.DataFrame(np.asarray(data.X)[:, named], schema=names, orient="row")
    own = {name: value for name in ("trials", "offset") if (value := getattr(data, name)) is not None}
    return X, data.y if data.classes is None else in_order(data.y, data.classes), keywords | own
