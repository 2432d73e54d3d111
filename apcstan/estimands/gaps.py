"""Compare groups: gaps and rate ratios over time, and ranks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy

from apcstan.data.sample import Data
from apcstan.errors import ApcError, IdentificationError, in_words, listed
from apcstan.estimands.by_group import reference_group, stacked
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.groups import Subgroup, as_one, difference, everyone, groups, with_rows
from apcstan.estimands.intervals import EQUAL_TAILED, Interval, summarise_values
from apcstan.estimands.linear import Linear, linear_draws, linear_table
from apcstan.estimands.quantities import IDENTIFIED_SLOPES, identified_slopes
from apcstan.estimands.standardising import standardised_draws
from apcstan.estimands.table import Table, crossed, noted, on_axes
from apcstan.model.identification import weakest
from apcstan.model.surface import Surface
from apcstan.spec.values import as_tuple, one_of


def gaps(
    fit: FittedModel,
    over: str | None = None,
    prob: float = 0.9,
    *,
    interval: str = EQUAL_TAILED,
    by: Any = None,
    reference: Any = None,
) -> Table:
    """How far each group lies from a reference: as a rate ratio for counts, and otherwise on the link's scale.

    The gap in the predictor is averaged over the cells of age and period that both have, so it needs no assumption.

    Args:
        over: "age", "period" or "cohort", to average within each of its levels.
        by: The columns of groups; by default all of the model's.
        reference: A group; by default, the sample's average.
    """
    chosen, among, results = Interval(prob, interval), _groups(fit, by), []
    base = None if reference is None else reference_group(among, reference)
    members, is_ratio = base.members() if base else everyone(fit), fit.context.family.has_rates
    what = f"{'Rate ratios to' if is_ratio else 'Gaps on the scale of the effects from'} "
    what += in_words(map(repr, base.labels.values())) if base else "the sample's average"
    what += f", as {'geometric ' if is_ratio else ''}means over the cells that both have"
    for labels, _, own in among:
        if base is None or labels != base.labels:
            gap = difference(fit, own(), members)
            rows, levels = _mean_over_cells(gap.context.average, over)
            linear = Linear.in_each_predictor(gap.context.layout, rows, {"level": levels} if over else {})
            table = linear_table(gap, linear, chosen, np.exp if is_ratio else None)
            notes = [f"{what}{f', at each {over}' if over else ''}.", *gap.context.caveats(linear.weights)]
            results.append((labels, noted(table, notes)))
    table = stacked(results)
    result = noted(table, [*fit.notes(chosen), *table.notes])
    result.attrs["groups"] = table.attrs["groups"]
    return on_axes(result, over or "", "rate ratio" if is_ratio else "gap", is_ratio)


def ranks(
    fit: FittedModel,
    of: str | Mapping[Any, float] | pd.Series = "level",
    prob: float = 0.9,
    *,
    interval: str = EQUAL_TAILED,
    by: Any = None,
    period: Any = None,
    data: Data | None = None,
) -> Table:
    """Rank the groups in each draw, from 1 for the highest.

    `rank` is the median, between `rank_lower` and `rank_upper`. `p_highest` and `p_lowest` are the chances of
    coming first and last.

    Args:
        of: "level", the gap from the sample's average, as in `gaps`; one of the slopes, such as
            "period + cohort"; or a standard population, for the standardised rate.
        by: The columns of groups; by default all of the model's.
        period: That of the standardised rate; by default the last.
    """
    fit, chosen = with_rows(fit, data), Interval(prob, interval)
    among = _groups(fit, by)
    if isinstance(of, str):
        one_of("quantity to rank", of, ["level", *IDENTIFIED_SLOPES])
    if fit.context.layout.by_category or (not isinstance(of, str) and len(fit.context.categories) > 2):
        raise ApcError(
            "Groups can't be ranked on several categories at once. Model one of them, or use gaps()."
        )
    if period is not None and isinstance(of, str):
        raise ApcError("period= is that of a standardised rate, so pass a standard population to rank by.")
    each = [_draws_of(fit, own, of, period) for own in among]
    if unknown := [
        labels for (labels, _, _), (_, rests_on) in zip(among, each, strict=True) if rests_on == "nothing"
    ]:
        raise IdentificationError(f"These groups have no estimate to be ranked by: {listed(unknown)}.")
    draws, has_estimate = np.column_stack([own for own, _ in each]), fit.distribution.has_estimate
    places = scipy.stats.rankdata(-draws[has_estimate:], axis=1)
    lower, middle, upper = np.quantile(
        places, [chosen.tails[0], 0.5, chosen.tails[1]], axis=0, method="nearest"
    )
    table = pd.DataFrame([labels for labels, _, _ in among]).join(
        summarise_values(draws, has_estimate, chosen)
    )
    columns = list(among[0].labels)
    table = table.assign(
        rank=middle,
        rank_lower=lower,
        rank_upper=upper,
        p_highest=np.mean(places == 1, axis=0),
        p_lowest=np.mean(places == len(among), axis=0),
        rests_on=[rests_on for _, rests_on in each],
    )
    is_ratio = False
    if not isinstance(of, str):
        what = f"standardised value in {period or 'the last period'}"
    elif of == "level":
        is_ratio = fit.context.family.has_rates
        what = f"{'rate ratio to' if is_ratio else 'gap from'} the sample's average"
    else:
        what = f"slope {of}"
    note = f"Groups are ranked by the {what}, from 1 for the highest. Ranks have {chosen.percent} intervals."
    result = noted(table.sort_values("mean", ascending=False, ignore_index=True), [*fit.notes(chosen), note])
    result.attrs["groups"] = columns
    return on_axes(result, "", what, is_ratio)


def _groups(fit: FittedModel, by: Any) -> list[Subgroup]:
    columns = as_tuple(by) or fit.context.spec.innermost_columns
    if not columns:
        raise ApcError("This compares groups, and the model has none. Fit it with by=.")
    return groups(fit, columns)


def _draws_of(fit: FittedModel, group: Subgroup, of: Any, period: Any) -> tuple[np.ndarray, str]:
    """A group's draws of what is ranked, and what they rest on."""
    members = group.members()
    if not isinstance(of, str):
        own = as_one(fit, members)
        levels, averages = standardised_draws(own, of, None, None)
        axis = fit.context.layout.axis("period")
        wanted = axis.labels[-1 if period is None else axis.find(period)]
        if wanted not in levels:
            return np.zeros(0), "nothing"
        return averages.values[:, levels.index(wanted), 0], averages.rests_on()[levels.index(wanted)]
    own = difference(fit, members, everyone(fit)) if of == "level" else as_one(fit, members)
    surface = own.context.average
    row = _mean_over_cells(surface, None)[0] if of == "level" else identified_slopes(surface)[of]
    weights = own.context.layout.in_predictors(row, [0])
    draws = linear_draws(own, weights)[:, 0]
    is_ratio = of == "level" and fit.context.family.has_rates
    return np.exp(draws) if is_ratio else draws, weakest(own.context.identification.rests_on(weights))


