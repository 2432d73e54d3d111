"""Exchangeable effects: of one column's levels, of combinations, or on a slope."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from apcstan.errors import ApcError, in_words
from apcstan.spec.structure import Structure, Symbols, symbol
from apcstan.spec.terms import Curve, CurveOptions, make_curve
from apcstan.spec.values import as_tuple


@dataclass(frozen=True)
class Exchangeable(Structure):
    crossed: tuple[str, ...] = ()
    slope: str | None = None

    kind, title = "iid", "exchangeable effects"
    penalised = any_shape = True
    ordered = False
    free_powers = 1

    @property
    def more_columns(self) -> tuple[str, ...]:
        return (*self.crossed, *as_tuple(self.slope))

    def prior_root(self, fitted: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, float]:
        return np.eye(len(at)), 1.0

    def equation(self, symbols: Symbols) -> str:
        return f"{symbol(symbols.letter, 'k')} ~ N(0, {symbols.sd}²)" if symbols.step_sd else ""

    def __str__(self) -> str:
        text = f"exchangeable slopes of {self.slope!r}" if self.slope else self.title
        return text + (f", in combination with {in_words(map(repr, self.crossed))}" if self.crossed else "")


def iid(
    column: str | Sequence[str] | None = None,
    *,
    crossed: str | Sequence[str] = (),
    slope: str | None = None,
    **options: Unpack[CurveOptions],
) -> Curve:
    """Exchangeable normal effects.

    Args:
        column: Or a list of columns, such as ["country", "year"], for an effect of each combination.
        crossed: Another way to give the columns after the first.
        slope: A covariate or a time's column, whose slope then varies over the groups in place of their level.
    """
    crossed = as_tuple(crossed)
    if isinstance(column, list | tuple) and column:
        column, crossed = column[0], (*column[1:], *crossed)
    if not all(isinstance(name, str) for name in crossed) or not isinstance(slope, str | None):
        raise ApcError(f"apc.iid() takes the names of columns, not {[*crossed, slope]}.")
    curve = make_curve(Exchangeable(tuple(crossed), slope), column, options)  # type: ignore[arg-type]
    if curve.structure.more_columns and (curve.is_grouped or curve.sd_name):
        raise ApcError("Combinations and slopes in apc.iid() take no width=, pool= or sd_name=.")
    return curve
