"""One encoding for a table that comes in pieces: a Polars LazyFrame or a Dask data frame."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ogive.design.chunks import Chunks, Stream, frame_chunks
from ogive.errors import InputError, listing
from ogive.tables.encoding import Encoding
from ogive.tables.matrix import Missing, ModelMatrix, apply_encoding, model_matrix, telling_rows


@dataclass(frozen=True, eq=False, repr=False)
class LazyModelMatrix:
    """A table in pieces, and the encoding that each is given as it is read."""

    table: Any
    encoding: Encoding
    missing: Missing
    also: Sequence[str]

    @property
    def response(self) -> str | None:
        return self.encoding.response

    @property
    def names(self) -> list[str]:
        return list(self.encoding.names)

    def with_all_levels(self) -> LazyModelMatrix:
        return replace(self, encoding=self.encoding.with_all_levels())

    def encoder(self) -> Callable[[Any], ModelMatrix]:
        """The function from a piece to its model matrix. It holds no data, so it can be sent to workers."""
        return partial(apply_encoding, self.encoding, missing=self.missing, also=self.also)

    def __repr__(self) -> str:
        return f"Model matrix for {self.encoding.formula}, read in pieces\nColumns: {listing(self.names)}"


def lazy_model_matrix(
    formula: str, table: Any, drop_reference: bool, keep_unused: bool, **selection: Any
) -> LazyModelMatrix:
    def learn(few: Any) -> Encoding:
        return model_matrix(
            formula, few, drop_reference=drop_reference, keep_unused=keep_unused, **selection
        ).encoding

    encoding = agreed_encoding(frame_chunks(table), learn, formula=formula, **selection)
    return LazyModelMatrix(table, encoding, selection["missing"], selection["also"])


def agreed_encoding(chunks: Chunks, learn: Callable[[Any], Encoding], **selection: Any) -> Encoding:
    """What `learn` makes of a few rows that, between them, show every level of every factor.

    `selection` holds the arguments of `telling_rows`.
    """
    task: Callable[[Any], tuple[Any, bool]] = partial(_telling_part, **selection)
    if isinstance(chunks, Stream):
        first, has_factors = task(next(chunks.produce()))
        parts = [first] if len(first) and not has_factors else [part for part, _ in chunks.collect(task)]
    else:
        parts = [part for part, _ in chunks.collect(task)]
    encoding = learn(_concatenated([part for part in parts if len(part)] or parts[:1]))
    if learnt := encoding.learnt_from_data:
        raise InputError(
            f"{listing(learnt)} takes constants from all rows at once, "
            "which data read in pieces cannot give. "
            "Write the constants out, as in I((x - 50) / 10) or poly(x, 2, raw=TRUE)."
        )
    return encoding


def _telling_part(table: Any, **selection: Any) -> tuple[Any, bool]:
    rows, has_factors = telling_rows(table, **selection)
    return table.iloc[rows] if hasattr(table, "iloc") else table[rows], has_factors


def _concatenated(parts: list[Any]) -> Any:
    if hasattr(parts[0], "iloc"):
        import pandas as pd

        return pd.concat(parts)
    import polars as pl

    return pl.concat(parts)
