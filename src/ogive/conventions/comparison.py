"""`compare`: walk from one fit to the other, changing one thing at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.arrays import Floats
from ogive.conventions.explanation import largest_change
from ogive.conventions.facts import Facts, shape_of, with_kind
from ogive.conventions.forensics.cells import Cell, differing_cells
from ogive.conventions.forensics.given import Given, open_given
from ogive.conventions.forensics.models import Model, read_model
from ogive.conventions.forensics.optimum import optimum
from ogive.conventions.forensics.readings import Reading, plain_reading
from ogive.conventions.forensics.verdict import UNSOLVED, judge
from ogive.conventions.forensics.wording import describe_change, describe_side
from ogive.conventions.objective import Objective
from ogive.conventions.translation import Translation, written
from ogive.design.rows import class_probabilities
from ogive.errors import InputError
from ogive.model.options import Options
from ogive.model.printed import Printed
from ogive.solve.records import Limits

if TYPE_CHECKING:
    from ogive.report.summary import Summary

# A difference in predicted probability that a reader of the results would notice.
_NOTICEABLE = 0.01
# Differences under this share of the largest coefficient are no more than Ogive's own accuracy.
_NEGLIGIBLE = 1e-6
# The relative gap at which solvers are seen to stop on badly scaled columns.
_NEARLY = 1e-3
# What may differ between two objectives.
_FEATURES = {
    "class weights": ("class_weight",),
    "intercept": ("fit_intercept", "intercept_penalty"),
    "standardization": ("standardize",),
    "penalty factors": ("penalty_factor", "l2_factor"),
    "bounds": ("lower", "upper"),
    "penalty type": ("l1_ratio", "grouped"),
    "penalty strength": ("strength",),
}
_FORM = ("standardization", "penalty factors", "penalty type")
# The problems between the two fits only apportion the difference, so they get a limited effort.
_ON_THE_WAY = Limits(tol=1e-6, max_iter=30)


@dataclass(frozen=True)
class Cause:
    """`size` is the most that it moves a coefficient, and `share` is its part of all the causes' sizes."""

    name: str
    description: str
    remedy: str
    size: float
    share: float = 0.0


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Printed):
    """Why two fits differ. `causes` has the largest first, and is empty if they agree.

    Predictions are compared on X, with flipped or standardised coefficients read as they were meant.
    `matters` says that a probability differs by more than 0.01. `match` is the first fit's objective in the
    second's tool. `cells` lists up to 1,000 of the `cell_count` in which the two copies of the data differ.
    """

    causes: list[Cause]
    coef_difference: float
    probability_difference: float
    mean_probability_difference: float
    changed_predictions: int
    rows: int
    matters: bool
    match: Translation | None
    cells: list[Cell]
    cell_count: int

    def summary(self) -> Summary:
        from ogive.report.conventions import summarise_comparison

        return summarise_comparison(self)


@dataclass(frozen=True)
class _Side:
    """One fit, with the objective that it solves, if that is known, and that objective's optimum.

    `rivals` are the objectives that it solves just as well.
    """

    given: Given
    reading: Reading
    objective: Objective | None = None
    optimum: Floats | None = None
    gap: float = math.inf
    lam_error: float = 0.0
    rivals: tuple[Objective, ...] = ()


@dataclass(frozen=True)
class _Step:
    name: str
    words: tuple[str, str]
    start: Floats
    end: Floats


def compare(
    X: Any,
    y: Any,
    first: Any,
    second: Any,
    X2: Any = None,
    y2: Any = None,
    *,
    weights: Any = None,
    trials: Any = None,
    offset: Any = None,
) -> Comparison:
    """Say why two fits differ, how much each cause accounts for, and what to change.

    Args:
        X, y, weights, trials, offset: The data, as for `ogive.fit`.
        first, second: Fitted models of scikit-learn, statsmodels, glum or Ogive, or pairs (coef, intercept).
        X2, y2: The second fit's own data, if they may differ. They share `weights`, `trials` and `offset`.

    >>> from ogive import fit
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 1, 0, 1]
    >>> [cause.name for cause in compare(X, y, fit(X, y), fit(X, y, lam=0.1)).causes]
    ['penalty strength']
    """
    models = read_model(first, "first"), read_model(second, "second")
    options = Options(weights=weights, trials=trials, offset=offset)
    own_data = X2 is not None or y2 is not None
    data = (X, y), (X if X2 is None else X2, y if y2 is None else y2)
    with ExitStack() as stack:
        givens = [
            stack.enter_context(open_given(*rows, _one_row(model.suited_to(rows[0]), models), options))
            for model, rows in zip(models, data, strict=True)
        ]
        _require_comparable(*givens)
        one, other = (_diagnose(given, model) for given, model in zip(givens, models, strict=True))
        one, other = _borrow(one, other), _borrow(other, one)
        same_rows = shape_of(data[0][0])[0] == shape_of(data[1][0])[0]
        cells, count = differing_cells(one.given.job, other.given.job) if own_data and same_rows else ([], 0)
        return _comparison(one, other, models[1].tool, cells, count if same_rows else None)


