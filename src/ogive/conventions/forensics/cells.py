"""The cells in which two copies of the data differ."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive.arrays import Array
from ogive.model.job import Job

_LISTED = 1000


@dataclass(frozen=True)
class Cell:
    """`row` counts from 0. `column` is a column's name, or "y"."""

    row: int
    column: str
    first: Any
    second: Any


def differing_cells(first: Job, second: Job) -> tuple[list[Cell], int]:
    """The first of the cells that differ between data of one shape, and how many there are."""
    cells: list[Cell] = []
    count, names = 0, first.data.names
    for rows, columns, ones, others in _differences(first, second):
        count += len(rows)
        found = zip(
            *(each[: _LISTED - len(cells)].tolist() for each in (rows, columns, ones, others)), strict=True
        )
        cells += [Cell(row, names[column] if column >= 0 else "y", *values) for row, column, *values in found]
    return sorted(cells, key=lambda cell: cell.row), count


def _differences(first: Job, second: Job) -> Iterator[tuple[Array, Array, Array, Array]]:
    one, other = first.rows().matrix, second.rows().matrix
    if one.costs(1).sparse or other.costs(1).sparse:
        left, right = one.to_scipy(), other.to_scipy()
        rows, columns = (left != right).nonzero()
        if len(rows):
            listed = rows[:_LISTED], columns[:_LISTED]
            yield rows, columns, np.ravel(left[listed]), np.ravel(right[listed])
    else:
        step = max(one.block_entries // max(one.shape[1], 1), 1)
        for lo in range(0, one.shape[0], step):
            left, right = (
                each.to_host(each.block(lo, min(lo + step, one.shape[0]))) for each in (one, other)
            )
            if (unequal := left != right).any():
                rows, columns = np.nonzero(unequal)
                yield rows + lo, columns, left[unequal], right[unequal]
    left, right = (job.rows().matrix.to_host(job.rows().response.y) for job in (first, second))
    rows = np.flatnonzero((left != right).reshape(len(left), -1).any(axis=1))
    yield rows, np.full(len(rows), -1), _labels(first, left[rows]), _labels(second, right[rows])


def _labels(job: Job, shares: Array) -> Array:
    """The labels of these rows, or the share of successes where they are counts."""
    if shares.ndim == 2:
        return job.data.classes[shares.argmax(axis=1)]  # type: ignore[no-any-return]
    return job.data.classes[shares.astype(int)] if np.isin(shares, (0, 1)).all() else shares
