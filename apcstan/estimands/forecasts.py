"""Forecasts: predictions for future periods and unborn cohorts."""

from typing import Any

import numpy as np
import pandas as pd

from apcstan.data.columns import check_frame, select
from apcstan.data.lexis import grouped
from apcstan.errors import ApcError, listed
from apcstan.estimands.context import Context
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.groups import population_labels
from apcstan.estimands.intervals import EQUAL_TAILED, Interval
from apcstan.estimands.population import Shift, with_cohorts
from apcstan.estimands.prediction import prediction_table
from apcstan.estimands.table import Table, crossed
from apcstan.spec.values import as_tuple, finite


def forecast(
    fit: FittedModel,
    future: Any,
    scale: str = "mean",
    prob: float = 0.9,
    *,
    interval: str = EQUAL_TAILED,
    damping: float = 1.0,
    by: Any = None,
    combine: str = "total",
    seed: int = 0,
) -> Table:
    """Continue the walks into future periods and unborn cohorts.

    It uses the plane and the nonlinear parts, so no just-identifying assumption changes it.

    Args:
        future: Rows with ages, periods, and any covariates and exposures; or just a list of periods,
            for every fitted age in every group.
        damping: What the net drift is multiplied by with each unit of time past the last period, such
            as 0.92 a year. 1 leaves it undamped.
        scale: As in `predict`, and so are `by` and `combine`.
    """
    context, columns = fit.context, fit.context.times.columns
    if not {"age", "period"} <= columns.keys():
        raise ApcError("A forecast needs a model that names its age and period columns.")
    if not isinstance(future, pd.DataFrame):
        future = crossed(
            {columns["period"]: as_tuple(future), columns["age"]: context.layout.axis("age").labels}
        )
        if context.spec.by:
            future = population_labels(fit).merge(future, how="cross")
            by = _unless_groups(context, by)
    check_frame(future)
    if context.spec.conventions > 1:
        _refuse_earlier_periods(context, future)
    rows, notes = with_cohorts(context, future), ["The net drift continues undamped."]
    if shift := damping_shift(context, rows, damping):
        notes = [f"The net drift is damped by {damping:g} for each unit of time."]
    if context.identification.trend in ("prior", "omission") or context.identification.overidentifying:
        notes += context.assumptions()
    table = prediction_table(fit, rows, scale, Interval(prob, interval), by, combine, seed, shift, notes)
    if by is None:
        for time in ("period", "age"):
            table.insert(0, time, np.repeat(future[columns[time]].to_numpy(), len(table) // len(future)))
        for name in reversed(context.spec.group_columns):
            table.insert(0, name, np.repeat(future[name].to_numpy(), len(table) // len(future)))
    return table


def _unless_groups(context: Context, by: Any) -> Any:
    """A list of periods gives each population's own rates, which only their exposures could combine."""
    named, spec = set(as_tuple(by)), context.spec
    if named and named <= set(spec.group_columns):
        if not named >= set(spec.innermost_columns):
            raise ApcError(
                f"Forecasts by {listed(map(repr, as_tuple(by)))} combine several groups, which takes their future "
                "sizes. Pass rows with those, in place of a list of periods."
            )
        return None
    return by


def _refuse_earlier_periods(context: Context, future: pd.DataFrame) -> None:
    """The data start at their first period or, if periods are grouped, where its group does."""
    times, name = context.times, context.times.columns["period"]
    first = times.first["period"]
    start = min(first, grouped(np.array(first), times.groupings["period"]))
    early = times.numbers("period", select(future, [name])) < start
    if early.any():
        raise ApcError(
            f"A forecast goes forward in time, but {name!r} holds {listed(future[name][early].unique())}, before "
            f"the data start in {first:g}. Give the periods themselves, not the number of steps ahead."
        )


def damping_shift(context: Context, rows: pd.DataFrame, damping: float) -> Shift | None:
    """Takes back the part of the net drift that damping removes from each row."""
    if not 0 < finite("damping", damping) <= 1:
        raise ApcError(f"damping must be above 0 and at most 1, not {damping}.")
    if damping == 1:
        return None
    periods = context.times.place(select(rows, context.times.columns.values()))["period"].label
    ahead = (periods - context.last_period).clip(0)
    removed = ahead - damping * (1 - damping**ahead) / (1 - damping)
    drift = context.average.slope("period") + context.average.slope("cohort")
    return Shift(drift[None], -removed[:, None])
