"""What groups' departures add: to the effects that a fit reports, and to the predictors of rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from apcstan.data.columns import refuse_rows
from apcstan.data.matching import UNSEEN, known_places
from apcstan.estimands.context import Context
from apcstan.estimands.draws import Draws
from apcstan.estimands.normal import Normal
from apcstan.estimands.posterior import Posterior
from apcstan.model.directions import shifted
from apcstan.model.equations import equations
from apcstan.model.tiers import Role, Tier, distinct_labels, known_groups, mean_departure, places_among
from apcstan.spec.groups import Pooled


def with_departures[Of: (Posterior, Normal)](common: Of, context: Context) -> Of:
    """From the common effects to the average over the context's groups, under any assumption that the model makes."""
    if not context.tiers:
        return common
    moved = common.restacked(common.stacked() + mean_departure(context.tiers, common.departures))
    if not context.spec.restrictions or context.identification.overidentifying:
        return moved
    rows, values = equations(context.spec.restrictions, context.average)
    stacked = moved.stacked()
    wanted = np.outer(np.arange(len(stacked)) == 0 if moved.has_estimate else np.ones(len(stacked)), values)
    return moved.restacked(shifted(stacked, context.identification.movable, rows, wanted))


def narrowed[Of: (Posterior, Normal)](distribution: Of, context: Context) -> tuple[Context, Of]:
    """Without the nodes of groups that have no share."""
    kept = {tier.name: np.flatnonzero(tier.shares) for tier in context.tiers if tier.role != Role.TERM}
    tiers = []
    for tier in context.tiers:
        if (own := kept.get(tier.name)) is not None:
            tier = replace(tier, nodes=tier.nodes.iloc[own], shares=tier.shares[own], graph=None)
        tiers.append(tier)

    def of_kept(departures: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: theta[kept[name]] if name in kept else theta for name, theta in departures.items()}

    if (unsettled := context.unsettled) is not None:
        unsettled = replace(unsettled, departures=of_kept(unsettled.departures))
    distribution = replace(distribution, departures=of_kept(distribution.departures))
    return replace(context, tiers=tuple(tiers), unsettled=unsettled), distribution


def without_departures[Of: (Posterior, Normal)](average: Of, context: Context) -> Of:
    """The common effects."""
    return average.restacked(average.stacked() - mean_departure(context.tiers, average.departures))


@dataclass(frozen=True)
class RowDepartures:
    """One tier's part in the predictors of some rows.

    Attributes:
        node: Each row's, among those of `theta`.
        basis: Shaped (predictor, entry with any new levels, coefficient).
        theta: Shaped (node, coefficient, draw), with any new nodes and new levels drawn.
        is_new: Whether each row's node is one of those.
    """

    tier: Tier
    node: np.ndarray
    basis: np.ndarray
    theta: np.ndarray
    is_new: np.ndarray

    def design(self, rows: np.ndarray, columns: Iterable[np.ndarray]) -> sparse.csr_array:
        """From each predictor's columns of these rows, shaped (row, coefficient), to a matrix on all of theta."""
        values, width = np.vstack(list(columns)).astype(self.theta.dtype), self.theta.shape[1]
        places = np.add.outer(np.resize(self.node[rows], len(values)) * width, np.arange(width))
        shape = (len(values), len(self.theta) * width)
        matrix = sparse.csr_array((values.ravel(), places.ravel(), width * np.arange(len(values) + 1)), shape)
        matrix.eliminate_zeros()
        return matrix

    def predict(self, design: sparse.csr_array, draws: slice = slice(None)) -> np.ndarray:
        """Shaped (predictor, draw, row)."""
        theta = self.theta.reshape(-1, self.theta.shape[-1])[:, draws]
        return (design @ theta).reshape(len(self.basis), -1, theta.shape[1]).swapaxes(1, 2)


def row_departures(
    tier: Tier,
    frame: pd.DataFrame,
    draws: Draws,
    bases: list[np.ndarray],
    sds: list[np.ndarray],
    rng: np.random.Generator,
) -> RowDepartures:
    """A new node is drawn from the tier's prior.

    Args:
        bases: The tier's basis with any new levels, and then the roots of those levels' prior noise.
        sds: The draws of the sd behind each root.
    """
    find = known_groups if tier.role == Role.SEPARATE else places_among
    node, theta = find(tier.nodes, frame), draws.departures[tier.name]
    is_new = node == UNSEEN
    if is_new.any() or sds:
        used, node[~is_new] = np.unique(node[~is_new], return_inverse=True)
        number, added = distinct_labels(frame.loc[is_new, tier.columns])
        node[is_new] = len(used) + number
        own = [np.tile(draws.sd_of(block), (block.size, 1)) for block in tier.coefficients.blocks]
        parts = [theta[used]]
        if len(added):
            parts.append(np.vstack(own) * rng.normal(size=(len(added), *theta.shape[1:])))
        parts = [np.concatenate(parts, dtype=theta.dtype)]
        for root, sd in zip(bases[1:], sds, strict=True):
            parts.append(sd * rng.standard_normal((len(parts[0]), root.shape[-1], len(draws)), theta.dtype))
        theta = np.concatenate(parts, axis=1, dtype=theta.dtype)
    return RowDepartures(tier, node, np.concatenate(bases, axis=-1), np.ascontiguousarray(theta), is_new)


def check_groups(context: Context, frame: pd.DataFrame) -> None:
    """Refuse rows whose groups contradict the fitted ones, or that the fit has no spread to draw."""
    if context.populations is None:
        return
    labels, with_tiers = context.populations.labels, [tier.name for tier in context.tiers]
    if not context.populations.is_whole:
        is_outside = places_among(labels, frame) == UNSEEN
        remedy = "Predict other groups from the whole fit."
        refuse_rows(frame[labels.columns[-1]], is_outside, "is not of this group", remedy)
    for grouping in (one for one in context.spec.by if isinstance(one, Pooled)):
        for place, name in enumerate(grouping.columns):
            if name not in with_tiers:
                known_places(frame[name], labels[name].unique().tolist())
            if place:
                pairs = labels[[grouping.columns[place - 1], name]].drop_duplicates()
                is_moved = (places_among(pairs[[name]], frame) != UNSEEN) & (
                    places_among(pairs, frame) == UNSEEN
                )
                fault = f"lies in another {grouping.columns[place - 1]!r} than when it was fitted,"
                refuse_rows(frame[name], is_moved, fault, "Correct those rows.")
