"""From X, y and the per-row options, as users have them, to a checked design."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.arrays import Array, Floats, Indices, Mask
from ogive.design.matrix import Matrix, Response
from ogive.design.protocol import Classes, Design
from ogive.design.rows import Rows
from ogive.design.storage import as_matrix, is_sparse, real_array
from ogive.errors import InputError, listing
from ogive.model.labels import ClassCounts, distinct_labels, looks_continuous, ordered_classes, read_labels
from ogive.model.result import Kind, column_names

if TYPE_CHECKING:
    from ogive.model.options import Options
    from ogive.tables.encoding import Encoding


@dataclass(frozen=True, kw_only=True)
class Data:
    """The rows of a fit. `kept` gives their positions among those passed, if any were dropped."""

    design: Design
    classes: Array
    kind: Kind
    total_weight: float
    weighted: bool
    needs_offset: bool
    encoding: Encoding | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    kept: Indices | None = None

    @cached_property
    def names(self) -> list[str]:
        return column_names(self.encoding, self.design.n_columns)


@dataclass(frozen=True, kw_only=True)
class Part:
    """Checked rows whose classes are not yet settled, since other parts may hold others.

    `y` holds labels, or else shares of the event, (n,), or of each class, (n, K), if `shares_of` names them.
    """

    matrix: Matrix
    y: Array
    shares_of: Array | None
    order: Sequence[Any] | None
    weights: Floats | None
    offset: Floats | None
    encoding: Encoding | None
    dropped: dict[str, int]
    kept: Indices | None

    def labels(self) -> Array:
        return distinct_labels(self.y) if self.shares_of is None else self.shares_of

    def response(self, classes: Array, kind: Kind) -> Response:
        """y and the offset in the solver's layout, with the weights not yet normalised."""
        offset, shape = self.offset, (len(self.y),) if kind == "binary" else (len(self.y), len(classes))
        if self.shares_of is None:
            y = (self.y == classes[1]).astype(np.float64) if kind == "binary" else self.y[:, None] == classes
        else:
            y = self.y if self.y.ndim == 2 else np.column_stack((1 - self.y, self.y))
            places = [self.shares_of.tolist().index(label) for label in classes.tolist()]
            y = np.ascontiguousarray(y[:, places[1] if kind == "binary" else places])
        if offset is not None and offset.shape != shape:
            raise InputError(f"offset must have the shape {shape} for a {kind} model, not {offset.shape}.")
        return Response(y, self.weights, offset)


def read_data(X: Any, y: Any, options: Options, penalised: bool) -> Data:
    """A `penalised` fit of a table has a column for every level of a factor."""
    part = read_part(X, y, options, penalised)
    if not part.matrix.shape[0]:
        raise InputError("X has no rows" + (" without a missing value." if part.dropped else "."))
    classes, kind = settle_classes(part.labels(), part.order, options)
    response = part.response(classes, kind)
    return Data(
        **weighed(part.matrix, response, classes, kind),
        classes=classes,
        kind=kind,
        weighted=options.weights is not None,
        needs_offset=options.offset is not None,
        encoding=part.encoding,
        dropped=part.dropped,
        kept=part.kept,
    )


def weighed(matrix: Matrix, response: Response, classes: Array, kind: Kind) -> dict[str, Any]:
    """The `design` and `total_weight` of rows that are all in one place."""
    summary, total = summarise_classes(class_sums(response), classes, kind, response.offset is not None)
    return {"design": Rows(matrix, replace(response, unit=1 / total), summary), "total_weight": total}


def settle_classes(labels: Array, order: Sequence[Any] | None, options: Options) -> tuple[Array, Kind]:
    if isinstance(options.levels, list | tuple | np.ndarray):
        order = list(options.levels)
    classes = ordered_classes(labels, order, options.event)
    kind: Any = options.multinomial or ("binary" if len(classes) == 2 else "symmetric")
    if options.firth and kind != "binary":
        raise InputError(f"firth=True needs a binary model, but this one is multinomial: {listing(classes)}.")
    return classes, kind


