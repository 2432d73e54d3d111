"""Plots that question a fit: residuals, predictive checks, sensitivity and comparison."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from apcstan.data.sample import Data
from apcstan.errors import ApcError
from apcstan.estimands.checks import check
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.intervals import EQUAL_TAILED, VALUES
from apcstan.estimands.table import Table
from apcstan.report.plots import panels, style, wording
from apcstan.report.plots.heat_map import heat_maps
from apcstan.report.plots.marks import dots
from apcstan.report.plots.panels import Panel
from apcstan.report.plots.residuals import pearson_residuals
from apcstan.spec.values import positive

LOG_SCALE_RATIO = 1000  # rates over a lifetime, or under a prior, span more than a linear scale shows
RESIDUAL_LIMIT = 4.0  # the same in every plot, so that a good fit looks pale and models compare


def plot_residuals(
    fit: FittedModel,
    *,
    width: float | None = None,
    category: Any = None,
    data: Data | None = None,
    ax: Axes | None = None,
    figure: Figure | None = None,
) -> Axes | Figure:
    """Pearson residuals by age and period, with a map for each category. One map returns its axes.

    Args:
        width, category: As in `plot_lexis`.
        data: The fitted rows again, for a loaded fit that was saved without them.
    """
    context = fit.context
    grid, residuals, notes = pearson_residuals(fit, data, width)
    titles = wording.category_titles(context.coding.outcome, context.categories, len(residuals), category)
    layers = {title: residuals[place] for place, title in titles.items()}
    if (largest := np.nanmax(np.abs(list(layers.values())))) > RESIDUAL_LIMIT:
        notes.append(f"The largest is {largest:.1f} in size, beyond the end of the colour scale.")
    if np.isnan(residuals).any():
        notes.append("Grey cells have no data.")
    colours = colormaps["RdBu_r"].with_extremes(bad="#bbbbbb"), Normalize(-RESIDUAL_LIMIT, RESIDUAL_LIMIT)
    return heat_maps(grid, layers, "Pearson residual", notes, colours, ax, figure, extend="both")


def plot_check(
    fit: FittedModel | Table,
    by: str = "period",
    *,
    prob: float = 0.9,
    interval: str = EQUAL_TAILED,
    seed: int = 0,
    per: float = 100_000,
    category: Any = None,
    data: Data | None = None,
    ax: Axes | None = None,
    figure: Figure | None = None,
) -> Axes | Figure:
    """Observed means against the band of simulated ones, with a panel for each category.

    Args:
        fit: A fit to check, or a table from `fit.check` or `model.prior_check`, which is drawn as it is.
        per: The exposure that a fit's rates refer to.
    """
    if isinstance(fit, FittedModel):
        table, name = (
            check(fit, by, prob, interval=interval, seed=seed, data=data),
            fit.context.coding.outcome,
        )
        y = wording.mean_outcome(fit.context.spec, name, fit.context.categories, positive("per", per))
        if fit.context.spec.exposure:
            table[["observed", "median", *VALUES]] *= per
    elif isinstance(fit, Table) and "observed" in fit:
        table, name, y = fit, "category", "mean outcome"
    else:
        raise ApcError("plot_check takes a fit, or a table from fit.check or model.prior_check.")
    parts = panels.split(
        panels.chosen(table, category=category),
        **dict.fromkeys(table.attrs.get("groups", ()), str),
        category=lambda own: wording.category_title(name, own),
    )
    by = table.attrs.get("by", by)
    drawn = [Panel(rows.assign(mean=rows["median"]), title, by, y, zero=False) for title, rows in parts]
    notes = [
        *table.notes,
        "The band and its median are simulated. Dots are observed, and crosses are those outside it.",
    ]
    axes = panels.draw(drawn, notes, ax, figure)
    for place, panel in enumerate(drawn):
        own, rows = axes[place % len(axes)], panel.rows
        inside = rows["observed"].between(rows["lower"], rows["upper"])
        for kept, marker, size in ((inside, "o", 3), (~inside, "x", 5)):
            own.plot(rows["level"][kept], rows["observed"][kept], marker, color="black", markersize=size)
        if rows["lower"].min() >= 0 and rows["upper"].max() > LOG_SCALE_RATIO * rows["observed"].min() > 0:
            own.set_yscale("log")
    return style.axes_or_figure(axes)


def plot_comparison(table: Table, *, ax: Axes | None = None, figure: Figure | None = None) -> Axes:
    """How far each model of `apc.compare` falls behind the best."""
    if not isinstance(table, Table) or not {"elpd_diff", "aic_diff"} & set(table):
        raise ApcError("plot_comparison takes the table from apc.compare.")
    if "elpd_diff" in table:
        gap, margin, x = table["elpd_diff"], 2 * table["diff_se"], "elpd less the best model's"
        notes = [*table.notes, "Bars reach two standard errors of the difference each way."]
    else:
        gap, margin, x, notes = table["aic_diff"], 0, "AIC less the best model's", list(table.notes)
    rows = pd.DataFrame({"level": table.index, "mean": gap, "lower": gap - margin, "upper": gap + margin})
    return panels.draw([Panel(rows, "", x, "", dots)], notes, ax, figure)[0]
