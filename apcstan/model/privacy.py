"""Which columns are private: their levels are respondents, or nearly, and their effects give outcomes away."""

from dataclasses import replace

import numpy as np
import pandas as pd

from apcstan.data.coding import Coding
from apcstan.data.columns import numbers
from apcstan.data.lexis import grouped
from apcstan.data.sample import Sample
from apcstan.errors import ApcError
from apcstan.model.layout import COVARIATES, Layout
from apcstan.model.mappers import OverFunctions, OverNumbers
from apcstan.model.multipliers import Membership
from apcstan.model.term import CurveTerm, Term
from apcstan.model.tiers import Role, Tier, distinct_labels
from apcstan.spec.model import Specification

MANY_LEVELS = 100  # a column is private by default if it has more levels than this,
FEW_RESPONDENTS = 20  # and the median level has fewer respondents than this


def respondents(spec: Specification, frame: pd.DataFrame, sets: int = 1) -> np.ndarray:
    """How many people each row stands for, in a frame that stacks `sets` imputed sets.

    A row of a table of rates stands for infinitely many.
    """
    count = np.full(len(frame), np.inf if spec.exposure else 1 / sets)
    for name in (spec.counts, spec.trials):
        if name and not spec.exposure:
            count = count * frame[name].to_numpy(float)
    return count * (1 + 1e-9)  # so that a row's shares add up to no less than 1


def column_of(term: Term) -> str | None:
    """The column of a varying slope or of a curve in `terms`; None for any other term."""
    if term.multiplier:
        return term.multiplier.column
    return term.main.levels.name if isinstance(term, CurveTerm) and not term.time else None


def check_private_curves(layout: Layout) -> None:
    """A time's effect is always reported, so nothing that is part of it can be private."""
    for term in layout.curves:
        if term.main.curve.private and (term.folds or column_of(term) is None):
            raise ApcError(
                f"{term.name!r} has private=True, but it is part of a time's effect, which is always reported. "
                "Take that out, and group the time with width= if its levels are too fine."
            )


def private_columns(spec: Specification, layout: Layout, coding: Coding, frame: pd.DataFrame) -> list[str]:
    """Those that a curve declares private, and those with many small levels that none declares public."""
    levels = {name: frame[name] for name in coding.inputs if dummies(layout, coding, frame, name)}
    declared: dict[str, bool] = {}
    for term in layout.curves:
        name, curve = column_of(term), term.main.curve
        if name is None or term.folds:
            continue
        if curve.private is not None:
            declared[name] = declared.get(name, False) or curve.private
        if isinstance(term.main, OverNumbers):
            levels.setdefault(name, pd.Series(grouped(numbers(frame[name]), curve)))
        elif isinstance(term.multiplier, Membership) or not (
            term.multiplier or isinstance(term.main, OverFunctions)
        ):
            levels[name] = frame[name]
    people = respondents(spec, frame)
    sizes = {name: np.bincount(pd.factorize(column)[0], people) for name, column in levels.items()}
    by_default = {name: are_respondents(own) for name, own in sizes.items()}
    return [name for name, is_private in (by_default | declared).items() if is_private]


def with_privacy_settled(spec: Specification, tier: Tier, sample: Sample) -> Tier:
    """A tier that the user said nothing of is private by the same rule."""
    if tier.private is not None or tier.role not in (Role.POOLED, Role.TERM):
        return tier
    return replace(
        tier, private=are_respondents(sizes_of_groups(spec, sample.frame, tier.columns) / sample.sets)
    )


def sizes_of_groups(spec: Specification, frame: pd.DataFrame, columns: list[str]) -> np.ndarray:
    return np.bincount(distinct_labels(frame[columns])[0], respondents(spec, frame))


def are_respondents(sizes: np.ndarray) -> bool:
    """Whether levels with these numbers of respondents are private by default."""
    return len(sizes) > MANY_LEVELS and bool(np.median(sizes) < FEW_RESPONDENTS)


def dummies(layout: Layout, coding: Coding, frame: pd.DataFrame, column: str) -> list[str]:
    """The covariates of a column that the formula splits by level, as C(person) does; none if it is a time.

    Beside x:C(person) they include x, whose coefficient is then the first person's.
    """
    of_times = layout.of_time_alone[layout.entries[COVARIATES]]
    is_time = dict(zip(layout.covariates.names, of_times, strict=True))
    own = [name for name in coding.using(column) if not is_time[name]]
    if len(own) < frame[column].nunique() - 1:
        return []
    crossed = {source for name in own for source in coding.recipes[name].inputs}
    return [name for name, recipe in coding.recipes.items() if set(recipe.inputs) <= crossed]