def class_sums(response: Response) -> Array:
    """For each class, its weight and the weighted sum of its offset, as two rows. They add up over parts."""
    y, weights, offset = response.y, response.weights, response.offset

    def total(values: Array) -> Any:
        return values.sum(axis=0) if weights is None else weights @ values

    if y.ndim == 2:
        return np.array([total(y).tolist(), [0.0] * y.shape[1] if offset is None else total(offset).tolist()])
    events = float(total(y))
    others = len(y) - events if weights is None else float(total(1 - y))
    return np.array([[others, events], [0.0, 0.0 if offset is None else float(total(offset))]])


def summarise_classes(sums: Floats, classes: Array, kind: Kind, has_offset: bool) -> tuple[Classes, float]:
    total = float(sums[0].sum())
    if total == 0:
        raise InputError("Every row has zero weight, so there is nothing to fit.")
    if not 1e-300 < total < np.inf:
        raise InputError(f"The weights add up to {total:g}, which is too extreme to work with. Rescale them.")
    if not sums[0].all():
        left, lost = classes[sums[0] > 0], classes[sums[0] == 0]
        if len(left) == 1:
            raise InputError(
                f"y has only one class, {listing(left)}, on the rows of positive weight. A fit needs two."
            )
        raise InputError(f"No row of class {listing(lost)} has a positive weight. Leave those rows out.")
    return Classes(sums[0] / total, kind != "symmetric", sums[1] / total if has_offset else None), total


def is_table(X: Any) -> bool:
    if isinstance(X, np.ndarray | list) or is_sparse(X):
        return False
    from ogive.tables import columns

    return columns.is_table(X)


def is_model_matrix(X: Any) -> bool:
    return isinstance(X, getattr(sys.modules.get("ogive.tables.matrix"), "ModelMatrix", ()))


def read_part(X: Any, y: Any, options: Options, penalised: bool) -> Part:
    """Check the rows, and drop the incomplete ones if `options.missing` says so."""
    trials, own_offset, order, encoded = options.trials, None, None, X if is_model_matrix(X) else None
    if encoded is not None:
        if encoded.y is not None and (y is not None or (trials is not None and encoded.trials is not None)):
            raise InputError("The model matrix holds the response, so y and trials must be left out.")
        y, order, own_offset = encoded.y if y is None else y, encoded.classes, encoded.offset
        trials = trials if encoded.trials is None else encoded.trials
    counts = y if isinstance(y, ClassCounts) else None
    labels = read_labels(y if counts is None else np.zeros(len(counts.counts)))
    dropped = _missing_labels(labels.missing, options.missing)
    present = None if labels.missing is None else ~labels.missing
    if encoded is None and is_table(X):
        encoded = _encode(
            X, options, penalised, np.ones(len(labels.values), bool) if present is None else present
        )
    elif isinstance(options.levels, dict):
        raise InputError(
            "levels names the columns of a table, but X is not one. Pass it to ogive.model_matrix."
        )
    if encoded is None:
        matrix, kept, lost = _complete_rows(as_matrix(X), len(labels.values), present, options.missing)
    else:
        matrix, lost = as_matrix(encoded.X), encoded.dropped
        kept = encoded.rows if lost or dropped else None
    rows = _PerRow(matrix.shape[0], kept, None if is_model_matrix(X) else len(labels.values))
    values, shares_of = rows.aligned("y", labels.values), None
    weights = rows.numbers("weights", options.weights, signed=False)
    if counts is not None:
        (values, weights), shares_of = (
            _shares(rows.numbers("y", counts.counts, False, 2), weights),
            counts.classes,
        )
    elif trials is not None or (weights is not None and _are_proportions(values)):
        values, weights = _proportions(rows, values, 1.0 if trials is None else trials, weights)
        shares_of = np.array([0, 1])
    offset = rows.numbers("offset", options.offset, signed=True, dimensions=2)
    return Part(
        matrix=matrix,
        y=values,
        shares_of=shares_of,
        order=labels.order if order is None else list(order),
        weights=weights,
        offset=offset if own_offset is None else own_offset if offset is None else offset + own_offset,
        encoding=None if encoded is None else encoded.encoding,
        dropped=dropped | lost,
        kept=kept,
    )


def _missing_labels(missing: Mask | None, policy: str) -> dict[str, int]:
    if missing is None:
        return {}
    if policy == "raise":
        raise InputError(
            f"y is missing (NaN) in row {int(missing.argmax()):,}. Pass missing='drop' to leave such rows out."
        )
    return {"y": int(missing.sum())}


