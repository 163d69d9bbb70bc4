"""The passes shared by every matrix in this process's memory, run on the Numba kernels."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from ogive.arrays import Array, Floats
from ogive.design.matrix import Matrix, Response, centre_sums, uncentred
from ogive.kernels.lanes import LANES
from ogive.kernels.sampling import choose_rows
from ogive.kernels.softmax import softmax_curvature, softmax_loss
from ogive.kernels.sweep import LOSS, PREDICT, PRODUCT, sweep
from ogive.kernels.threads import over_ranges


def read_only(array: Array) -> Array:
    """A view that cannot be written. Numba then needs one compilation for writable and read-only input."""
    view = array.view()
    view.flags.writeable = False
    return view


def total(parts: list[Floats]) -> Floats:
    """The sum of the arrays, in the first of them."""
    result = parts[0]
    for part in parts[1:]:
        result += part
    return result


_ABSENT = read_only(np.empty(0))


def for_kernel(vector: Array | None) -> Array:
    if vector is None:
        return _ABSENT
    flags = vector.flags
    return vector if flags.c_contiguous and not flags.writeable else read_only(np.ascontiguousarray(vector))


def _run_sweep(arguments: tuple[Any, ...], size: int, lo: int, hi: int) -> tuple[float, Floats]:
    out = np.zeros(size)
    return sweep(*arguments, out, lo, hi), out  # type: ignore[call-arg]


class HostMatrix(Matrix):
    # The storage arguments of `kernels.sweep.sweep`, ending with the number of rows in a block.
    operands: tuple[Any, ...]
    _known_centres: tuple[Floats | None, tuple[Array, Array]] | None = None

    @abstractmethod
    def add_times(self, vectors: Array, z: Array, lo: int) -> None:
        """z += X vectors, for the rows that start at `lo`."""

    @abstractmethod
    def add_transposed(self, z: Array, out: Floats, lo: int) -> None:
        """out += X' z, for the rows that start at `lo`."""

    @abstractmethod
    def block_rows(self, outputs: int) -> int:
        """How many rows to multiply by several vectors at once, so that they stay in cache."""

    @abstractmethod
    def split_centre(self, centre: Floats | None) -> tuple[Floats | None, Floats | None]:
        """The centre of the dense columns alone, and that of the sparse ones among all columns."""

    def kernel_centres(self, centre: Floats | None) -> tuple[Array, Array]:
        known = self._known_centres
        if known is None or known[0] is not centre:
            dense, sparse = self.split_centre(centre)
            known = self._known_centres = (centre, (for_kernel(dense), for_kernel(sparse)))
        return known[1]

    @cached_property
    def _sweep_cost(self) -> float:
        return self.costs(1).sweep

    def _sweep(
        self,
        mode: int,
        vector: Floats,
        centre: Floats | None,
        per_row: Array,
        response: Response | None = None,
    ) -> tuple[float, Floats]:
        if response is None:
            rows = (_ABSENT, _ABSENT, 1.0, _ABSENT)
        else:
            weights, offset = for_kernel(response.weights), for_kernel(response.offset)
            rows = (for_kernel(response.y), weights, response.unit, offset)
        arguments = (*self.operands, mode, vector.ravel(), *self.kernel_centres(centre), *rows, per_row)

        size = 0 if mode == PREDICT else vector.size + LANES
        (loss, out), *others = over_ranges(
            partial(_run_sweep, arguments, size), self.shape[0], self._sweep_cost, self.operands[-1]
        )
        for other_loss, other_out in others:
            loss += other_loss
            out += other_out
        return loss, out[:-LANES, None]

    def logistic(
        self, coef: Floats, centre: Floats | None, response: Response
    ) -> tuple[float, Floats, Array]:
        curvature = np.empty(self.shape[0])
        loss, gradient = self._sweep(LOSS, coef, centre, curvature, response)
        return loss, gradient, curvature

    def logistic_product(self, vector: Floats, centre: Floats | None, curvature: Array) -> Floats:
        return self._sweep(PRODUCT, vector, centre, curvature)[1]

    def there_and_back(
        self, vectors: Array, rule: Callable[[Array, slice], float | None]
    ) -> tuple[float, Floats]:
        """[1, X]' z, where z is [1, X] vectors as changed in place by `rule`, and the sum of its results."""
        step = self.block_rows(vectors.shape[1])

        def run(lo: int, hi: int) -> tuple[float, Floats]:
            result, out = 0.0, np.zeros(vectors.shape)
            ones = np.ones(min(step, hi - lo), vectors.dtype)
            for first in range(lo, hi, step):
                span = slice(first, min(first + step, hi))
                z = np.empty((span.stop - first, vectors.shape[1]), vectors.dtype)
                z[:] = vectors[0]
                self.add_times(vectors[1:], z, first)
                result += rule(z, span) or 0.0
                out[0] += ones[: len(z)] @ z
                self.add_transposed(z, out[1:], first)
            return result, out

        parts = over_ranges(run, self.shape[0], self.costs(vectors.shape[1]).sweep)
        return sum(result for result, _ in parts), total([out for _, out in parts])

    def softmax(
        self, coef: Floats, centre: Floats | None, response: Response, weights: Array
    ) -> tuple[float, Floats, Array]:
        probabilities = np.empty(response.y.shape)

        def rule(z: Array, span: slice) -> float:
            if response.offset is not None:
                z += response.offset[span]
            return softmax_loss(z, response.y[span], weights[span], probabilities[span])

        loss, gradient = self.there_and_back(uncentred(coef, centre), rule)
        return loss, centre_sums(gradient, centre), probabilities

    def softmax_product(
        self, vectors: Floats, centre: Floats | None, probabilities: Array, weights: Array, rough: bool
    ) -> Floats:
        def rule(z: Array, span: slice) -> None:
            softmax_curvature(z, probabilities[span], weights[span])

        return centre_sums(self.there_and_back(uncentred(vectors, centre), rule)[1], centre)

    def times(self, vectors: Floats, centre: Floats | None = None) -> Array:
        outputs = vectors.shape[1]
        z = np.empty((self.shape[0], outputs))
        if outputs == 1:
            self._sweep(PREDICT, vectors, centre, z.ravel())
            return z
        raw, step = np.ascontiguousarray(uncentred(vectors, centre)), self.block_rows(outputs)

        def run(lo: int, hi: int) -> None:
            for first in range(lo, hi, step):
                block = z[first : min(first + step, hi)]
                block[:] = raw[0]
                self.add_times(raw[1:], block, first)

        over_ranges(run, self.shape[0], self.costs(outputs).sweep / 2)
        return z

    def transposed_times(self, values: Array, centre: Floats | None = None) -> Floats:
        values, outputs = np.ascontiguousarray(values), values.shape[1]
        step = self.block_rows(outputs)

        def run(lo: int, hi: int) -> Floats:
            out = np.zeros((self.shape[1] + 1, outputs))
            out[0] = np.ones(hi - lo) @ values[lo:hi]
            for first in range(lo, hi, step):
                self.add_transposed(values[first : min(first + step, hi)], out[1:], first)
            return out

        return centre_sums(total(over_ranges(run, self.shape[0], self.costs(outputs).sweep / 2)), centre)

    def choose_rows(self, importance: Array, rate: float, floor: float) -> Array:
        chosen = np.empty(importance.size + 1, np.intp)
        return chosen[: choose_rows(importance, rate, floor, chosen)]
