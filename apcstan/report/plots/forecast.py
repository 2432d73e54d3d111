"""Fitted values and their forecasts over periods."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from apcstan.data.labels import lower_bounds
from apcstan.errors import ApcError
from apcstan.estimands import observed
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.forecasts import forecast
from apcstan.estimands.groups import population_labels
from apcstan.estimands.intervals import EQUAL_TAILED
from apcstan.estimands.table import crossed
from apcstan.report.plots import panels, style, wording
from apcstan.report.plots.grid import Grid, Groups
from apcstan.report.plots.panels import Panel
from apcstan.spec.values import as_tuple, positive

MOST_AGES = 6


def plot_forecast(
    fit: FittedModel,
    future: Any,
    *,
    ages: Any = None,
    total: bool = False,
    scale: str = "mean",
    prob: float = 0.9,
    interval: str = EQUAL_TAILED,
    damping: float = 1.0,
    per: float = 100_000,
    category: Any = None,
    seed: int = 0,
    ax: Axes | None = None,
    figure: Figure | None = None,
) -> Axes | Figure:
    """A forecast with its band, in a panel for each age and category. One panel returns its axes.

    Args:
        future: A list of periods, which is drawn after the fitted ones; or rows, as in `fit.forecast`.
        ages: The ages to show; by default up to six, evenly spread.
        total: Add the rows up within each period, as for a population's number of cases.
        per: The exposure that rates refer to, if `future` has none.
    """
    context, spec = fit.context, fit.context.spec
    if not {"age", "period"} <= context.times.columns.keys():
        raise ApcError("A forecast needs a model that names its age and period columns.")
    age, period, name = context.times.columns["age"], context.times.columns["period"], context.coding.outcome
    given = isinstance(future, pd.DataFrame)
    if total and not given:
        raise ApcError(
            "A total needs rows to add up. Pass a DataFrame with each age and period's population."
        )
    rows = future if given else _every_cell(fit, future)
    if spec.by and not given:
        labels = population_labels(fit)
        if len(labels) > 1:
            raise ApcError(
                "This draws one population's forecast. Pass fit.group(...), or rows with total=True."
            )
        rows = rows.merge(labels, how="cross")
    if not total and {age, period} <= set(rows):  # fit.forecast says what is missing
        rows = _at_ages(rows, age, ages)
        if rows.duplicated([age, period]).any():
            raise ApcError("Some rows share an age and period. Keep one of each, or pass total=True.")
    y = wording.mean_outcome(spec, name, context.categories, positive("per", per))
    if total or (spec.exposure or spec.trials) in rows:
        y = name
    elif spec.exposure:
        rows = rows.assign(**{spec.exposure: per})
    table = forecast(
        fit, rows, scale, prob, interval=interval, damping=damping, by=period if total else None, seed=seed
    )

    times = table[period if total else "period"].reset_index(drop=True)
    shown = table.reset_index(drop=True).assign(
        level=_numbers(times, "period"), mean=table["median"].to_numpy()
    )
    parts = panels.split(
        panels.chosen(shown, category=category).sort_values("level", kind="stable"),
        age=lambda own: f"age {own}",
        category=lambda own: wording.category_title(name, own),
    )
    y = wording.scale(context) if scale == "link" else y
    drawn = [Panel(own, title, "period", y, zero=False) for title, own in parts]
    with_dots = not given and bool(fit.frames) and context.family.has_rates and scale != "link"
    notes = [*table.notes, "The curve is the median, and the dotted line marks the last period of the data."]
    if with_dots:
        notes.append("Black dots are observed.")
    axes = panels.draw(drawn, notes, ax, figure)
    for own in axes:
        own.axvline(context.last_period, color=style.GREY, linestyle=":", linewidth=0.8)
    if with_dots:
        sample, outcome = observed.read(context, fit.frames[0])
        grid = Grid(Groups.of(sample, "age"), Groups.of(sample, "period"))
        rates = grid.means(sample, context.family, outcome)[0] * (per if spec.exposure else 1)
        for place, panel in enumerate(drawn):
            seen = rates[context.layout.axis("age").find(panel.rows["age"].iloc[0])]
            axes[place % len(axes)].plot(grid.columns.edges[:-1], seen, "o", color="black", markersize=2.5)
    return style.axes_or_figure(axes)


def _every_cell(fit: FittedModel, future: Any) -> pd.DataFrame:
    layout, columns = fit.context.layout, fit.context.times.columns
    past = layout.axes["period"].labels if "period" in layout.axes else ()
    ahead = _numbers(pd.Series(as_tuple(future), name="future"), "period")
    grid = {columns["age"]: layout.axis("age").labels, columns["period"]: np.union1d(past, ahead)}
    return crossed(grid)


def _at_ages(rows: pd.DataFrame, column: str, ages: Any) -> pd.DataFrame:
    if ages is None:
        known = rows[column].unique()
        ages = known[np.unique(np.linspace(0, len(known) - 1, MOST_AGES).round().astype(int))]
    return panels.chosen(rows, **{column: ages})


def _numbers(times: pd.Series, axis: str) -> np.ndarray:
    """Labels such as 1975-79 stand for their lower bounds."""
    return lower_bounds(times if times.dtype.kind in "iufM" else times.astype("category"), axis)
