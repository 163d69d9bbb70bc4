"""From y, as users have it, to classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive.arrays import Array, Floats, Mask
from ogive.design.gpu import as_cupy, moved, on_gpu
from ogive.errors import InputError, listing, suggestion

CLASS_LIMIT = 1000


@dataclass(frozen=True)
class ClassCounts:
    """A y that gives, for each row, a count of every one of the `classes`."""

    counts: Floats
    classes: Array


@dataclass(frozen=True)
class Labels:
    """One label a row. `order` is that of a categorical type."""

    values: Array
    missing: Mask | None = None
    order: Sequence[Any] | None = None


def read_labels(y: Any) -> Labels:
    if y is None:
        raise InputError(
            "y is missing. Pass the labels, or as X a model matrix whose formula has a response."
        )
    if on_gpu(y):
        y = as_cupy(y)
    elif (type(y) is not np.ndarray and len(getattr(y, "shape", ())) == 2) or isinstance(y, list | tuple):
        try:
            y = np.asarray(
                y, dtype=object if isinstance(y, list | tuple) and y and isinstance(y[0], str) else None
            )
        except ValueError:
            raise InputError("y must hold one label a row, but its rows differ in length.") from None
    if isinstance(y, np.ndarray) or on_gpu(y):
        if y.ndim == 2 and y.shape[1] == 1:
            y = y[:, 0]
        if y.ndim != 1:
            raise InputError(
                f"y must hold one label a row, but its shape is {y.shape}. For counts, pass the successes as "
                "y and the totals as trials."
            )
        if not isinstance(y, np.ma.MaskedArray) and y.dtype.kind in "biufUS":
            missing = np.isnan(y) if y.dtype.kind == "f" else None
            return Labels(y, missing if missing is not None and missing.any() else None)
    if isinstance(y, str) or not hasattr(y, "__len__"):
        raise InputError(f"y must hold one label a row, not {y!r}. To name a column, use ogive.model_matrix.")
    from ogive.tables.columns import Table

    column = Table({"y": y})["y"]
    return Labels(column.decoded(), column.missing, column.labels if column.declared else None)


def distinct_labels(values: Array) -> Array:
    """The sorted labels. Two classes, the usual case, need no sort of the rows."""
    if len(values):
        first = values == values[0]
        other = int(first.argmin())
        if np.count_nonzero(first) + np.count_nonzero(values == values[other]) == len(values):
            return np.sort(moved(values[[0, other]], np))
    if values.dtype.kind in "iu" and len(values) and values.min() >= 0 and values.max() <= CLASS_LIMIT:
        return np.flatnonzero(moved(np.bincount(values.astype(np.intp, copy=False)), np)).astype(values.dtype)
    labels: Array = moved(np.unique(values), np)
    return labels


def looks_continuous(labels: Array) -> bool:
    return labels.dtype.kind == "f" and len(labels) > 2 and bool((labels != np.round(labels)).any())


def ordered_classes(labels: Array, order: Sequence[Any] | None, event: Any) -> Array:
    """The model's classes, from the sorted `labels` that occur. With two, the second is the event."""
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise InputError("y holds infinity, which is not a class.")
    if looks_continuous(labels):
        raise InputError(
            f"y looks continuous: it holds {listing(labels, 3)}. Logistic regression needs class labels. For "
            "proportions, pass the successes as y and the totals as trials."
        )
    if len(labels) < 2:
        raise InputError(f"y has only one class, {listing(labels)}. A fit needs two or more.")
    if len(labels) > CLASS_LIMIT:
        raise InputError(
            f"y has {len(labels):,} classes, and the limit is {CLASS_LIMIT:,}. Is it an id or a quantity?"
        )
    if order is not None:
        places = [place for label in order if (place := _place(label, labels)) is not None]
        if sorted(places) != list(range(len(labels))):
            raise InputError(f"levels must list each class of y once: {listing(labels)}.")
        labels = labels[places]
    if event is None:
        return labels
    place = _place(event, labels)
    if place is None:
        raise InputError(f"event={event!r} is not a class of y.{suggestion(event, labels)}")
    if len(labels) > 2:
        raise InputError(f"event needs two classes, but y has {len(labels)}: {listing(labels)}.")
    return labels[[1 - place, place]]


def _place(label: Any, labels: Array) -> int | None:
    """Where a label is, by its value or else by its text."""
    known = labels.tolist()
    for wanted, among in ((label, known), (str(label), [str(each) for each in known])):
        if np.ndim(wanted) == 0 and wanted in among:
            return among.index(wanted)
    return None
