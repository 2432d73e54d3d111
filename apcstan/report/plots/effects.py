"""Plots of what a fit estimates: its curves, drifts and forecasts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from apcstan.errors import ApcError
from apcstan.estimands.bounds import Bounds
from apcstan.estimands.context import Context
from apcstan.estimands.curves import effects
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.intervals import EQUAL_TAILED, Interval
from apcstan.estimands.rates import rate_panel
from apcstan.model.mappers import OverNames
from apcstan.model.tiers import Role
from apcstan.report.plots import marks, panels, style, wording
from apcstan.report.plots.panels import Panel
from apcstan.spec.values import as_tuple

MOST_NAMES = 60


def plot_effects(
    fit: FittedModel,
    term: str,
    *,
    assume: Any = None,
    bounds: Bounds | None = None,
    prob: float = 0.9,
    interval: str = "hdi",
    by: str | None = None,
    group: Any = None,
    category: Any = None,
    ax: Axes | None = None,
    figure: Figure | None = None,
) -> Axes | Figure:
    """One term's curve and band, with a panel for each group and logit. One panel returns its axes.

    Args:
        assume: A just-identifying assumption, under which to draw the whole curve.
        bounds: From `fit.bounds`, to draw the set of curves that they allow, at their own probability.
        by: Columns of groups, or one with a varying slope, for each group's time effect. For many
            groups, see `plot_groups`.
        group, category: The groups of a varying slope, and the logits, to show; by default all.
        ax: Axes to draw all the curves in, with a legend.
    """
    drawn, notes = effect_panels(
        fit, term, assume, bounds, Interval(prob, interval), MOST_NAMES, by, group=group, category=category
    )
    return style.axes_or_figure(panels.draw(drawn, notes, ax, figure))


def plot_drifts(
    fit: FittedModel,
    *,
    prob: float = 0.9,
    interval: str = EQUAL_TAILED,
    allow_prior: bool = False,
    category: Any = None,
    ax: Axes | None = None,
    figure: Figure | None = None,
) -> Axes | Figure:
    """The local drift at each age against the net drift, from `fit.rate_panel`, with a panel for each logit."""
    context, tables = fit.context, rate_panel(fit, prob, interval=interval, allow_prior=allow_prior)
    unit = "% change" if context.family.has_rates else wording.scale(context)
    y = f"{unit} per unit of {context.times.columns.get('period', 'period')}"
    local, net = (
        list(panels.split(panels.chosen(table, category=category), category=partial(logit_title, context)))
        for table in (tables.local_drifts, tables.net_drift)
    )
    notes = [
        *tables.local_drifts.notes,
        "The level dashed line and its band are the net drift:",
        *tables.net_drift.notes,
        *wording.scale_notes(context),
    ]
    axes = panels.draw(
        [Panel(rows, title, "age", y, scale="drift") for title, rows in local], notes, ax, figure
    )
    for place, (_, rows) in enumerate(net):
        own, (mean, lower, upper) = axes[place % len(axes)], rows[["mean", "lower", "upper"]].iloc[0]
        colour = style.PALETTE[place % len(style.PALETTE)] if len(axes) < len(net) else style.PALETTE[1]
        if np.isfinite(mean):
            own.axhspan(lower, upper, color=colour, alpha=0.15, linewidth=0)
            own.axhline(mean, color=colour, linestyle="--", linewidth=1, label="net drift")
    return style.axes_or_figure(axes)


def effect_panels(
    fit: FittedModel,
    name: str,
    assume: Any,
    bounds: Bounds | None,
    interval: Interval,
    most_names: int,
    by: str | None = None,
    **wanted: Any,
) -> tuple[list[Panel], list[str]]:
    """A term's panels, and their notes. Unordered levels are named if there are at most `most_names`."""
    context, layout = fit.context, fit.context.layout
    if name in [tier.name for tier in context.tiers if tier.role == Role.TERM]:
        return _of_a_tier(fit, name, interval, most_names)
    if fit.parts and not layout.is_time(name):
        raise ApcError(f"Each separate group has its own {name!r}. Plot that of fit.group(...).")
    term = None if layout.is_time(name) else layout.curve(name)
    time, multiplier = (term.time, term.multiplier) if term else (name, None)
    mark: Callable[..., Artist]
    mark, notes = marks.curve, wording.scale_notes(context)
    if bounds is None:
        table = effects(fit, name, interval.probability, interval.kind, assume=assume, by=by)
    elif assume is not None:
        raise ApcError("Pass assume= for one curve or bounds= for a set of them, not both.")
    else:
        table, mark = bounds.effects(time or name), marks.identified_set
        if not by and not set(table.get("group", [""])) <= set(multiplier.labels if multiplier else [""]):
            of = f", of={name!r}" if multiplier else ""
            raise ApcError(f"These bounds are not about {name!r}. Make them with fit.bounds(...{of}).")
        notes.append("The dark band runs from least to most, and the light one from lower to upper.")
        if np.isinf(table[["lower", "upper"]]).any(axis=None):
            notes.append("A band that runs off the panel is unbounded.")
    if table["lower"].isna().any():
        notes.append("Levels with no estimate are left blank.")

    is_whole = assume is not None or bounds is not None
    x, y = time or name, wording.with_scale(_what(context, name, is_whole), context)
    if term and isinstance(term.main, OverNames):
        mark, x, y = marks.dots, y, name
        if len(term.main.levels) > most_names:
            table = table.sort_values("mean", ascending=False).assign(level="")
            notes.append(
                f"The {len(term.main.levels):,} levels of {name!r} are unnamed, in order of their effects."
            )
    column = ", ".join(as_tuple(by)) or (
        multiplier.column if multiplier and multiplier.reference is not None else None
    )
    parts = panels.split(
        panels.chosen(_with_group(table, by), **wanted),
        category=partial(logit_title, context),
        group=lambda own: f"{column}: {own}" if column else str(own),
    )
    return [Panel(rows, title, x, y, mark, name) for title, rows in parts], [*table.notes, *notes]