def _encode(table: Any, options: Options, penalised: bool, present: Mask) -> Any:
    from ogive.tables.matrix import table_matrix

    return table_matrix(
        table,
        levels=options.levels if isinstance(options.levels, dict) else None,
        missing="drop" if options.missing == "drop" else "raise",
        drop_reference=not penalised,
        present=present,
        intercept=bool(options.fit_intercept),
    )


def _complete_rows(
    matrix: Matrix, count: int, present: Mask | None, policy: str
) -> tuple[Matrix, Indices | None, dict[str, int]]:
    if matrix.shape[0] != count:
        raise InputError(f"X has {matrix.shape[0]:,} rows, but y has {count:,}.")
    if policy == "raise":
        return matrix, None, {}
    suspects = nonfinite_rows(matrix)
    cells = matrix.take_rows(suspects).to_scipy().tocoo()
    blank = np.isnan(cells.data)
    complete = np.ones(count, bool) if present is None else present.copy()
    complete[matrix.to_host(suspects)[cells.row[blank]]] = False
    if complete.all():
        return matrix, None, {}
    kept, (columns, counts) = np.flatnonzero(complete), np.unique(cells.col[blank], return_counts=True)
    lost = {f"x{column}": int(number) for column, number in zip(columns, counts, strict=True)}
    return matrix.take_rows(matrix.xp.asarray(kept)), kept, lost


def nonfinite_rows(matrix: Matrix) -> Array:
    rows: Array = matrix.xp.flatnonzero(
        matrix.xp.isnan(matrix.times(np.zeros((matrix.shape[1] + 1, 1)))[:, 0])
    )
    return rows


@dataclass(frozen=True)
class _PerRow:
    """Arguments with an entry for each of the rows `passed`, of which `count` were `kept`.

    Where `passed` is not known, they may cover either the rows kept or the whole table.
    """

    count: int
    kept: Indices | None
    passed: int | None

    def aligned(self, name: str, values: Array) -> Array:
        if self.kept is not None and (
            len(values) == self.passed
            or (self.passed is None and len(values) > max(self.count, self.kept[-1]))
        ):
            return values[self.kept]
        if len(values) != (self.passed or self.count):
            raise InputError(f"X has {self.passed or self.count:,} rows, but {name} has {len(values):,}.")
        return values

    def numbers(self, name: str, given: Any, signed: bool, dimensions: int = 1) -> Any:
        if given is None:
            return None
        values = real_array(given, name)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim > dimensions:
            raise InputError(f"{name} must have one entry a row, but its shape is {values.shape}.")
        values = np.full(self.count, values) if values.ndim == 0 else self.aligned(name, values)
        values = np.ascontiguousarray(values, np.float64)
        if values.size and not (
            (values.min() > -np.inf if signed else values.min() >= 0) and values.max() < np.inf
        ):
            place = tuple(np.argwhere(~np.isfinite(values) | ((values < 0) & (not signed)))[0])
            fault = (
                "negative"
                if -np.inf < values[place] < 0
                else "NaN"
                if np.isnan(values[place])
                else "infinite"
            )
            raise InputError(f"{name} is {fault} in row {self.position(place[0]):,}.")
        return values

    def position(self, row: Any) -> int:
        return int(row if self.kept is None else self.kept[row])


def _are_proportions(values: Array) -> bool:
    """R's `glm` takes proportions as y, with their totals as the weights."""
    within = values.dtype.kind == "f" and values.size > 0 and values.min() >= 0 and values.max() <= 1
    return bool(within and looks_continuous(distinct_labels(values)))


def _proportions(
    rows: _PerRow, successes: Array, trials: Any, weights: Floats | None
) -> tuple[Floats, Floats]:
    totals = rows.numbers("trials", trials, signed=False)
    successes = real_array(successes, "y, which with trials counts successes,")
    if (wrong := (successes < 0) | (successes > totals)).any():
        row = int(wrong.argmax())
        raise InputError(
            f"y must count between 0 and trials successes, but row {rows.position(row):,} has "
            f"{successes[row]:g} of {totals[row]:g}."
        )
    return successes / np.where(totals > 0, totals, 1.0), totals if weights is None else totals * weights


def _shares(counts: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    totals = counts.sum(axis=1)
    return counts / np.where(totals > 0, totals, 1.0)[
        :, None
    ], totals if weights is None else totals * weights
