"""How a direction in coefficient space ranks each row's own class against the others.

A *pair* is a row and one class that it does not belong to. The loss falls for ever along a direction that
puts no row's own class behind another, and is ahead in at least one pair. Directions here apply to raw
[1, X] and have a column for every class.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive.arrays import Array, Floats, Mask
from ogive.design.rows import Rows

# A margin counts as zero within this share of the size of the terms that were added up to make it.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Margins:
    """`hardest` holds the rows with the lowest margins, `lows`, and `present` marks the classes of each.

    `pull` is the gradient, in the direction, of the summed margins of the pairs that are not yet ahead.
    """

    behind: int
    pairs_ahead: int
    rows_ahead: int
    pairs: int
    hardest: Any
    present: Mask
    lows: Floats
    pull: Floats | None


def measure_margins(rows: Rows, direction: Floats, typical: float, keep: int, with_pull: bool) -> Margins:
    """The margins on one part of a design, with up to `keep` of its hardest rows.

    `typical` is the usual size of the terms in a row's linear predictor.
    """
    xp, y, host = rows.xp, rows.response.y, rows.matrix.to_host
    present = xp.stack((y < 1, y > 0)) if rows.binary else xp.ascontiguousarray(y.T > 0)
    present &= rows.weights > 0
    counted = present.any(axis=0)
    others = ~present & counted
    scores = _scores(rows, rows.matrix, direction)
    leads = xp.where(present, scores, xp.inf).min(axis=0) - scores
    close = xp.flatnonzero(((leads != 0) & (xp.abs(leads) < 1e6 * _ROUNDING * typical)).any(axis=0))
    if len(close):
        sizes = _scores(rows, rows.matrix.take_rows(close).absolute(), np.abs(direction)).max(axis=0)
        leads[:, close] *= xp.abs(leads[:, close]) > _ROUNDING * sizes
    ahead, least = (leads > 0) & others, leads.min(axis=0)
    behind = least < 0
    lows = xp.where(behind, least, xp.where(others, leads, xp.inf).min(axis=0))
    lows = xp.where(counted & (lows == xp.inf), 0.0, lows)
    chosen = xp.argpartition(lows, keep)[:keep] if keep < rows.n_rows else xp.arange(rows.n_rows)
    chosen = chosen[counted[chosen]]
    pull = None
    if with_pull:
        waiting = (others & ~ahead) * 1.0
        shares = present / xp.maximum(present.sum(axis=0), 1)
        pull = rows.matrix.transposed_times((shares * waiting.sum(axis=0) - waiting).T)
    return Margins(
        behind=int(behind.sum()),
        pairs_ahead=int(ahead.sum()),
        rows_ahead=int(ahead.any(axis=0).sum()),
        pairs=int(others.sum()),
        hardest=rows.matrix.take_rows(chosen).to_scipy(),
        present=host(present[:, chosen].T),
        lows=host(lows[chosen]),
        pull=pull,
    )


def _scores(rows: Rows, matrix: Any, direction: Floats) -> Array:
    """Each class's linear predictor, (K, n). A binary model's class 0 is taken to have none."""
    if not rows.binary:
        return rows.xp.ascontiguousarray(matrix.times(direction).T)  # type: ignore[no-any-return]
    scores: Array = rows.xp.zeros((2, matrix.shape[0]))
    scores[1] = matrix.times(direction[:, 1:].copy())[:, 0]
    return scores


def merge_margins(parts: list[Margins], keep: int) -> Margins:
    from scipy.sparse import vstack

    lows = np.concatenate([part.lows for part in parts])
    lowest = np.argsort(lows, kind="stable")[:keep]
    pulls = [part.pull for part in parts if part.pull is not None]
    return Margins(
        behind=sum(part.behind for part in parts),
        pairs_ahead=sum(part.pairs_ahead for part in parts),
        rows_ahead=sum(part.rows_ahead for part in parts),
        pairs=sum(part.pairs for part in parts),
        hardest=vstack([part.hardest for part in parts], format="csr")[lowest],
        present=np.concatenate([part.present for part in parts])[lowest],
        lows=lows[lowest],
        pull=np.sum(pulls, axis=0) if pulls else None,
    )
