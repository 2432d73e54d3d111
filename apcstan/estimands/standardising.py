"""Age-standardised rates, probabilities and means."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from apcstan.data import labels
from apcstan.data.sample import Data
from apcstan.errors import ApcError, listed
from apcstan.estimands.average import Averages, average, fitted_populations
from apcstan.estimands.by_group import by_group
from apcstan.estimands.context import Context
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.intervals import EQUAL_TAILED, Interval
from apcstan.estimands.linear import withheld, withheld_notes
from apcstan.estimands.population import Population, moved_in_time, nearest_in_time
from apcstan.estimands.table import Table, leading, noted, on_axes
from apcstan.spec.values import positive


@dataclass(frozen=True)
class Band:
    """The standard population's share at ages from `start` up to, but not including, `end`."""

    label: Any
    start: float
    end: float
    share: float


@by_group()
def standardised(
    fit: FittedModel,
    standard: Mapping[Any, float] | pd.Series,
    prob: float = 0.9,
    *,
    interval: str = EQUAL_TAILED,
    per: float | None = None,
    allow_prior: bool = False,
    data: Data | None = None,
) -> Table:
    """The fitted rate, probability or mean of each period, averaged over a standard population.

    Within each band of ages, the period's own rows count by their exposure or weight.

    Args:
        standard: The population in each band, by label or by lower bound. Any scale will do.
        per: A multiplier: by default 100,000 for rates, and otherwise 1.
        data: The fitted rows again, for a loaded fit with covariates that it could not keep.
        by: Columns of the model's groups, for each group's rates.
    """
    chosen, (levels, averages) = Interval(prob, interval), standardised_draws(fit, standard, per, data)
    table = withheld(leading(averages.table(fit, pd.DataFrame({"level": levels}), chosen)), allow_prior)
    per = _per(fit.context, per)
    note = f"Fitted values per {per:,g}, standardised to the given ages. The standard is a convention."
    what = "standardised value" if per == 1 else f"standardised rate per {per:,g}"
    return on_axes(noted(table, [*fit.notes(chosen), note, *withheld_notes(table)]), "period", what)


def _per(context: Context, per: float | None) -> float:
    return (100_000 if context.family.has_rates else 1) if per is None else positive("per", per)


def standardised_draws(
    fit: FittedModel, standard: Mapping[Any, float] | pd.Series, per: float | None, data: Data | None
) -> tuple[list[Any], Averages]:
    """The periods in which the fit has rows, and their standardised values."""
    context = fit.context
    periods, bands = context.layout.axis("period"), _bands(standard)
    if "age" not in context.times.columns and not context.times.derived:
        raise ApcError(
            "Standardising needs the age column. Name it in a term, or as age=apc.omit('its name')."
        )
    each = fitted_populations(fit, data)
    seen = [periods.places_of_labels(context.times.place(cells.frame)["period"].grouped) for cells in each]
    kept = reduce(np.intersect1d, seen, np.arange(len(periods)))
    populations = [_standard(context, cells, bands, _per(context, per), kept) for cells in each]
    return [periods.labels[place] for place in kept], average(fit, populations, len(kept))


def _bands(standard: Mapping[Any, float] | pd.Series) -> list[Band]:
    """A bare number starts a band that runs to the next, and the last is as wide as the one before."""
    population = pd.Series(standard, dtype=float)
    if population.empty or not (population >= 0).all() or not 0 < population.sum() < np.inf:
        raise ApcError(f"The standard population must be positive numbers by age, not {listed(population)}.")
    column = pd.Series(pd.Categorical(population.index.astype(str)), name="standard")
    labels.lower_bounds(column, "age")  # refuses bands that overlap
    codes, parsed = labels.parsed_groups(column)
    order = sorted(range(len(codes)), key=lambda place: parsed[codes[place]])
    groups, starts = (
        [parsed[codes[place]] for place in order],
        [parsed[codes[place]].first for place in order],
    )
    if all(group.first == group.last for group in groups):
        ends = [*starts[1:], 2 * starts[-1] - starts[-2] if starts[1:] else starts[0] + 1e-9]
    else:
        shares_ends = any(
            one.last == later.first for one, later in pairwise(groups) if np.isfinite(one.first)
        )
        ends = [group.last if shares_ends or group.first == -np.inf else group.last + 1 for group in groups]
    shares = population / population.sum()
    return [
        Band(shares.index[place], start, end, shares.iloc[place])
        for place, start, end in zip(order, starts, ends, strict=True)
        if shares.iloc[place]
    ]


def _standard(
    context: Context, cells: Population, bands: list[Band], per: float, kept: np.ndarray
) -> Population:
    """The `kept` periods' cells, weighted to each band's share. An empty band borrows the nearest period's."""
    axes, axis = context.times.place(cells.frame), context.layout.axis("period")
    ages, level = axes["age"].label, axis.places_of_labels(axes["period"].grouped)
    frames, weights, groups = [], [], []
    for band in bands:
        inside = np.flatnonzero((ages >= band.start) & (ages < band.end))
        if not len(inside):
            raise ApcError(
                f"The standard has the ages {band.label!r}, but the data have none there: theirs start from "
                f"{listed(labels.as_labels(np.unique(ages)), 30)}. Leave that band out, or merge it with another."
            )
        periods = axis.positions[level[inside]]
        taken = [inside[nearest_in_time(periods, period)] for period in axis.positions[kept]]
        rows, group = np.concatenate(taken), np.repeat(np.arange(len(kept)), [len(own) for own in taken])
        is_own = level[rows] == kept[group]
        frames.append(cells.frame.iloc[rows[is_own]])
        if not is_own.all():
            examples = np.array([np.argmax(level == wanted) for wanted in kept[group[~is_own]]])
            frames.append(moved_in_time(context, cells, rows[~is_own], examples))
        weight = cells.take(rows).grouped(group).weight * band.share * per
        weights += [weight[is_own], weight[~is_own]]
        groups += [group[is_own], group[~is_own]]
    # A supplied covariate that moving made stale is dropped from all rows, and computed afresh.
    return Population(pd.concat(frames, join="inner"), np.concatenate(weights), np.concatenate(groups))
