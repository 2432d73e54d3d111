"""Each group's own fit, within the fit of them all."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from apcstan.data.columns import select, take
from apcstan.data.matching import UNSEEN, known_places
from apcstan.data.sample import Data, OfOneGroup
from apcstan.errors import ApcError, in_words, suggestion
from apcstan.estimands.combined import Member, combine
from apcstan.estimands.departures import narrowed, with_departures, without_departures
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.posterior import Posterior
from apcstan.model.identification import TREND
from apcstan.model.populations import Populations
from apcstan.model.privacy import private_columns
from apcstan.model.tiers import places_among

Labels = dict[str, Any]  # a group's value in each of some columns


class Subgroup(NamedTuple):
    labels: Labels
    share: float
    members: Callable[[], list[Member]]


def group[AnyFit: FittedModel](fit: AnyFit, label: Any = None, /, **labels: Any) -> AnyFit:
    """One group's own fit, such as `fit.group(sex="female")`, with every method that a fit has.

    Where a model has one column of groups, its label is enough.
    """
    columns = fit.context.spec.group_columns
    if label is not None and len(columns) == 1:
        labels = {columns[0]: label}
    if not labels:
        raise ApcError(f"Name a group by its columns, as in group({columns[0] if columns else 'sex'}=...).")
    return as_one(fit, find(groups(fit, list(labels)), labels).members())


def find(among: list[Subgroup], wanted: Labels) -> Subgroup:
    table = pd.DataFrame([labels for labels, _, _ in among], dtype=object)
    row = pd.DataFrame([wanted], dtype=object)
    for name in row:
        known_places(row[name], table[name].unique().tolist())
    if (place := places_among(table, row)[0]) == UNSEEN:
        raise ApcError(f"The fit has no group with {wanted}.")
    return among[place]


def groups(fit: FittedModel, columns: Sequence[str]) -> list[Subgroup]:
    """Each combination of these columns. Its members are built only when they are asked for."""
    known = fit.context.spec.group_columns
    for name in columns:
        if name not in known:
            hint = suggestion(name, known) if known else f"Fit the model with by={name!r}."
            raise ApcError(f"{name!r} is not a column of the model's groups. {hint}")
    if fit.context.populations is None:
        fit.context.layout.require_effects()
    return _of_parts(fit, list(columns)) if fit.parts else _of_tiers(fit, list(columns))


def population_labels(fit: FittedModel) -> pd.DataFrame:
    """A row for each population, with all the columns of the model's groups."""
    found = groups(fit, fit.context.spec.group_columns)
    return pd.DataFrame([labels for labels, _, _ in found])


def everyone(fit: FittedModel) -> list[Member]:
    if not fit.parts:
        return [Member(fit, 1.0)]
    shares = _populations(fit).shares
    return [Member(part, shares[place], place) for place, part in enumerate(fit.parts)]


def as_one[AnyFit: FittedModel](fit: AnyFit, members: list[Member]) -> AnyFit:
    """The average of some of a fit's groups."""
    if len(members) == 1:
        return members[0].fit  # type: ignore[return-value]
    context, distribution = combine(fit.context, members)
    kept = _populations(fit).take(np.array([one.part for one in members]))
    populations = replace(kept, shares=np.array([one.weight for one in members]))
    # The groups' own rows lack the columns that split them, so those of the whole are searched.
    inside = (_is_inside(kept.labels, members, labels)[number] for number, labels in fit.groups_of_rows)
    frames = tuple(frame[next(inside)] for frame in fit.frames)
    cells = tuple(one.take(np.flatnonzero(next(inside))) for one in fit.cells)
    return replace(
        fit,
        context=replace(context.of_rows(frames), populations=populations),
        distribution=distribution,
        parts=tuple(one.fit for one in members),
        frames=frames,
        cells=cells,
    )


def _is_inside(labels: pd.DataFrame, members: list[Member], frame: pd.DataFrame) -> np.ndarray:
    part = places_among(labels, frame)
    inside = part != UNSEEN
    for place, one in enumerate(members):
        if inner := one.fit.context.populations:
            inside[part == place] = places_among(inner.labels, frame[part == place]) != UNSEEN
    return inside


