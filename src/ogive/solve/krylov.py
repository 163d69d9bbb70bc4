"""Newton directions by conjugate gradients, for Hessians too large to form."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ogive.arrays import Floats, Mask
from ogive.design.protocol import Design
from ogive.solve.factor import Factor
from ogive.solve.gram import Gram
from ogive.solve.penalty import Face, Penalty
from ogive.solve.preconditioners import ClassBlocks, by_diagonal
from ogive.solve.problem import NotFinite, Point

_FACES = 6


class Operator:
    """The Hessian of `design` at `coef`, known only through its products, of which it makes `budget` at most."""

    def __init__(
        self, design: Design, coef: Floats, blocks: ClassBlocks | None, budget: int, rough: bool
    ) -> None:
        self.design, self.coef, self.blocks, self.budget, self.rough = design, coef, blocks, budget, rough
        self.products = 0

    @cached_property
    def edges(self) -> Floats:
        edges = self.design.hessian_edges(self.coef)
        if not np.isfinite(edges).all():
            raise NotFinite
        return edges

    @property
    def diagonal(self) -> Floats:
        diagonal: Floats = self.edges[1] if self.blocks is None else self.blocks.diagonal
        return diagonal

    def product(self, step: Floats, rough: bool = False) -> Floats:
        self.products += 1
        return self.design.hessian_product(self.coef, step, rough)

    def loose_factor(self, penalty: Penalty, loose: Mask) -> Factor:
        rows = np.union1d(0, np.flatnonzero(loose.any(axis=1)))
        block = Gram(self.design, self.coef, rows=rows)
        return block.factor(penalty.select(rows), np.flatnonzero(loose[rows]))

    def direction(self, point: Point, penalty: Penalty, wanted: float, allowed: float) -> Floats:
        """A step that lowers the model, solved the more exactly the less there is to gain.

        Once the gain is under `wanted`, it is solved until what remains adds under `allowed` to the gap.
        """
        x, step, slope = point.coef, np.zeros(point.coef.shape), point.gradient
        stop = _Stop(point, penalty, wanted, allowed)
        for _ in range(_FACES):
            face = None if penalty.pattern.smooth else penalty.face(x, step, slope, self.diagonal)
            residual = penalty.subgradient(x, slope) if face is None else face.residual
            move = self._conjugate_gradients(penalty, face, residual, stop)
            if face is None or not move.any():
                return step + move
            for _ in range(20):
                trial = penalty.confine(x, step + move, face)
                turn = self.product(trial - step, self.rough)
                if np.vdot(slope + 0.5 * turn, trial - step) + penalty.change(x + step, trial - step) <= 0:
                    break
                move *= 0.3
            else:
                break
            step, slope = trial, slope + turn
        return step

    def _preconditioner(self, penalty: Penalty, face: Face | None) -> Callable[[Floats], Floats]:
        free = ~penalty.pattern.pinned if face is None else face.free
        ridge = penalty.l2 if face is None or face.bend is None else penalty.l2 + face.bend
        if self.blocks is None:
            return by_diagonal(self.edges, ridge, free)
        return self.blocks.solver(ridge, free)

    def _conjugate_gradients(
        self, penalty: Penalty, face: Face | None, residual: Floats, stop: _Stop
    ) -> Floats:
        precondition = self._preconditioner(penalty, face)
        held = penalty.pattern.pinned if face is None else ~face.free
        any_held = face is not None or penalty.pattern.any_pinned
        # A face may have more coefficients than the Hessian has rank, and nothing else would bound the step.
        ridge = penalty.l2 if face is None else penalty.l2 + 1e-7 * self.diagonal
        move, pull = np.zeros(residual.shape), -residual
        search = penalty.balance(precondition(pull))
        energy = float(np.vdot(pull, search))
        while energy > 0 and self.products < self.budget and not stop.reached(pull, energy):
            turn = self.product(search, self.rough)
            turn += ridge * search
            if face is not None and face.radial is not None:
                turn += face.bend * (search - face.radial * (face.radial * search).sum(axis=1, keepdims=True))
            if any_held:
                np.putmask(turn, held, 0.0)
            curvature = float(np.vdot(search, turn))
            if not curvature > 0:
                break
            length = energy / curvature
            move += length * search
            turn *= length
            pull -= turn
            stop.gained += 0.5 * length * energy
            fresh = penalty.balance(precondition(pull))
            previous, energy = energy, float(np.vdot(pull, fresh))
            search *= energy / previous
            search += fresh
        return move


class _Stop:
    """The forcing rule of an inexact Newton method, which knows what the certificate will need."""

    def __init__(self, point: Point, penalty: Penalty, wanted: float, allowed: float) -> None:
        self.objective, self.wanted, self.allowed = point.objective, wanted, allowed
        self.gained = self.first_energy = 0.0
        self.ridge_weights = np.where(penalty.l2 > 0, 0.5 / penalty.l2, 0.0)
        self.lasso_weights = None
        if penalty.pattern.pure_lasso:
            self.lasso_weights = np.where(
                (penalty.l2 == 0) & (penalty.l1 > 0), point.objective / penalty.l1, 0.0
            )

    def reached(self, pull: Floats, energy: float) -> bool:
        self.first_energy = self.first_energy or energy
        if energy <= self.wanted:
            gap = float(np.vdot(pull * pull, self.ridge_weights))
            if self.lasso_weights is not None:
                gap += float(np.abs(pull * self.lasso_weights).max())
            if gap <= self.allowed or energy <= 1e-32 * self.objective:
                return True
        if self.gained <= self.wanted:
            return False
        # A full Newton step leaves about the square of the relative gain, so more accuracy is wasted.
        return bool(energy <= min(0.05, (self.gained / self.objective) ** 0.5) * self.first_energy)
