"""Hold out the last periods, forecast them, and score that against no change."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from apcstan.data.labels import as_labels
from apcstan.data.sample import prepare, with_suppression
from apcstan.errors import ApcError
from apcstan.estimands.average import weighted_sums
from apcstan.estimands.forecasts import damping_shift
from apcstan.estimands.intervals import EQUAL_TAILED, Interval, summarise_draws
from apcstan.estimands.prediction import new_rows
from apcstan.estimands.table import Table, noted
from apcstan.spec.values import whole
from apcstan.workflow.model import Model


def backtest(
    model: Model,
    data: pd.DataFrame,
    holdout: int = 5,
    prob: float = 0.9,
    *,
    interval: str = EQUAL_TAILED,
    damping: float = 1.0,
    missing: str = "raise",
    **options: Any,
) -> Table:
    """Refit without the last `holdout` periods, and forecast the total outcome at each age in them.

    `error` is the sum of the median forecast's absolute errors over ages, for each person or unit of
    exposure. `no_change` is the same for each age's last observed rate, and `ratio` divides the two.
    `coverage` is the share of observed totals inside the forecast intervals. Rows are not weighted.

    Args:
        options: Passed to `Model.fit`.
    """
    model = model.replace(suppressed=with_suppression(model, data).suppressed)
    chosen, sample = Interval(prob, interval), prepare(model, data, missing)
    if len(sample.axes) < 3 or sample.sets > 1:
        raise ApcError("A backtest needs one data set, and a model with its age and period columns.")
    periods, age = np.unique(sample.axes["period"].label), sample.axes["age"].grouped
    period = sample.axes["period"].label
    past = period < periods[-whole("holdout", holdout, 1, len(periods) - 2)]
    fit = model.fit(sample.frame[past], **options)

    family = fit.context.family
    by_row = family.read(model, sample)
    if by_row.categories != fit.context.categories:
        raise ApcError(
            "Some categories of the outcome occur only in the held-out periods. Merge them with others."
        )
    outcome = by_row.times(sample.frequency)
    cells = (
        pd.DataFrame(family.totals(outcome).T).assign(size=family.size(outcome)).groupby([period, age]).sum()
    )
    size = cells.pop("size")
    latest = cells.div(size, axis=0).loc[: period[past].max()].groupby(level=1).last()

    future = np.flatnonzero(~past)
    cell = cells.index.get_indexer(pd.MultiIndex.from_arrays([period[future], age[future]]))
    frame = sample.frame.iloc[future]
    rows = new_rows(fit.context, frame, "outcome", damping_shift(fit.context, frame, damping))
    rows = replace(rows, group=cell, copies=sample.frequency[future])
    totals = weighted_sums(fit, rows, len(cells), "outcome", most=1000)
    forecasts = summarise_draws(totals.reshape(len(totals), -1), chosen, with_median=True)
    lower, median, upper = (
        forecasts[name].to_numpy().reshape(cells.shape) for name in ("lower", "median", "upper")
    )

    unchanged = latest.reindex(cells.index.get_level_values(1)).to_numpy() * size.to_numpy()[:, None]
    scores = (
        pd.DataFrame(
            {
                "error": np.abs(cells - median).sum(axis=1),
                "no_change": np.abs(cells - unchanged).sum(axis=1, skipna=False),
                "covered": ((lower <= cells) & (cells <= upper)).mean(axis=1),
                "size": size,
                "ages": 1,
            }
        )
        .loc[period[~past].min() :]
        .dropna()
    )
    sums = scores.groupby(level=0).sum()
    sums = pd.concat([sums.set_axis(as_labels(sums.index.to_numpy())), sums.sum().to_frame("all").T])
    table = pd.DataFrame({name: sums[name] / sums["size"] for name in ("error", "no_change")})
    table = table.assign(ratio=sums["error"] / sums["no_change"], coverage=sums["covered"] / sums["ages"])
    note = f"Errors in each age's total, per person or exposure, and coverage of {chosen} intervals."
    return noted(table.rename_axis("period"), [note, *fit.cautions()])
