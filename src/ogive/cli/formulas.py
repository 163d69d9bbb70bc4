"""A formula as a person typed it: the columns that it names, and their spelling in the file."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ogive.cli.failures import UsageError
from ogive.errors import InputError
from ogive.tables.syntax import Node, parse

_TERM_OPERATORS = ("~", "+", "-", "*", "/", ":", "^")


def parse_formula(text: str) -> Node:
    try:
        tree = parse(text)
    except InputError as error:
        raise UsageError(str(error)) from None
    if (tree.kind, tree.value) != ("infix", "~"):
        raise UsageError("--formula needs the outcome, '~' and the predictors, in quotes: 'y ~ a + b'.")
    return _with_names(tree)


def _with_names(node: Node) -> Node:
    """Where only a term can stand, quoted text names a column."""
    if node.kind == "constant" and isinstance(node.value, str):
        return Node("name", node.value)
    if node.kind in ("sum", "group") or (node.kind in ("infix", "prefix") and node.value in _TERM_OPERATORS):
        return replace(node, args=tuple(map(_with_names, node.args)))
    return node


def has_dot(node: Node) -> bool:
    return node.kind == "dot" or any(map(has_dot, node.args))


def respelt(node: Node, spelling: Callable[[str], str]) -> Node:
    value = spelling(str(node.value)) if node.kind == "name" else node.value
    return replace(node, value=value, args=tuple(respelt(arg, spelling) for arg in node.args))
