"""A fitted model."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias

from ogive.arrays import Array, Floats
from ogive.solve.records import Certificate

if TYPE_CHECKING:
    from ogive.tables.encoding import Encoding

Kind: TypeAlias = Literal["binary", "symmetric", "reference", "one-vs-rest"]


@dataclass(frozen=True)
class Settings:
    """The scalar options of the objective that a fit minimised."""

    lam: float = 0.0
    l1_ratio: float = 0.0
    standardize: bool = False
    fit_intercept: bool = True
    intercept_penalty: float = 0.0
    grouped: bool = False
    firth: bool = False
    weighted: bool = False
    bounded: bool = False
    penalty_factors: bool = False


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit:
    """A fitted logistic regression. It holds no training rows.

    `coef` and `intercept` are in the units of the raw columns: (p,) and a float for a binary model, whose
    event is `classes[1]`, or (K, p) and (K,). `trace` is the objective at the start and after each step.
    `rows` counts the rows fitted, and `dropped` those left out for a missing value, by column.
    """

    coef: Floats
    intercept: float | Floats
    classes: Array
    kind: Kind
    objective: float
    certificate: Certificate
    trace: Floats
    settings: Settings
    rows: int
    aliased: tuple[str, ...] = ()
    dropped: dict[str, int] = field(default_factory=dict)
    needs_offset: bool = False
    encoding: Encoding | None = None

    @cached_property
    def names(self) -> list[str]:
        """The name of each column of `coef`."""
        if self.encoding is not None:
            return list(self.encoding.names)
        return [f"x{column}" for column in range(self.coef.shape[-1])]
