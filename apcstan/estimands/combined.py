"""A weighted sum of several fits' surfaces: the average of separate groups, or the gap between two groups.

Fits may differ in their levels, covariates and terms, so the sum has only a level, a plane and time curves.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from apcstan.estimands.context import Context
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.normal import Normal
from apcstan.estimands.posterior import Posterior
from apcstan.model.identification import Ambiguity, Identification
from apcstan.model.layout import COVARIATES, INTERCEPT, SLOPES, Layout
from apcstan.model.mappers import Covariates, OverTime
from apcstan.model.populations import without_lacking_levels
from apcstan.model.term import CurveTerm, Term
from apcstan.model.withhold import image
from apcstan.terms.factor import factor


@dataclass(frozen=True)
class Member:
    """A fit and its weight in a sum. Members from the same `part` share their draws; others are independent."""

    fit: FittedModel
    weight: float
    part: int = 0


def combine(base: Context, members: Sequence[Member]) -> tuple[Context, Posterior | Normal]:
    """The sum's context and distribution, on the time axes of `base`."""
    layout, centres = of_times_alone(base), _mean_covariates(members)
    weights = {time: axis.weights for time, axis in layout.axes.items()}
    complete = {time: np.ones(len(axis), bool) for time, axis in layout.axes.items()}
    maps = [layout.in_predictors(surface_map(layout, one.fit.context, centres)) for one in members]
    for one in members:
        for time, axis in layout.axes.items():
            theirs, has = _matching(layout, one.fit.context.layout, time)
            complete[time] &= has
            counts = np.ones(len(axis), bool)
            counts[has] = one.fit.context.layout.axes[time].weights[theirs] > 0 if has.any() else True
            if np.count_nonzero(weights[time] * counts) > 1:
                weights[time] = weights[time] * counts
    layout, lacking = without_lacking_levels(layout, complete, weights, "nothing")
    identification = _identification([one.fit.context.identification for one in members], maps)
    context = replace(
        base, layout=layout, identification=identification.adding(*lacking), tiers=(), unsettled=None
    )
    scaled = [
        one.weight * one.fit.context.identification.by_convention(own)
        for one, own in zip(members, maps, strict=True)
    ]
    return context, _summed(members, scaled)


def of_times_alone(base: Context) -> Layout:
    """With each time's weights as they were before any group's missing levels were taken out."""
    layout = base.layout.reweighted(base.populations.weights if base.populations else {})
    axes = {time: layout.axes[time] for time in layout.times}
    curves = [
        CurveTerm(time, OverTime(base.spec.time_terms.get(time, factor()), axis))
        for time, axis in axes.items()
    ]
    none = Term(COVARIATES, Covariates((), np.zeros(0), np.ones(0)))
    return replace(layout, terms=(layout[INTERCEPT], none, layout[SLOPES], *curves), axes=axes)


def surface_map(layout: Layout, theirs: Context, centres: dict[str, float] | None = None) -> np.ndarray:
    """The entries of a layout of times alone that give another fit's surface, shaped (entry, its entry).

    Args:
        centres: The values at which to hold covariates, in place of their means in that fit.
    """
    surface, own = theirs.average, theirs.layout
    result = np.zeros((layout.size, own.size))
    result[layout.entries[SLOPES]] = surface.plane * layout.plane.scale[:, None]
    level = surface.constant + (layout.plane.centre - own.plane.centre) @ surface.plane
    for time, values in surface.values.items():
        if time in layout.axes:
            places, has = _matching(layout, own, time)
            result[layout.entries[time]][has] = values[places]
        else:
            level = level + own.axes[time].mean @ values
    is_folded = np.zeros(own[COVARIATES].size, bool)
    for fold in own[COVARIATES].folds.values():
        is_folded |= fold.curve.any(0) | (fold.slope != 0)
    means = zip(own.covariates.names, own.covariates.centre, strict=True)
    moves = np.array([(centres or {}).get(name, mean) - mean for name, mean in means]) * ~is_folded
    result[layout.entries[INTERCEPT]] = level + moves @ own.values(COVARIATES)
    return result


def _matching(layout: Layout, theirs: Layout, time: str) -> tuple[np.ndarray, np.ndarray]:
    """The places in another layout of those of a time's levels that it has, and which those are."""
    known = (
        {label: place for place, label in enumerate(theirs.axes[time].labels)} if time in theirs.axes else {}
    )
    labels = layout.axes[time].labels
    return np.array([known[one] for one in labels if one in known], int), np.array(
        [one in known for one in labels]
    )


def _mean_covariates(members: Sequence[Member]) -> dict[str, float]:
    """So that a gap between groups is not one between their covariates."""
    sums: dict[str, np.ndarray] = {}
    for one in members:
        covariates = one.fit.context.layout.covariates
        for name, mean in zip(covariates.names, covariates.centre, strict=True):
            sums[name] = sums.get(name, 0) + abs(one.weight) * np.array([mean, 1])
    return {name: total / weight for name, (total, weight) in sums.items()}


def _identification(each: list[Identification], maps: list[np.ndarray]) -> Identification:
    """A sum rests on whatever any of its members does."""
    alike: dict[tuple[str, str, bool], tuple[Ambiguity, list[np.ndarray]]] = {}
    for own, matrix in zip(each, maps, strict=True):
        for one in own.ambiguities:
            found = alike.setdefault((one.subject, one.settled_by, one.is_exact), (one, []))
            found[1].append(matrix @ one.directions)
    identity = np.eye(len(maps[0]))
    ambiguities = [
        replace(one, directions=image(identity, np.hstack(parts))) for one, parts in alike.values()
    ]
    movable = np.hstack([matrix @ own.movable for own, matrix in zip(each, maps, strict=True)])
    return replace(
        each[0],
        ambiguities=tuple(one for one in ambiguities if one.directions.size),
        movable=image(identity, movable),
        cycle_sizes=identity[:0],
        cycle_steps=identity[:0],
    )


def _summed(members: Sequence[Member], maps: list[np.ndarray]) -> Posterior | Normal:
    by_part: dict[int, Posterior | Normal] = {}
    for one, matrix in zip(members, maps, strict=True):
        own = one.fit.distribution
        earlier = by_part[one.part].stacked() if one.part in by_part else 0
        by_part[one.part] = own.restacked(earlier + own.stacked() @ matrix.T)
    first = next(iter(by_part.values()))
    if isinstance(first, Normal):
        return Normal.added([one for one in by_part.values() if isinstance(one, Normal)])
    smoothed = [getattr(one.fit.distribution, "smoothed", None) for one in members]
    mapped = [
        own.restacked(own.stacked() @ matrix.T) for own, matrix in zip(smoothed, maps, strict=True) if own
    ]
    effects = first.restacked(np.sum([one.stacked() for one in by_part.values()], axis=0)).effects
    is_testable = len(mapped) == len(members) == len(by_part)
    statistics = _worst_statistics([one.statistics for one in by_part.values() if isinstance(one, Posterior)])
    tested = Normal.added(mapped) if is_testable else None
    return Posterior(effects, effects[..., :0], {}, (), statistics, smoothed=tested)


def _worst_statistics(each: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Those of the samplers' statistics that say whether a sum of their draws can be trusted."""
    rules: dict[str, Callable[..., np.ndarray]] = {
        "divergent__": np.sum,
        "pareto_k": np.max,
        "effective_share": np.min,
    }
    return {
        name: worst([own[name] for own in each], axis=0) for name, worst in rules.items() if name in each[0]
    }
