"""A tier: groups, such as districts or people, that each depart from the common effects.

A group's effects are the common ones plus, for each tier, basis @ the coefficients of its node there. So
every group has the same layout as the whole, and whatever is written for one fit serves each of its groups.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from apcstan.data.columns import distinct_rows, is_function_of, refuse_rows
from apcstan.data.matching import UNSEEN, known_places, match_labels
from apcstan.model.coefficients import Coefficients


class Role(StrEnum):
    SEPARATE = "separate"  # by=apc.separate(..., common=...)
    POOLED = "pooled"
    SPATIAL = "spatial"  # the part of a pooled tier's level and slopes that is like the neighbours'
    TERM = "term"  # apc.iid among terms=, with many levels, combinations or a slope


@dataclass(frozen=True)
class Tier:
    """Plain data.

    Attributes:
        nodes: A row for each, with its labels in the columns that define it.
        coefficients: Of one node. Each block's sd serves all nodes, and the rest are standard normal.
        shares: The weight of each node in the effects that a fit reports.
        graph: For a spatial tier, R, where R R' is the correlation of one coefficient over the nodes.
        private: Whether files for others leave it out.
    """

    name: str
    role: Role
    nodes: pd.DataFrame
    coefficients: Coefficients
    shares: np.ndarray
    graph: np.ndarray | None = None
    private: bool | None = None

    @property
    def columns(self) -> list[str]:
        return list(self.nodes.columns)

    @property
    def basis(self) -> np.ndarray:
        """Shaped (effect, coefficient)."""
        return self.coefficients.basis

    @property
    def count(self) -> int:
        """Of all its nodes' coefficients."""
        return len(self.nodes) * self.coefficients.count


def distinct_labels(frame: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's number, and the distinct rows in each column's own order, as plain values."""
    codes = [pd.factorize(frame[name], sort=True)[0] for name in frame]
    number, example = distinct_rows(codes, len(frame))
    return number, frame.iloc[example].astype(object).reset_index(drop=True)


def places_among(known: pd.DataFrame, frame: pd.DataFrame) -> np.ndarray:
    """Each row's place among some distinct rows of labels, or UNSEEN."""
    theirs, ours = [], []
    for name in known:
        codes, labels = pd.factorize(known[name])
        theirs.append(codes)
        ours.append(match_labels(frame[name], labels.tolist()))
    if len(ours) == 1:
        return ours[0]
    places = pd.MultiIndex.from_arrays(theirs).get_indexer(pd.MultiIndex.from_arrays(ours))
    return np.where(places < 0, UNSEEN, places)


def lies_within(inner: np.ndarray, outer: np.ndarray) -> bool:
    """From each row's number in two groupings."""
    return is_function_of(outer, *distinct_rows([inner], len(inner)))


def known_groups(known: pd.DataFrame, frame: pd.DataFrame) -> np.ndarray:
    """As `places_among`, where there is no way to predict a new group."""
    for name in known:
        known_places(frame[name], known[name].unique().tolist())
    places = places_among(known, frame)
    fault = "has a group that the fit never saw"
    refuse_rows(frame[known.columns[0]], places == UNSEEN, fault, "Leave those rows out.")
    return places


def mean_departure(tiers: Iterable[Tier], departures: Mapping[str, np.ndarray]) -> np.ndarray | float:
    """What the tiers add to the effects at their shares, shaped (draw, effect).

    Args:
        departures: Each tier's coefficients by name, shaped (node, coefficient, draw).
    """
    total: np.ndarray | float = 0.0
    for tier in tiers:
        theta, used = departures[tier.name], np.flatnonzero(tier.shares)
        mean = np.zeros(theta.shape[1:])
        for some in np.array_split(used, 1 + len(used) * mean.size // 1_000_000):
            mean += np.tensordot(tier.shares[some], theta[some].astype(float), 1)
        total = total + mean.T @ tier.basis.T
    return total