def _with_group(table: pd.DataFrame, by: Any) -> pd.DataFrame:
    columns = list(as_tuple(by))
    if len(columns) < 2:
        return table.rename(columns=dict.fromkeys(columns, "group"))
    return table.assign(group=table[columns].astype(str).agg(", ".join, axis=1))


def _of_a_tier(
    fit: FittedModel, name: str, interval: Interval, most_names: int
) -> tuple[list[Panel], list[str]]:
    table = effects(fit, name, interval.probability, interval.kind).sort_values("mean", ascending=False)
    labels = table[table.columns[: table.columns.get_loc("mean")]].drop(columns="category", errors="ignore")
    names = labels.astype(str).agg(", ".join, axis=1) if len(table) <= most_names else ""
    parts = panels.split(table.assign(level=names), category=partial(logit_title, fit.context))
    x = wording.with_scale("departure", fit.context)
    return [Panel(rows, title, x, name, marks.dots, name) for title, rows in parts], list(table.notes)


def _what(context: Context, name: str, is_whole: bool) -> str:
    """What a curve's values are. `is_whole` says that an assumption has given it its line."""
    layout = context.layout
    if layout.is_time(name):
        return "nonlinear part" if context.trend_is_open and not is_whole else "effect"
    multiplier = layout.curve(name).multiplier
    if multiplier is None:
        return "effect"
    what = "slope" if multiplier.reference is None else f"gap from {multiplier.reference}"
    if is_whole:
        return what
    if context.spec.conventions == 1 and layout.varying(multiplier.column)[0].name != name:
        return f"change in the {what}"
    return f"{what}, less its trend" if context.identification.is_open(name) else what


def logit_title(context: Context, logit: Any) -> str:
    return wording.category_title(context.coding.outcome, logit)
