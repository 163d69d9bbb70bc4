"""Products and selections on compressed sparse rows. Where `data` is None, every stored entry is 1."""

from typing import Any

import numpy as np

from ogive.arrays import Array, Floats
from ogive.kernels.jit import formula, kernel, ordered_kernel
from ogive.kernels.lanes import prefetch

# Within blocks of this many, rows are packed in order of length, so that the end of each is predictable.
# A kernel that takes `order` reads packed rows: the one stored at a turn is row `order[turn]` of its block.
BLOCK = 512
_LENGTHS = 64


@formula
def _length(starts: Array, row: int) -> int:
    length: Any = np.int64(starts[row + 1] - starts[row])
    return int(min(length, _LENGTHS - 1))


@kernel
def order_by_length(starts: Array, order: Array) -> None:
    """Within each block, list the rows from short to long."""
    places = np.empty(_LENGTHS + 1, np.int64)
    for first in range(0, order.size, BLOCK):
        size = min(BLOCK, order.size - first)
        for length in range(_LENGTHS + 1):
            places[length] = 0
        for i in range(first, first + size):
            places[_length(starts, i) + 1] += 1
        for length in range(_LENGTHS):
            places[length + 1] += places[length]
        for i in range(first, first + size):
            length = _length(starts, i)
            order[first + places[length]] = i - first
            places[length] += 1


@kernel
def pack(
    starts: Array, values: Array, order: Array, new_starts: Array, new_values: Array, lo: int, hi: int
) -> None:
    """Store the rows' `values`, which are the indices or the data, in `order`. `lo` starts a block."""
    kept, one = starts[lo], np.uint64(1)
    for turn in range(lo, hi):
        if turn % BLOCK == 0:
            for position in range(np.int64(starts[turn]), np.int64(starts[min(turn + BLOCK, hi)]), 8):
                prefetch(values, position)
        i = np.uint64(turn - turn % BLOCK) + order[turn]
        k, end = starts[i], starts[i + one]
        while k < end:
            new_values[kept] = values[k]
            kept, k = kept + one, k + one
        new_starts[turn + 1] = kept


@kernel
def has_duplicates(starts: Array, indices: Array, last_seen: Array, lo: int, hi: int) -> bool:
    """Whether a row stores a column twice. `last_seen` has a zero for each column."""
    found = False
    for i in range(lo, hi):
        for k in range(starts[i], starts[i + 1]):
            found |= last_seen[indices[k]] == i + 1
            last_seen[indices[k]] = i + 1
    return found


@kernel
def add_times(starts: Array, indices: Array, data: Any, vectors: Floats, z: Floats, lo: int) -> None:
    """z += X vectors, for the rows that start at `lo`."""
    for i in range(z.shape[0]):
        for k in range(starts[lo + i], starts[lo + i + 1]):
            j, x = indices[k], 1.0 if data is None else data[k]
            for c in range(z.shape[1]):
                z[i, c] += x * vectors[j, c]


@kernel
def add_transposed(starts: Array, indices: Array, data: Any, z: Floats, out: Floats, lo: int) -> None:
    """out += X' z, for the rows that start at `lo`."""
    for i in range(z.shape[0]):
        for k in range(starts[lo + i], starts[lo + i + 1]):
            j, x = indices[k], 1.0 if data is None else data[k]
            for c in range(z.shape[1]):
                out[j, c] += x * z[i, c]


@ordered_kernel
def add_moments(
    starts: Array,
    indices: Array,
    data: Any,
    order: Array,
    weights: Floats,
    centre: Any,
    out: Floats,
    lo: int,
    hi: int,
) -> float:
    """Over stored entries, sum w (x - c) and w (x - c)^2, and w too if there is a centre.

    Returns the sum of w, added in the same order, so that it equals that of a column with no zeros.
    """
    total = 0.0
    for turn in range(lo, hi):
        i = np.uint64(turn - turn % BLOCK) + order[turn]
        w = weights[i]
        total += w
        k, end = starts[turn], starts[turn + 1]
        while k < end:
            j, x = indices[k], 1.0 if data is None else data[k]
            if centre is not None:
                x -= centre[j]
                out[j, 2] += w
            out[j, 0] += w * x
            out[j, 1] += w * x * x
            k += np.uint64(1)
    return total


@ordered_kernel
def add_half_gram(
    starts: Array, indices: Array, data: Any, order: Array, weights: Floats, out: Floats, lo: int, hi: int
) -> None:
    """Add a matrix that, added to its own transpose, is [1, X]' diag(weights) [1, X]."""
    one = np.uint64(1)
    for turn in range(lo, hi):
        i = np.uint64(turn - turn % BLOCK) + order[turn]
        out[0, 0] += 0.5 * weights[i]
        k, end = starts[turn], starts[turn + 1]
        while k < end:
            j, x = indices[k] + one, 1.0 if data is None else data[k]
            weighted = weights[i] * x
            out[0, j] += weighted
            out[j, j] += 0.5 * weighted * x
            k += one
            other = k
            while other < end:
                out[j, indices[other] + one] += weighted if data is None else weighted * data[other]
                other += one


@kernel
def keep_columns(
    starts: Array,
    indices: Array,
    data: Any,
    renumbered: Array,
    new_starts: Array,
    new_indices: Array,
    new_data: Any,
) -> None:
    """Copy the entries whose column has a `renumbered` place; the others have -1. Nothing here branches."""
    # Entries first, noting how many precede each, and rows after: a loop over short rows would mispredict.
    kept_before = np.empty(4097, np.uint64)
    kept, row = np.uint64(0), 0
    for first in range(0, indices.size + 1, 4096):
        size = min(4096, indices.size - first)
        for offset in range(size):
            k = np.uint64(first + offset)
            kept_before[offset] = kept
            place = renumbered[indices[k]]
            new_indices[kept] = place
            if data is not None:
                new_data[kept] = data[k]
            kept += np.uint64(place >= 0)
        kept_before[size] = kept
        while row < starts.size and np.int64(starts[row]) <= first + size:
            new_starts[row] = kept_before[np.int64(starts[row]) - first]
            row += 1


@kernel
def keep_rows(starts: Array, values: Array, rows: Array, out: Array) -> None:
    """Copy the chosen rows' stretches of `values`, which are the indices or the data."""
    kept = 0
    for row in rows:
        for k in range(starts[row], starts[row + 1]):
            out[kept] = values[k]
            kept += 1


@kernel
def append_codes(codes: Array, values: Any, column: int, ends: Array, indices: Array, data: Any) -> None:
    """Add a factor, whose first level is `column`, to the end of each row."""
    for i in range(codes.size):
        if codes[i] >= 0:
            indices[ends[i]] = column + codes[i]
            if data is not None:
                data[ends[i]] = 1.0 if values is None else values[i]
            ends[i] += np.uint64(1)
