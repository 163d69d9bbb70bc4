"""A sample of rows with unequal chances, the same in every run."""

import numpy as np

from ogive.arrays import Floats, Indices
from ogive.kernels.jit import kernel

# Multiples of the golden ratio, modulo one, are evenly spread and share no period with the data.
GOLDEN = 0.6180339887498949


@kernel
def choose_rows(importance: Floats, rate: float, floor: float, chosen: Indices) -> int:
    """List row i in `chosen` with chance `rate * importance[i] + floor`, unless it has no importance."""
    count = 0
    for i in range(importance.size):
        draw = (i + 1) * GOLDEN
        chosen[count] = i
        count += (draw - np.floor(draw) < rate * importance[i] + floor) & (importance[i] > 0)
    return count
