"""`ogive translate`."""

from __future__ import annotations

import ast
import re
from argparse import Namespace
from typing import Any

import ogive
from ogive.cli.failures import UsageError, flag, located
from ogive.cli.output import show, show_json
from ogive.errors import InputError

_WORDS = {
    "true": True,
    "false": False,
    "t": True,
    "f": False,
    "none": None,
    "null": None,
    "inf": float("inf"),
}
_DATA_OPTIONS = ("target", "formula", "event", "drop", "categorical", "levels", "weights", "trials", "offset")
_ADVICE = {
    "the data (X), or their number of rows (rows)": "--data, or --rows",
    "Pass the data.": "Pass --data.",
    "both X and y": "--data and --target",
}


def run(args: Namespace) -> None:
    parameters = {name: _value(text) for name, text in args.parameters}
    if len(parameters) < len(args.parameters):
        raise UsageError("A parameter is given twice.")
    data: dict[str, Any] = {"rows": args.rows}
    if args.data is not None:
        from ogive.cli.training import read_training

        training = read_training(args, labelled=False)
        data = {"X": training.X, "y": training.y, **training.keywords("weights", "trials", "offset")}
    elif used := [option for option in _DATA_OPTIONS if getattr(args, option)]:
        raise UsageError(f"{flag(used[0])} needs --data.")
    try:
        with located(lambda row: training.place(row)):
            translation = ogive.translate(parameters, source=args.source, target=args.to, **data)
    except InputError as error:
        raise UsageError(
            re.sub("|".join(map(re.escape, _ADVICE)), lambda m: _ADVICE[m[0]], str(error))
        ) from None
    if args.json:
        show_json(vars(translation))
    else:
        show([translation.summary()])


def _value(text: str) -> Any:
    """A literal of Python or R, or else the text. Nothing is evaluated."""
    try:
        return _literal(ast.parse(text.strip(), mode="eval").body)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return text


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=bool() | int() | float() | str() | None):
            return node.value
        case ast.Name(word) | ast.Attribute(attr=word) if word.lower() in _WORDS:
            return _WORDS[word.lower()]
        case ast.UnaryOp(ast.USub(), operand):
            return -_literal(operand)
        case ast.BinOp(left, ast.Div(), right) if _literal(right):
            return _literal(left) / _literal(right)
        case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name("c"), items, []):
            return list(map(_literal, items))
        case ast.Dict(keys, items):
            return dict(zip(map(_literal, keys), map(_literal, items), strict=True))
    raise ValueError
