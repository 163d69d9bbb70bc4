"""Another tool's parameters, typed as NAME=VALUE."""

from __future__ import annotations

import ast
from typing import Any

from ogive.cli.failures import UsageError
from ogive.cli.values import Assignment

_WORDS = {
    "true": True,
    "false": False,
    "t": True,
    "f": False,
    "none": None,
    "null": None,
    "inf": float("inf"),
}


def read_parameters(assignments: list[Assignment]) -> dict[str, Any]:
    parameters = {}
    for name, text in assignments:
        if name in parameters:
            raise UsageError(f"The parameter {name!r} is given twice.")
        parameters[name] = _value(text.removesuffix(","))  # as left by pasting a call
    return parameters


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
