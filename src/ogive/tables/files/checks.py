"""Refusing text columns that nobody meant as factors."""

from __future__ import annotations

import shlex
from collections.abc import Iterable

import polars as pl

from ogive.errors import InputError
from ogive.tables.files.cells import NUMBER
from ogive.tables.files.records import Source

_FEW_LEVELS = 12  # up to here, dates and amounts such as "36 months" are ordinary levels
_ROWS_PER_DATE = 100  # with this many rows a day, the day can be a real factor
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"(?i)^(\d{4}[-/.年]\d{1,2}[-/.月]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}|\d{4}-\d\d$|\d{1,2}:\d\d"
    rf"|\d{{1,2}}[-. ]*{_MONTH}[-, ]*\d{{2,4}}|(\w+,? )?{_MONTH}[- ]\d{{1,4}})"
)
_AMOUNT = r"^[-+(<>\p{Sc} ]*\d[\d.,' ]*(\)|-|\s*[%°\p{Sc}]\w?|\s*[\p{L}/²³]{1,8})?$"


def check_predictors(source: Source, columns: Iterable[str]) -> list[str]:
    """Refuse a column that would become dummies by accident: numbers with a stray cell, dates or ids.

    Columns declared categorical are trusted. Returns notes on columns that are usable but suspicious.
    """
    notes = []
    for name in columns:
        values = source.table.get_column(name)
        if values.null_count() == len(values):
            raise InputError(
                f"{source.name}: Column {name!r} has no values. Give --drop {shlex.quote(name)}."
            )
        if name in source.categorical:
            continue
        if values.dtype.is_temporal() or values.dtype.is_nested() or values.dtype == pl.Binary:
            raise _refusal(source, values, values.is_not_null(), f"and is of type {values.dtype}.")
        if values.dtype == pl.String:
            _check_numbers(source, values)
            notes += _check_levels(source, values)
            _check_spelling(source, values)
        elif values.dtype.is_integer() and len(values) > 20 and _counts_rows(values):
            notes.append(f"{name!r} counts the rows, like an id: --drop {shlex.quote(name)} leaves it out")
    return notes


def check_outcome(source: Source, name: str) -> None:
    """Refuse an outcome in which a stray cell or a slip of case would become a class of its own."""
    values = source.table.get_column(name)
    if values.dtype == pl.String and name not in source.categorical:
        _check_numbers(source, values, droppable=False)
        _check_spelling(source, values, droppable=False)


def check_numeric(source: Source, name: str) -> None:
    """Refuse text in a column of weights, totals or offsets."""
    values = source.table.get_column(name)
    if not (values.dtype.is_numeric() or values.dtype == pl.Boolean):
        text = values.cast(pl.String, strict=False)
        row = (~text.str.contains("|".join(NUMBER.values()))).arg_max() or 0
        raise InputError(
            f"{source.name}: Column {name!r} has {str(values[row])[:60]!r} on {source.place(row)}, where a "
            "number is needed. Correct it, or give --na if it means missing."
        )


def _counts_rows(values: pl.Series) -> bool:
    return not values.null_count() and all((part.diff() == 1).all() for part in (values.head(20), values))


def _refusal(
    source: Source, values: pl.Series, fault: pl.Series, cause: str, droppable: bool = True
) -> InputError:
    row, option = fault.arg_true()[0], shlex.quote(values.name)
    drop = f"--drop {option} to leave the column out, or " if droppable else ""
    cell = str(values[row])[:60]
    return InputError(
        f"{source.name}: Column {values.name!r} has {cell!r} on {source.place(row)}, {cause} "
        f"Give {drop}--categorical {option} to make each value a level."
    )


def _check_numbers(source: Source, values: pl.Series, droppable: bool = True) -> None:
    distinct = values.unique().drop_nulls()
    numbers = max((distinct.filter(distinct.str.contains(pattern)) for pattern in NUMBER.values()), key=len)
    if numbers.is_empty() or (len(numbers) == len(distinct) and len(distinct) <= _FEW_LEVELS):
        return
    is_number = values.is_in(numbers.implode())
    if len(numbers) == len(distinct):
        raise _refusal(source, values, is_number, "and stores its numbers as text.", droppable)
    if 2 * is_number.sum() > values.count() or (
        len(numbers) > _FEW_LEVELS and 2 * len(numbers) > len(distinct)
    ):
        stray = shlex.quote(values.filter(~is_number)[0][:60])
        cause = f"among numbers. Correct the cell, or give --na {stray} if it means missing."
        raise _refusal(source, values, ~is_number, cause, droppable)


def _check_levels(source: Source, values: pl.Series) -> list[str]:
    distinct = values.unique().drop_nulls()
    count, present = len(distinct), values.is_not_null()
    if count > _FEW_LEVELS and 2 * distinct.str.contains(_DATE).sum() > count:
        # Parquet has a type for dates, so a writer who chose text may well mean a factor.
        if source.format == "parquet" and values.count() >= _ROWS_PER_DATE * count:
            return [
                f"{values.name!r} holds dates such as {values.drop_nulls()[0]!r}, used as {count:,} levels"
            ]
        raise _refusal(source, values, values.str.contains(_DATE), f"one of {count:,} dates or times.")
    if count > _FEW_LEVELS and distinct.str.contains(_AMOUNT).sum() > 0.9 * count:
        plain = values.str.contains(NUMBER["."])
        raise _refusal(source, values, ~plain, "and seems to hold amounts. Write them as plain numbers.")
    if (count > 20 and 2 * count > values.count()) or (count > 5 and count == values.count()):
        cause = f"one of {count:,} different values in {values.count():,} rows, like an id or free text."
        raise _refusal(source, values, present, cause)
    return []


def _check_spelling(source: Source, values: pl.Series, droppable: bool = True) -> None:
    """Only the writer knows whether "white" and "White" are one level, or two as "aa" and "Aa" are."""
    levels = values.alias("level").drop_nulls().value_counts().sort("count", "level", descending=True)
    loose = pl.col("level").str.normalize("NFKC").str.to_lowercase().str.strip_chars(". ")
    twins = levels.with_columns(usual=pl.col("level").first().over(loose))
    twins = twins.filter(pl.col("level") != pl.col("usual"))
    if twins.height:
        cause = f"but {twins['usual'][0]!r} elsewhere. Spell them alike if they are the same."
        raise _refusal(source, values, values == twins["level"][0], cause, droppable)
