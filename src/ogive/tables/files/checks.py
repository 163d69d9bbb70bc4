"""Refusing columns that would be misread."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from ogive.errors import InputError, counted
from ogive.tables.files.cells import ANY_NUMBER, NUMBER
from ogive.tables.files.records import Source

_FEW_LEVELS = 12  # up to here, dates and amounts such as "36 months" are ordinary levels
_FEW_CLASSES = 20  # past here, an outcome with a value that occurs once is a quantity or an id
_ROWS_PER_DATE = 100  # with this many rows a day, the day can be a real factor
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"(?i)^(\d{4}[-/.年]\d{1,2}[-/.月]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}|\d{4}-\d\d$|\d{1,2}:\d\d"
    rf"|\d{{1,2}}[-. ]*{_MONTH}[-, ]*\d{{2,4}}|(\w+,? )?{_MONTH}[- ]\d{{1,4}})"
)
_AMOUNT = r"^[-+(<>\p{Sc} ]*\d[\d.,' ]*(\)|-|\s*[%°\p{Sc}]\w?|\s*[\p{L}/²³]{1,8})?$"


@dataclass(frozen=True)
class _Checked:
    """One column. Its `values` go by another name, since Polars takes some names for patterns."""

    source: Source
    name: str
    values: pl.Series
    droppable: bool

    @classmethod
    def of(cls, source: Source, name: str, droppable: bool = False) -> _Checked:
        return cls(source, name, source.table.get_column(name).alias("level"), droppable)

    def error(self, text: str) -> InputError:
        return InputError(f"{self.source.name}: Column {self.name!r} {text}")

    def cell(self, fault: pl.Series) -> str:
        row = fault.arg_max() or 0
        return f"has {str(self.values[row])[:60]!r} on {self.source.place(row)}"

    def refusal(self, fault: pl.Series, cause: str) -> InputError:
        option = shlex.quote(self.name)
        drop = f"--drop {option} to leave the column out, or " if self.droppable else ""
        remedy = f"Give {drop}--categorical {option} to make each value a level."
        return self.error(f"{self.cell(fault)}, {cause} {remedy}")


def check_predictors(source: Source, columns: Iterable[str]) -> list[str]:
    """Refuse a column that would become dummies by accident: numbers with a stray cell, dates or ids.

    Columns declared categorical are trusted. Returns notes on columns that are usable but suspicious.
    """
    notes = []
    for name in columns:
        column = _Checked.of(source, name, droppable=True)
        values = column.values
        if values.null_count() == len(values):
            raise column.error(f"has no values. Give --drop {shlex.quote(name)}.")
        if name in source.categorical:
            continue
        if values.dtype.is_temporal() or values.dtype.is_nested() or values.dtype == pl.Binary:
            raise column.refusal(values.is_not_null(), f"and is of type {values.dtype}.")
        if values.dtype == pl.String:
            _check_numbers(column)
            notes += _check_levels(column)
            _check_spelling(column)
        elif values.dtype.is_integer() and len(values) > 20 and _counts_rows(values):
            notes.append(f"{name!r} counts the rows, like an id: --drop {shlex.quote(name)} leaves it out")
    return notes


def check_outcome(source: Source, name: str) -> None:
    """Refuse an outcome in which a stray cell, a slip of case, a total or each amount would be a class."""
    column = _Checked.of(source, name)
    values = column.values
    if name in source.categorical:
        return
    if values.dtype == pl.String:
        _check_numbers(column)
        _check_spelling(column)
    if values.dtype.is_integer() and _ends_in_total(values):
        cause = "the sum of the rows above. Delete that row if it holds totals."
        raise column.refusal(values == values[-1], cause)
    if values.dtype == pl.String or values.dtype.is_integer():
        count = values.n_unique() - values.has_nulls()
        if count > _FEW_CLASSES and (single := values.is_unique() & values.is_not_null()).any():
            cause = (
                f"and nowhere else: with {count:,} values it is more like a quantity or an id than classes."
            )
            raise column.refusal(single, cause)


def check_numeric(source: Source, name: str) -> None:
    """Refuse text in a column of weights, counts or offsets."""
    column = _Checked.of(source, name)
    if not (column.values.dtype.is_numeric() or column.values.dtype == pl.Boolean):
        cell = column.cell(~column.values.cast(pl.String, strict=False).str.contains(ANY_NUMBER))
        raise column.error(f"{cell}, where a number is needed. Correct it, or give --na if it means missing.")


def check_complete(source: Source, columns: Iterable[str], remedy: str) -> None:
    """Refuse a missing value. `remedy` is the option that would accept it."""
    for column in (_Checked.of(source, name) for name in columns):
        if count := column.values.null_count():
            rows = f"{'at least ' * source.is_batch}{counted(count, 'row')}"
            first = source.place(column.values.is_null().arg_max() or 0)
            raise column.error(f"has no value in {rows}, first on {first}. Fill them in, or give {remedy}.")


def _counts_rows(values: pl.Series) -> bool:
    return not values.null_count() and all((part.diff() == 1).all() for part in (values.head(20), values))


def _ends_in_total(values: pl.Series) -> bool:
    last, above = values[-1], values.head(-1)
    return last is not None and last > 2 and last == above.sum() and not (above == last).any()


def _check_numbers(column: _Checked) -> None:
    values = column.values
    distinct = values.unique().drop_nulls()
    numbers = max((distinct.filter(distinct.str.contains(pattern)) for pattern in NUMBER.values()), key=len)
    if numbers.is_empty() or (len(numbers) == len(distinct) and len(distinct) <= _FEW_LEVELS):
        return
    is_number = values.is_in(numbers.implode())
    if len(numbers) == len(distinct):
        raise column.refusal(is_number, "and stores its numbers as text.")
    if 2 * is_number.sum() > values.count() or (
        len(numbers) > _FEW_LEVELS and 2 * len(numbers) > len(distinct)
    ):
        stray = shlex.quote(values.filter(~is_number)[0][:60])
        cause = f"among numbers. Correct the cell, or give --na {stray} if it means missing."
        raise column.refusal(~is_number, cause)


def _check_levels(column: _Checked) -> list[str]:
    values = column.values
    distinct = values.unique().drop_nulls()
    count, present = len(distinct), values.is_not_null()
    if count > _FEW_LEVELS and 2 * distinct.str.contains(_DATE).sum() > count:
        # Parquet has a type for dates, so a writer who chose text may well mean a factor.
        if column.source.format == "parquet" and values.count() >= _ROWS_PER_DATE * count:
            return [
                f"{column.name!r} holds dates such as {values.drop_nulls()[0]!r}, used as {count:,} levels"
            ]
        raise column.refusal(values.str.contains(_DATE), f"one of {count:,} dates or times.")
    if count > _FEW_LEVELS and distinct.str.contains(_AMOUNT).sum() > 0.9 * count:
        plain = values.str.contains(NUMBER["."])
        raise column.refusal(~plain, "and seems to hold amounts. Write them as plain numbers.")
    if (count > 20 and 2 * count > values.count()) or (count > 5 and count == values.count()):
        cause = f"one of {count:,} different values in {values.count():,} rows, like an id or free text."
        raise column.refusal(present, cause)
    return []


def _check_spelling(column: _Checked) -> None:
    """Only the writer knows whether "white" and "White" are one level, or two as "aa" and "Aa" are."""
    values = column.values
    levels = values.drop_nulls().value_counts().sort("count", "level", descending=True)
    loose = pl.col("level").str.normalize("NFKC").str.to_lowercase().str.strip_chars(". ")
    twins = levels.with_columns(usual=pl.col("level").first().over(loose))
    twins = twins.filter(pl.col("level") != pl.col("usual"))
    if twins.height:
        cause = f"but {twins['usual'][0]!r} elsewhere. Spell them alike if they are the same."
        raise column.refusal(values == twins["level"][0], cause)