def _mean_over_cells(surface: Surface, over: str | None) -> tuple[np.ndarray, list[Any]]:
    """A surface's mean over the cells whose levels all have weight: in all, or at each level of one time."""
    layout = surface.layout
    if over is not None:
        one_of("time to compare over", over, layout.axes)
    # Any two times that have levels make the grid. A time with no effect stays at its middle.
    pair = [*layout.axes, *(time for time in ("age", "period") if time not in layout.axes)][:2]
    middles = dict(zip(("age", "period", "cohort"), layout.plane.centre[:, None], strict=True))
    cells = crossed(
        {time: layout.axes[time].positions if time in layout.axes else middles[time] for time in pair}
    )
    if "period" not in cells:
        cells["period"] = cells["age"] + cells["cohort"]
    elif "age" not in cells:
        cells["age"] = cells["period"] - cells["cohort"]
    cells["cohort"] = cells["period"] - cells["age"]
    for time, axis in layout.axes.items():
        cells = cells[axis.covers(cells[time].to_numpy())]
        cells = cells[axis.weights[axis.places(cells[time].to_numpy())] > 0]
    rows = surface.at(cells["age"].to_numpy(), cells["period"].to_numpy())
    if over is None:
        return rows.mean(0)[None], []
    means = pd.DataFrame(rows).groupby(layout.axes[over].places(cells[over].to_numpy())).mean()
    return means.to_numpy(), [layout.axes[over].labels[place] for place in means.index]