def _one_row(own: Model, models: tuple[Model, Model]) -> Model:
    """Beside a binary fit, two rows for two classes are read as their difference."""
    counts = [
        len(model.coef) if np.ndim(model.coef) == 2 and np.shape(model.coef)[1] > 1 else 1 for model in models
    ]
    if sorted(counts) != [1, 2] or np.ndim(own.coef) != 2 or len(own.coef) != 2:
        return own
    intercept = np.diff(own.intercept) if np.size(own.intercept) == 2 else own.intercept
    return replace(own, coef=np.diff(own.coef, axis=0), intercept=intercept)


def _require_comparable(first: Given, second: Given) -> None:
    shapes = [(len(each.job.data.classes), each.job.data.design.n_columns) for each in (first, second)]
    if shapes[0] != shapes[1]:
        raise InputError(
            f"The fits differ in their numbers of (classes, columns): {shapes[0]} and {shapes[1]}. "
            "If they code a factor differently, fit both to one ogive.model_matrix."
        )


def _diagnose(given: Given, model: Model) -> _Side:
    """A model's own parameters are believed, unless its coefficients solve another objective far better."""
    side, claim = _Side(given, plain_reading(given)), model.claim(Facts.of(given.job))
    if claim is not None and claim.kind == given.job.data.kind:
        side = _solved(side, replace(claim, fit_intercept=claim.fit_intercept or given.constant is not None))
    if side.gap > 1e-7 and (best := (verdict := judge(given)).best) is not None:
        if verdict.stopped_early and side.objective is not None:
            return side
        rivals = tuple(each.objective for each in verdict.candidates[1:])
        found = _solved(_Side(given, best.reading, lam_error=best.lam_error, rivals=rivals), best.objective)
        if found.gap <= min(side.gap / 100, UNSOLVED):
            return found
    return side


def _solved(side: _Side, objective: Objective) -> _Side:
    reading = side.reading
    solved = optimum(Facts.of(side.given.job), objective, reading.raw, reading.design.centre)
    return replace(side, objective=objective, optimum=solved.coef, gap=solved.gap)


def _borrow(side: _Side, other: _Side) -> _Side:
    """Coefficients too rough to reveal their objective may still be close to solving the other fit's."""
    if (
        side.objective is not None
        or other.objective is None
        or other.objective.kind != side.given.job.data.kind
    ):
        return side
    borrowed = _solved(side, other.objective)
    rounded = (
        borrowed.optimum is not None
        and (np.abs(borrowed.optimum - side.given.coef) <= 2 * side.given.rounding).all()
    )
    return borrowed if rounded or borrowed.gap <= _NEARLY else side


def _own_steps(side: _Side, which: str) -> Iterator[_Step]:
    """From the numbers given to the optimum of their objective."""
    coef, reading = side.given.coef, side.reading
    signed = -coef if reading.flipped else coef
    yield _Step("flipped labels", describe_side("flipped labels", which), coef, signed)
    yield _Step("standardized scale", describe_side("standardized scale", which), signed, reading.raw)
    if side.optimum is not None:
        yield _Step("convergence", describe_side("convergence", which, side.gap), reading.raw, side.optimum)


def _differences(one: _Side, other: _Side) -> dict[str, dict[str, Any]]:
    """For each feature in which the objectives differ, its fields as the second has them."""
    first, last, features = one.objective, other.objective, dict(_FEATURES)
    assert first is not None and last is not None
    if not (first.strength and last.strength):
        # Without a penalty its form is moot, so it comes and goes with the strength.
        form = [field for name in _FORM for field in features.pop(name)]
        features |= {
            "intercept": ("fit_intercept",),
            "penalty strength": ("strength", "intercept_penalty", *form),
        }
    elif abs(first.strength - last.strength) <= 3 * (one.lam_error + other.lam_error) + 1e-12 * last.strength:
        del features["penalty strength"]
    return {
        name: {field: getattr(last, field) for field in fields}
        for name, fields in features.items()
        if not any(
            all(np.array_equal(getattr(left, field), getattr(right, field)) for field in fields)
            for left, right in product((first, *one.rivals), (last, *other.rivals))
        )
    }


