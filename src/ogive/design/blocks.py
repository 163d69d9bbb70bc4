"""A matrix described as blocks of columns, which is how an encoded table reaches the solver."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive.arrays import Array, Floats


@dataclass(frozen=True)
class Codes:
    """`width` indicator columns: row i holds `values[i]` (or 1) in column `codes[i]`, or nothing at -1."""

    codes: Array
    width: int
    values: Floats | None = None


@dataclass(frozen=True)
class Blocks:
    """Columns side by side. A block is one numeric column, of shape (n,), or the `Codes` of a factor."""

    n_rows: int
    blocks: tuple[Array | Codes, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, sum(block.width if isinstance(block, Codes) else 1 for block in self.blocks)

    def take(self, rows: Array) -> Blocks:
        def taken(block: Array | Codes) -> Array | Codes:
            if not isinstance(block, Codes):
                return block[rows]
            return Codes(block.codes[rows], block.width, None if block.values is None else block.values[rows])

        return Blocks(len(rows), tuple(map(taken, self.blocks)))

    def toarray(self) -> Floats:
        """The matrix with its indicator columns written out."""
        matrix = np.zeros(self.shape, order="F")
        column = 0
        for block in self.blocks:
            if isinstance(block, Codes):
                rows = np.flatnonzero(block.codes >= 0)
                values = 1.0 if block.values is None else block.values[rows]
                matrix[rows, block.codes[rows].astype(np.intp) + column] = values
                column += block.width
            else:
                matrix[:, column] = block
                column += 1
        return matrix

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.toarray().astype(dtype or np.float64, copy=False)
