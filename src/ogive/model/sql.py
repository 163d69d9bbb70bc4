"""A fit as one SELECT statement, for SQLite, PostgreSQL or DuckDB."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import chain

from ogive.arrays import Floats
from ogive.errors import InputError, listing, suggestion
from ogive.model.result import Fit, Kind
from ogive.model.scorecard import Scorecard, probability_names, scorecard
from ogive.tables.columns import Level
from ogive.tables.expressions import Among, Call, Constant, Expression, Input, Piecewise
from ogive.tables.features import Factor, Feature

DIALECTS = ("sqlite", "postgresql", "duckdb")

# PostgreSQL raises an error where exp() overflows or underflows; exp(-700) is 1e-304.
_EXP_LIMIT = 700
# Sums and maxima are nested in groups, since SQLite limits depth to 1,000 and arguments to 127.
_GROUP = 32
# A few templates repeat an argument, so deeply nested ones could double the text many times over.
_MAX_EXPRESSION = 10_000_000

# Outside a function's domain the result is NULL, where two of the three databases would stop the query.
_TEMPLATES = {
    "negative": "(- {0})",
    "log": "LN(CASE WHEN {0} > 0 THEN {0} END)",
    "log1p": "CASE WHEN ABS({0}) < 1e-5 THEN {0} * (1 - {0} * (0.5e0 - {0} / 3)) "
    "WHEN {0} > -1 THEN LN(1 + {0}) END",
    "exp": "CASE WHEN {0} < -745 THEN 0 WHEN {0} < 709.78 THEN EXP({0}) END",
    "sqrt": "SQRT(CASE WHEN {0} >= 0 THEN {0} END)",
    "abs": "ABS({0})",
    "floor": "FLOOR({0})",
    "ceiling": "CEILING({0})",
    "sin": "SIN({0})",
    "cos": "COS({0})",
    "*": "({0} * {1})",
    "/": "({0} / NULLIF({1}, 0))",
    "^": "CASE WHEN {0} > 0 OR ({0} = 0 AND {1} >= 0) OR ({0} < 0 AND {1} = FLOOR({1})) "
    "THEN POWER({0}, {1}) END",
    "pmin": "CASE WHEN {0} <= {1} THEN {0} WHEN {0} > {1} THEN {1} END",
    "pmax": "CASE WHEN {0} >= {1} THEN {0} WHEN {0} < {1} THEN {1} END",
}
_AS_NUMBER = "CAST(CAST({} AS INTEGER) AS DOUBLE PRECISION)"


def to_sql(
    fit: Fit,
    dialect: str,
    *,
    table: str | Sequence[str] = "data",
    keep: Sequence[str] | None = None,
    offset: str | list[str] | None = None,
) -> str:
    """A SELECT whose last column is the event's probability, or whose last K are those of the classes.

    `table` is a name, or its parts such as ("schema", "name"). `keep` lists the columns to pass through;
    by default all are, followed by the scores. `offset` names the column that holds an offset given to the
    fit as an argument. A missing value or an unseen level gives NULL.
    """
    name = {"postgres": "postgresql"}.get(str(dialect).lower(), str(dialect).lower())
    if name not in DIALECTS:
        raise InputError(f"There is no SQL dialect {dialect!r}.{suggestion(dialect, DIALECTS)}")
    writer = _Writer(name, scorecard(fit, offset))
    scores = {f"ogive_score_{k}": writer.score(k) for k in range(len(writer.card.coef))}
    steps, probabilities = writer.link(fit.kind, list(scores))
    source = ".".join(map(_identifier, _listed(table)))
    if keep is None:
        passed = ["t.*"]
        query = _select(passed, scores, source) + writer.guard(list(scores), source)
    else:
        if taken := {str(column).lower() for column in _listed(keep)} & set(chain(scores, *steps)):
            raise InputError(f"The query has a working column {listing(taken)}, so it cannot be kept.")
        passed = [_identifier(column) for column in _listed(keep)]
        query = _select([f"t.{column}" for column in passed], scores, source)
    for step in steps:
        query = _select(["t.*"], step, writer.fenced(query))
    names = map(_identifier, probability_names(fit))
    return _select(passed, dict(zip(names, probabilities, strict=True)), writer.fenced(query))


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _select(passed: list[str], added: dict[str, str], source: str) -> str:
    columns = [*passed, *(f"{sql} AS {name}" for name, sql in added.items())]
    return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source} AS t"


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise InputError(f"SQL cannot hold the NUL character in {text!r}. Rename it before fitting.")
    return mark + text.replace(mark, mark * 2) + mark


def _identifier(name: str) -> str:
    return _quoted(str(name), '"')


def _number(value: float) -> str:
    """With an exponent, which makes DuckDB read a double rather than a decimal."""
    text = repr(float(value))
    text = text if "e" in text else f"{text}e0"
    return f"({text})" if text[0] == "-" else text


def _grouped(items: list[str], join: Callable[[list[str]], str]) -> str:
    while len(items) > 1:
        groups = [items[start : start + _GROUP] for start in range(0, len(items), _GROUP)]
        items = [join(group) if len(group) > 1 else group[0] for group in groups]
    return items[0]


def _sum(items: list[str], separator: str = " + ") -> str:
    return _grouped(items, lambda group: f"({separator.join(group)})")


class _Writer:
    """SQL text for the parts of one model. Every value is a double, and NULL spreads through all of them."""

    def __init__(self, dialect: str, card: Scorecard) -> None:
        self.dialect, self.card = dialect, card
        self.greatest, self.least = ("MAX", "MIN") if dialect == "sqlite" else ("GREATEST", "LEAST")

    def fenced(self, query: str) -> str:
        """A subquery that the planner will not merge, which would compute each score many times."""
        fence = {"sqlite": " LIMIT -1 OFFSET 0", "postgresql": " OFFSET 0", "duckdb": ""}[self.dialect]
        return f"({query}{fence})"

    def guard(self, scores: list[str], source: str) -> str:
        """No rows, but an error if the table has a score already, as the output of such a query does.

        SQLite and DuckDB would take the old score for the new one. PostgreSQL refuses by itself.
        """
        if self.dialect == "postgresql":
            return ""
        zeros = ", ".join(f"0e0 AS {name}" for name in scores)
        return (
            f"\nUNION ALL SELECT t.*, {', '.join(scores)} "
            f"FROM {source} AS t, (SELECT {zeros}) AS must_be_new WHERE 1 = 0"
        )

    def link(self, kind: Kind, scores: list[str]) -> tuple[list[dict[str, str]], list[str]]:
        """The columns that each further subquery adds, and the probabilities computed from them."""
        finite = _grouped([f"ABS({s}) < 1e300" for s in scores], lambda group: f"({' AND '.join(group)})")
        if kind == "binary":
            clamped = f"{self.least}({self.greatest}({scores[0]}, -{_EXP_LIMIT}), {_EXP_LIMIT})"
            return [], [f"CASE WHEN {finite} THEN 1 / (1 + EXP(- {clamped})) END"]
        if kind == "one-vs-rest":
            # Normalised sigmoids are the softmax of their logarithms, which cannot all underflow.
            scores = [f"({self.least}({s}, 0) - LN(1 + {self.decay(f'- ABS({s})')}))" for s in scores]
        top = _grouped(scores, lambda group: f"{self.greatest}({', '.join(group)})")
        shares = [self.decay(f"{score} - ogive_top") for score in scores]
        steps = [
            {"ogive_top": f"CASE WHEN {finite} THEN {top} END"},
            {"ogive_total": f"CASE WHEN ogive_top IS NOT NULL THEN {_sum(shares)} END"},
        ]
        return steps, [f"{share} / ogive_total" for share in shares]

    def decay(self, exponent: str) -> str:
        return f"EXP({self.greatest}({exponent}, -{_EXP_LIMIT}))"

    def score(self, k: int) -> str:
        card = self.card
        terms = [self.term(term.features, term.spread(card.coef[k : k + 1])) for term in card.encoding.terms]
        offsets = [*card.offsets, *map(Input, card.class_offsets[k : k + 1])]
        parts = [_number(card.intercept[k]), *terms, *map(self.expression, offsets)]
        total = _sum(parts, "\n    + ")
        return f"CAST({total} AS DOUBLE PRECISION)"

    def term(self, features: Sequence[Feature], coef: Floats) -> str:
        """A factor picks one slice of `coef`, and a numeric feature weighs its slices."""
        if not features:
            return _number(coef[0])
        feature, rest = features[0], [self.term(features[1:], part) for part in coef]
        if isinstance(feature, Factor):
            cases = (
                f"WHEN {self.level(level)} THEN {sql}"
                for level, sql in zip(feature.levels, rest, strict=True)
            )
            return f"CASE {self.subject(feature.source)} {' '.join(cases)} END"
        return _sum([f"{sql} * {self.expression(x)}" for sql, x in zip(rest, feature.columns, strict=True)])

    def subject(self, source: Expression) -> str:
        """What levels are compared with. Integers are not cast, since a double cannot hold them all."""
        if not isinstance(source, Input):
            return self.expression(source)
        # Qualified, because SQLite reads an unknown bare name in double quotes as text.
        column, kind = f"t.{_identifier(source.name)}", self.card.encoding.inputs[source.name]
        if kind == "number":
            return f"({column} + 0)" if self.dialect == "sqlite" else column
        return f"CAST({column} AS {'TEXT' if kind == 'text' else 'INTEGER'})"

    def level(self, level: Level) -> str:
        if not isinstance(level, str):
            return str(int(level)) if isinstance(level, int) else _number(level)
        if self.dialect == "postgresql" and "\\" in level:
            # An escape string means the same whatever standard_conforming_strings is set to.
            return "E" + _quoted(level.replace("\\", "\\\\"), "'")
        return _quoted(level, "'")

    def expression(self, expression: Expression) -> str:
        match expression:
            case Constant(value):
                return _number(value)
            case Input(name):
                column = f"t.{_identifier(name)}"
                if self.card.encoding.inputs[name] == "boolean":
                    return _AS_NUMBER.format(column)
                number = f"CAST({column} AS DOUBLE PRECISION)"
                return number if self.dialect == "sqlite" else f"NULLIF({number}, 'NaN')"
            case Among(name):
                kind = self.card.encoding.inputs[name]
                levels, subject = expression.levels_as(kind), self.subject(Input(name))
                test = f"IN ({', '.join(map(self.level, levels))})" if levels else f"<> {subject}"
                found = _AS_NUMBER.format(f"({subject} {test})")
                if kind != "number":
                    return found
                return f"CASE WHEN {self.expression(Input(name))} IS NOT NULL THEN {found} END"  # nor NaN
            case Call("+", args):
                return _sum([self.expression(arg) for arg in args])
            case Call("^", (base, Constant(power))) if power.is_integer() and power >= 0:
                return f"POWER({self.expression(base)}, {_number(power)})"
            case Call(function, (arg,)):
                return _apply(function, self.expression(arg))
            case Call(function, args):
                return reduce(lambda a, b: _apply(function, a, b), map(self.expression, args))
            case Piecewise():
                return self.piecewise(expression)

    def piecewise(self, spline: Piecewise) -> str:
        x = self.expression(spline.arg)
        tests = [*(f"{x} < {_number(end)}" for end in spline.breaks), f"{x} IS NOT NULL"]
        cases = []
        for test, origin, coefs in zip(tests, spline.origins, spline.coefs, strict=True):
            horner = "0e0"
            for coef in reversed(coefs):
                higher = "" if horner == "0e0" else f" + ({x} - {_number(origin)}) * {horner}"
                horner = f"({_number(coef)}{higher})" if coef or higher else horner
            cases.append(f"WHEN {test} THEN {horner}")
        return f"CASE {' '.join(cases)} END"


def _apply(function: str, *args: str) -> str:
    if sum(map(len, args)) > _MAX_EXPRESSION:
        raise InputError("A term is nested too deeply to be written as SQL. Compute part of it as a column.")
    if function in _TEMPLATES:
        return _TEMPLATES[function].format(*args)
    return _AS_NUMBER.format(f"({args[0]} {'=' if function == '==' else function} {args[1]})")
