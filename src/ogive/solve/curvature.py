"""The choice of Hessian behind each Newton step.

It starts with the cheapest that the problem's shape suggests, keeps it while the steps make good progress,
and otherwise climbs a ladder: conjugate gradients, a matrix from a sample of the rows, from all of them,
in double precision, and last from QR.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats
from ogive.design.protocol import Design
from ogive.solve.certificate import Proof, prove
from ogive.solve.factor import RESOLVABLE
from ogive.solve.gram import Gram
from ogive.solve.krylov import Operator
from ogive.solve.penalty import Penalty
from ogive.solve.preconditioners import ClassBlocks
from ogive.solve.problem import NotFinite, Point

# The most coefficients whose Hessian is formed by choice: 200 MB.
_GRAM_LIMIT = 5000
# Python's own time for a pass and its step, in nanoseconds.
OVERHEAD = 30_000
# Conjugate gradients seldom solves a problem in fewer products than this, or a matrix in fewer refreshes.
_TYPICAL_PRODUCTS, _TYPICAL_REFRESHES = 60, 3
# A sampled Hessian with r rows a coefficient cuts the excess by about r each step.
_LEAST_ROWS_EACH = 40
# An exact Newton step is cheap, and the fit is polished to rounding, below this many nanoseconds.
SMALL = 2_000_000


@dataclass(frozen=True, slots=True)
class Step:
    """`slope` is the objective's change along `move` with the loss taken as linear."""

    move: Floats
    slope: float

    @property
    def gain(self) -> float:
        """What a Newton step is expected to gain, which estimates the excess."""
        return -0.5 * self.slope


def matrix_cost(design: Design, rows: int) -> float:
    """Nanoseconds to form a Hessian from this many rows, and to factorise it."""
    count, size = len(design.classes.shares), (design.n_columns + 1) * design.classes.outputs
    grams = 1 if count == 2 else count * count / (2 if design.costs.sparse else 1.5)
    return design.costs.gram * grams * rows / design.n_rows + size * size * (3 + 0.01 * size)


