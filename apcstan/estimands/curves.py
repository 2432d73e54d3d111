"""Curves and slopes, as fitted or under an assumption."""

from typing import Any

import numpy as np
import pandas as pd

from apcstan.errors import ApcError
from apcstan.estimands import quantities
from apcstan.estimands.assume import assumed
from apcstan.estimands.by_group import by_group
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.intervals import Interval, summarise_draws
from apcstan.estimands.linear import Linear, linear_table
from apcstan.estimands.table import Table, noted, on_axes
from apcstan.estimands.views import views
from apcstan.model.tiers import Role, Tier


@by_group(differences=True)
def effects(
    fit: FittedModel,
    term: str,
    prob: float = 0.9,
    interval: str = "hdi",
    *,
    assume: Any = None,
    over: str | None = None,
    by: str | None = None,
) -> Table:
    """One curve: "age", "period", "cohort", or the column of a varying slope or other term.

    Under the default identification, a time shows its nonlinear part alone.

    Args:
        assume: A just-identifying assumption, under which to give the whole curve. It needs no refit.
            For a varying slope, it is about the age, period and cohort trends in that slope.
        over: With `assume` and a varying slope, the time to show it over, if not its own.
        by: Columns of groups, or one with a varying slope, for each group's effect and not their average.
        reference: One of the groups, to give each other's time effect less its own.
    """
    context, chosen = fit.context, Interval(prob, interval)
    is_time = context.layout.is_time(term)
    if term in context.spec.group_columns:
        raise ApcError(
            f"{term!r} names groups. Compare them with gaps(by={term!r}), or see effects('age', by={term!r})."
        )
    if fit.parts and not is_time:  # only the time effects have an average
        return effects(fit, term, prob, interval, assume=assume, over=over, by=context.spec.split_columns)
    for tier in context.tiers:
        if tier.name == term and tier.role == Role.TERM and assume is None and by is None:
            return _of_a_tier(fit, tier, chosen)
    if assume is not None:
        time = term if is_time else over or context.layout.curve(term).time
        return on_axes(assumed(fit, assume, chosen, of=term, by=by, time=time), str(time), "effect")
    if by is not None and not is_time:
        raise ApcError(f"by= gives each group's age, period or cohort effect, and {term!r} is none of those.")
    parts = []
    for view in views(context, by=by):
        quantity = quantities.curve(context, term, view.surface)
        parts.append(
            Linear(
                quantity.labels().assign(**view.labels)[[*view.labels, *quantity.coords]], quantity.weights
            )
        )
    linear = Linear.stacked(parts)
    notes = [*context.about_trend(), *context.about_time_effects(averaged=by is None)] if is_time else []
    notes += [*context.about_restrictions(), *context.caveats(linear.weights, term)]
    table = noted(linear_table(fit, linear, chosen), [*fit.notes(chosen), *notes])
    return on_axes(table, term, "nonlinear part" if is_time and context.trend_is_open else "effect")


@by_group(differences=True)
def trends(
    fit: FittedModel,
    assume: Any,
    prob: float = 0.9,
    *,
    interval: str = "hdi",
    of: str | None = None,
    by: str | None = None,
) -> Table:
    """The age, period and cohort slopes under an assumption.

    Args:
        of: A varying slope, for the trends within it in place of the outcome's.
        by: Columns of groups, or one with a varying slope, for each group's slopes and not their average.
    """
    return assumed(fit, assume, Interval(prob, interval), of=of, by=by, time=None)


def _of_a_tier(fit: FittedModel, tier: Tier, interval: Interval) -> Table:
    """Each node's departure from the average, in the user's units."""
    layout, theta = fit.context.layout, fit.all_draws().departures[tier.name]
    batches = np.array_split(np.arange(len(theta)), 1 + theta.size // 1_000_000)
    centre = sum(np.tensordot(tier.shares[some], theta[some], 1) for some in batches)
    scale = tier.coefficients.blocks[0].design_scale
    labels = tier.nodes.set_axis(["level"], axis=1) if len(tier.columns) == 1 else tier.nodes
    if layout.by_category:
        labels = labels.merge(pd.DataFrame({"category": layout.predictors}), how="cross")
    values = [
        summarise_draws(((theta[some] - centre) / scale).reshape(-1, theta.shape[-1]).T, interval)
        for some in batches
    ]
    table = labels.infer_objects().join(pd.concat(values, ignore_index=True)).assign(rests_on="assumption")
    return noted(
        table, [*fit.notes(interval), "These are departures from the common effects, shrunk towards zero."]
    )