def difference(fit: FittedModel, members: list[Member], reference: list[Member]) -> FittedModel:
    """One group's surface less another's. It serves linear results alone."""
    context, distribution = combine(
        fit.context, [*members, *(replace(one, weight=-one.weight) for one in reference)]
    )
    spec, identification = context.spec, context.identification
    common = [time for time in spec.time_terms if time in spec.common]
    if common and not spec.is_pooled and not spec.split_columns and context.trend_is_open:
        text = (
            f"The groups are assumed to share the whole {in_words(common)} effect, with its trend. That identifies "
            "how they differ in the other times, though each group's own trend stays open."
        )
        settled = [
            replace(one, settled_by="assumption", text=text) if one.subject == TREND else one
            for one in identification.ambiguities
        ]
        identification = replace(identification, trend="assumption", ambiguities=tuple(settled))
    return replace(fit, context=replace(context, identification=identification), distribution=distribution)


def with_rows[AnyFit: FittedModel](fit: AnyFit, data: Data | None) -> AnyFit:
    """The fit with these rows, once they are known to be its own."""
    if data is None:
        return fit
    if not fit.parts:
        return replace(fit, frames=tuple(fit.fitted_rows(data)))
    sets, labels = list(data) if isinstance(data, list | tuple) else [data], _populations(fit).labels
    places = [part_of(labels, frame) for frame in sets]
    parts = [
        with_rows(part, OfOneGroup(frame[own == place] for frame, own in zip(sets, places, strict=True)))
        for place, part in enumerate(fit.parts)
    ]
    if fit.context.failures:
        sets = OfOneGroup(frame[own != UNSEEN] for frame, own in zip(sets, places, strict=True))
    return replace(fit, frames=tuple(fit.fitted_rows(sets)), parts=tuple(parts))


def part_of(labels: pd.DataFrame, frame: pd.DataFrame) -> np.ndarray:
    """Each row's place among the labels, or UNSEEN, as where its group is missing."""
    places, is_labelled = np.full(len(frame), UNSEEN), take(frame, labels).notna().all(axis=1).to_numpy()
    places[is_labelled] = places_among(labels, select(frame[is_labelled], labels))
    return places


def _populations(fit: FittedModel) -> Populations:
    assert fit.context.populations is not None
    return fit.context.populations


def _of_tiers(fit: FittedModel, columns: list[str]) -> list[Subgroup]:
    context, populations = fit.context, _populations(fit)
    keys = populations.labels[columns]
    number = keys.groupby(columns, sort=False).ngroup().to_numpy()
    common = without_departures(fit.distribution, context)  # type: ignore[type-var]
    of_rows = [number[places_among(populations.labels, labels)][row] for row, labels in fit.groups_of_rows]
    frames, cells = of_rows[: len(fit.frames)], of_rows[len(fit.frames) :]
    private = (
        private_columns(context.spec, context.layout, context.coding, fit.frames[0]) if fit.frames else []
    )

    def members(place: int) -> list[Member]:
        own = context.over(populations.take(np.flatnonzero(number == place)))
        own, distribution = narrowed(with_departures(common, own), own)  # type: ignore[type-var]
        if isinstance(distribution, Posterior):
            distribution = replace(distribution, convergence=None, smoothed=None)
        rows = tuple(frame[of == place] for frame, of in zip(fit.frames, frames, strict=True))
        kept = tuple(one.take(np.flatnonzero(of == place)) for one, of in zip(fit.cells, cells, strict=True))
        own = replace(own.of_rows(rows), private=(*own.private, *private))
        return [Member(replace(fit, context=own, distribution=distribution, frames=rows, cells=kept), 1.0)]

    shares, records = np.bincount(number, populations.shares), keys.drop_duplicates().to_dict("records")
    return [Subgroup(labels, shares[place], partial(members, place)) for place, labels in enumerate(records)]


def _of_parts(fit: FittedModel, columns: list[str]) -> list[Subgroup]:
    populations = _populations(fit)
    inner = [name for name in columns if name not in populations.labels]
    found: dict[tuple[Any, ...], list[tuple[int, float, Callable[[], list[Member]]]]] = {}
    for place, (part, outer) in enumerate(zip(fit.parts, populations.labels.to_dict("records"), strict=True)):
        for labels, share, members in (
            groups(part, inner) if inner else [Subgroup({}, 1.0, partial(everyone, part))]
        ):
            key = tuple((outer | labels)[name] for name in columns)
            found.setdefault(key, []).append((place, share * populations.shares[place], members))

    def joined(key: tuple[Any, ...], total: float) -> list[Member]:
        return [Member(members()[0].fit, share / total, place) for place, share, members in found[key]]

    totals = {key: sum(share for _, share, _ in each) for key, each in found.items()}
    return [
        Subgroup(dict(zip(columns, key, strict=True)), total, partial(joined, key, total))
        for key, total in totals.items()
    ]