class Curvature:
    """With `approximate`, no proof will be wanted, and the ladder ends at all rows in single precision."""

    def __init__(self, design: Design, penalty: Penalty, approximate: bool = False) -> None:
        self.design, self.approximate, self.size = design, approximate, penalty.l1.size
        self.pass_cost = design.costs.sweep + OVERHEAD
        self.rows = self._first_rows()
        cost = matrix_cost(design, self.rows)
        mostly_loose = 2 * np.count_nonzero(penalty.pattern.loose) > self.size
        self.may_form = self.size <= _GRAM_LIMIT or mostly_loose
        affordable = _TYPICAL_REFRESHES * cost <= _TYPICAL_PRODUCTS * self.pass_cost
        self.iterative = not (mostly_loose or (self.may_form and affordable))
        self.rough = self.iterative or (cost > 10 * OVERHEAD and not design.costs.sparse)
        self.by_qr = False
        self.model: Gram | Operator | None = None
        self.blocks: ClassBlocks | None = None
        self.age = self.products = self.products_since_blocks = 0
        self.last_gain = math.inf
        self.proof_rows = 0

    def _first_rows(self) -> int:
        design = self.design
        per_row = (
            matrix_cost(design, design.n_rows) - matrix_cost(design, 0) + 3 * design.costs.sweep
        ) / design.n_rows
        affordable = min(self.pass_cost / per_row, design.sample_limit)
        return self._sample_size(max(affordable, _LEAST_ROWS_EACH * self.size, 2000))

    def _sample_size(self, rows: float) -> int:
        """A sample of over a third of the rows saves less than it costs to draw."""
        limit = min(self.design.n_rows / 3, self.design.sample_limit)
        return int(rows) if rows <= limit else self.design.n_rows

    def restart(self) -> None:
        """Keep the Hessian for a nearby problem on the same design."""
        self.last_gain, self.products, self.proof_rows = math.inf, 0, 0

    def exact_at(self, point: Point) -> bool:
        model = self.model
        whole = isinstance(model, Gram) and model.design is self.design
        return whole and model is not None and model.coef is point.coef and not model.rough

    def step(self, point: Point, penalty: Penalty, wanted: float, allowed: float) -> Step:
        """A Newton step. The solve will end at a gain of `wanted` and an absolute gap of `allowed`."""
        if self.iterative:
            return _measured(point, penalty, self._iterate(point, penalty, wanted, allowed))
        refresh_passes = matrix_cost(self.design, self.rows) / self.pass_cost
        model = self.model
        if not isinstance(model, Gram) or (
            model.coef is not point.coef
            and (refresh_passes < 1 or self.by_qr)
            and self.rows == self.design.n_rows
        ):
            model = self._refresh(point, penalty)
        step = self._direction(model, point, penalty)
        if model.coef is not point.coef and self._steps_left(step, wanted) > refresh_passes + 2:
            if self.age <= 3 and step.gain < 1e-3 * point.objective:
                # So young a matrix is not stale. It is too coarse.
                self.rough &= self.rows < self.design.n_rows or step.gain > 1e-6 * point.objective
                self.rows = self._sample_size(4 * self.rows)
            step = self._direction(self._refresh(point, penalty), point, penalty)
        return step

    def _steps_left(self, step: Step, wanted: float) -> float:
        if step.gain <= wanted or self.last_gain == math.inf:
            return 0.0
        if not 0 < step.gain < self.last_gain:
            return math.inf
        return math.log(step.gain / wanted) / math.log(self.last_gain / step.gain)

    def _direction(self, model: Gram, point: Point, penalty: Penalty) -> Step:
        accuracy = 1e-7 if self.exact_at(point) else 1e-3
        return _measured(point, penalty, model.direction(point, penalty, accuracy))

    def _refresh(self, point: Point, penalty: Penalty) -> Gram:
        while True:
            self.model = None  # free the last sample before drawing the next
            design = (
                self.design if self.rows == self.design.n_rows else self.design.sample(self.rows, point.coef)
            )
            model = self.model = Gram(design, point.coef, self.rough, self.by_qr)
            self.age = 0
            if self.approximate:
                model.least_damping = 1e-6
            if self._resolves(model, penalty) or not self.sharpen():
                return model

    def _resolves(self, model: Gram, penalty: Penalty) -> bool:
        if model.rough and not (np.isfinite(model.diagonal).all() and _single_holds(model.diagonal)):
            return False
        if not penalty.pattern.smooth or penalty.pattern.pinned.all():
            if not np.isfinite(model.diagonal).all():
                raise NotFinite
            return True
        return model.smooth_factor(penalty)[1].least_pivot() > (1e-5 if model.rough else RESOLVABLE)

    def sharpen(self) -> bool:
        """Climb one rung, if there is one."""
        if self.rough:
            self.rough = False
        elif self.iterative:
            if not self.may_form:
                return False
            self.iterative = False
        elif self.rows < self.design.n_rows:
            self.rows = self._sample_size(8 * self.rows)
        elif self.by_qr or self.approximate:
            return False
        else:
            self.by_qr = True
        self.model, self.last_gain = None, math.inf
        return True

    def learn(self, penalty: Penalty, step: Step, old: Point, new: Point) -> None:
        self.age, self.last_gain = self.age + 1, step.gain
        if isinstance(self.model, Gram) and (
            self.rows < self.design.n_rows or matrix_cost(self.design, self.rows) >= self.pass_cost
        ):
            self.model.learn(penalty, new.coef - old.coef, new.gradient - old.gradient)

    def _iterate(self, point: Point, penalty: Penalty, wanted: float, allowed: float) -> Floats:
        """Conjugate gradients, until it has spent what a better method would cost."""
        design = self.design
        until_matrix = (
            _TYPICAL_REFRESHES * matrix_cost(design, self.rows) / self.pass_cost
            if self.may_form
            else math.inf
        )
        until_blocks = math.inf
        block_rows = min(5 * (design.n_columns + 1), design.n_rows)
        if (
            design.classes.outputs > 1
            and not design.costs.sparse
            and self.size * design.n_columns <= _GRAM_LIMIT**2
        ):
            each = design.costs.gram * block_rows / design.n_rows + design.n_columns**2 * (
                3 + 0.01 * design.n_columns
            )
            until_blocks = max(design.classes.outputs * each / self.pass_cost, 5)
            if self.products_since_blocks >= (until_blocks if self.blocks else until_blocks / 3):
                self.blocks, self.products_since_blocks = (
                    ClassBlocks(design.class_hessians(point.coef, block_rows)),
                    0,
                )
        budget = int(min(max(min(until_matrix - self.products, 2 * until_blocks), 10), 1000))
        model = self.model = Operator(design, point.coef, self.blocks, budget, self.rough)
        move = model.direction(point, penalty, wanted, allowed)
        self.products += model.products
        self.products_since_blocks += model.products
        self.iterative = self.products < until_matrix
        return move

    def prove(self, point: Point, penalty: Penalty, step: Step, tol: float) -> Proof:
        """The certificate. A sample may lack a rare column, so only all rows can fail to give one."""
        while True:
            proof = self._prove_on_sample(point, penalty, step, tol)
            if self.proof_rows == self.design.n_rows or not (proof.fragile or proof.gap == math.inf):
                return proof

    def _prove_on_sample(self, point: Point, penalty: Penalty, step: Step, tol: float) -> Proof:
        """From as few rows as should give a gap of `tol`, and from more after each failure."""
        model = self.model
        if model is not None and (isinstance(model, Operator) or self.exact_at(point)):
            self.proof_rows = self.design.n_rows
            return prove(model, point, penalty, step.move)
        # From one row in r, the gap is about r times the excess.
        share = 6 * max(step.gain, 0.0) / (tol * point.objective)
        self.proof_rows = self._sample_size(
            max(share * self.design.n_rows, 20 * self.size, 1000, 4 * self.proof_rows)
        )
        if self.proof_rows == self.design.n_rows:
            model = Gram(self.design, point.coef, by_qr=self.by_qr)
            self.model, self.age = model, 0
        elif model is None or self.proof_rows > model.design.n_rows:
            model = Gram(self.design.sample(self.proof_rows, point.coef), point.coef)
        else:
            few = 2 * self.proof_rows < model.design.n_rows
            model = Gram(
                model.design.sample(self.proof_rows, point.coef) if few else model.design, point.coef
            )
        return prove(model, point, penalty, model.direction(point, penalty, 1e-7))


def _single_holds(diagonal: Floats) -> bool:
    """Whether single precision has kept clear of underflow."""
    return bool(diagonal.min() > 1e-30 or not ((diagonal > 0) & (diagonal <= 1e-30)).any())


def _measured(point: Point, penalty: Penalty, move: Floats) -> Step:
    return Step(move, float(np.vdot(point.gradient, move)) + penalty.change(point.coef, move))