def _changes(one: _Side, other: _Side, cell_count: int | None) -> Iterator[tuple[str, Facts, Objective]]:
    """Each change on the way from the first problem to the second, with the problem that it leads to.

    Those that raise the penalty come first, so that no problem on the way is much harder than the two ends.
    """
    assert one.objective is not None and other.objective is not None
    job, current, facts = one.given.job, one.objective, Facts.of(one.given.job)
    differences = _differences(one, other)

    def penalty(name: str) -> float:
        changed = replace(replace(current, **differences[name]), class_weight=None)
        return facts.posed(changed).unit.scaled(changed.strength).penalty.value(one.reading.raw)

    for name in sorted(differences, key=penalty, reverse=True):
        current = replace(current, **differences[name])
        yield name, facts, current
    if current.kind != other.objective.kind:
        current = replace(current, kind=other.objective.kind)
        yield "multinomial form", Facts.of(with_kind(job, current.kind)), current
    if cell_count != 0:
        yield "data", Facts.of(other.given.job), current


def _steps_between(one: _Side, other: _Side, cell_count: int | None) -> Iterator[_Step]:
    here, goal = (side.reading.raw if side.optimum is None else side.optimum for side in (one, other))
    if one.objective is None or other.objective is None:
        unknown = [name for name, side in (("first", one), ("second", other)) if side.objective is None]
        yield _Step("unexplained", describe_side("unexplained", " and the ".join(unknown)), here, goal)
        return
    changes = list(_changes(one, other, cell_count))
    for place, (name, facts, objective) in enumerate(changes, 1):
        start = None if name == "multinomial form" else here
        there = goal if place == len(changes) else optimum(facts, objective, start, limits=_ON_THE_WAY).coef
        if there is not None:
            yield _Step(name, describe_change(name, one.objective, other.objective, cell_count), here, there)
            here = there
    if not changes:
        name = "separation" if one.optimum is None or other.optimum is None else "same objective"
        yield _Step(name, describe_side(name, ""), here, goal)


def _size(first: Floats, second: Floats) -> float:
    """A reference class has a row of zeros, beside a model that has a row for every class."""
    width = max(first.shape[1], second.shape[1])
    return largest_change(*(np.pad(each, ((0, 0), (width - each.shape[1], 0))) for each in (first, second)))


def _causes(one: _Side, other: _Side, cell_count: int | None) -> list[Cause]:
    floor = _NEGLIGIBLE * max(np.abs(side.reading.raw).max() for side in (one, other))
    if cell_count == 0 and _size(one.given.coef, other.given.coef) <= floor:
        return []
    steps = [*_own_steps(one, "first"), *_steps_between(one, other, cell_count), *_own_steps(other, "second")]
    # What the two fits have in common is no cause of a difference.
    shared = {
        "flipped labels": one.reading.flipped and other.reading.flipped,
        "standardized scale": one.reading.scaled and other.reading.scaled,
    }
    causes = [
        Cause(step.name, *step.words, _size(step.start, step.end))
        for step in steps
        if not shared.get(step.name)
    ]
    # No fit is converged to the last digit, which is worth saying only if it is a visible part of the whole.
    least = {"convergence": max(floor, 1e-3 * max(cause.size for cause in causes))}
    # A setting that differs has to be changed, even if others hid its effect at that point of the walk.
    least |= dict.fromkeys(_FEATURES, -1.0)
    causes = sorted(
        (each for each in causes if each.size > least.get(each.name, floor)), key=lambda each: -each.size
    )
    return [replace(cause, share=cause.size / (sum(each.size for each in causes) or 1.0)) for cause in causes]


def _comparison(
    one: _Side, other: _Side, tool: str | None, cells: list[Cell], cell_count: int | None
) -> Comparison:
    rows = one.given.job.rows()
    first, second = (_probabilities(one.given, side) for side in (one, other))
    apart = np.abs(first - second).max(axis=1)
    causes, match = _causes(one, other, cell_count), None
    if tool is not None and one.objective is not None and any(cause.name in _FEATURES for cause in causes):
        match = written(one.objective, tool, Facts.of(other.given.job))
    return Comparison(
        causes=causes,
        coef_difference=_size(one.given.coef, other.given.coef),
        probability_difference=float(apart.max()),
        mean_probability_difference=float(apart.mean()),
        changed_predictions=int((first.argmax(axis=1) != second.argmax(axis=1)).sum()),
        rows=rows.n_rows,
        matters=bool(apart.max() > _NOTICEABLE),
        match=match,
        cells=cells,
        cell_count=cell_count or 0,
    )


def _probabilities(on: Given, side: _Side) -> Floats:
    rows = with_kind(on.job, side.given.job.data.kind).rows()
    return rows.matrix.to_host(class_probabilities(rows.predictor(side.reading.raw), rows.xp))
