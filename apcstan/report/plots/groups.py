"""Plots of a table of results by group: overlays, small multiples and caterpillars."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from apcstan.errors import ApcError, listed, suggestion
from apcstan.estimands.table import Table
from apcstan.report.plots import marks, panels, style
from apcstan.spec.values import as_tuple, one_of

MOST_WITH_BANDS = 5  # groups in one panel
MOST_NAMED = 60  # rows of a caterpillar
MOST_CELLS = 500  # small multiples
CELL = (0.95, 0.72)  # inches


def plot_groups(
    table: Table,
    layout: str = "overlay",
    *,
    highlight: Any = (),
    category: Any = None,
    ax: Axes | None = None,
    figure: Figure | None = None,
) -> Axes | Figure:
    """Each group's curve, from a table such as `fit.effects("cohort", by="sex")`, `gaps("age")` or `standardised`.

    Args:
        layout: "overlay" draws the curves together, with their bands if there are up to five; "grid" gives each a
            cell, with the others' median behind it.
        highlight: Groups to colour and name, in an overlay of many.
    """
    one_of("layout", layout, ("overlay", "grid"))
    columns, rows = group_columns(table), panels.chosen(pd.DataFrame(table), category=category)
    if "level" not in rows or has_named_levels(rows):
        raise ApcError("These results are not curves over a time. Draw them with apc.plot_ranks.")
    # The column with the most groups makes the curves, and any others make panels.
    inner = max(columns, key=lambda name: rows[name].nunique())
    others = [name for name in (*columns, "category") if name != inner and name in rows]
    parts = list(panels.split(rows.assign(level=rows["level"].astype(float)), **dict.fromkeys(others, str)))
    known, (x, y) = rows[inner].unique().tolist(), table.attrs.get("axes", ("level", "estimate"))
    for name in as_tuple(highlight):
        if name not in known:
            raise ApcError(f"There is no {inner} {name!r} to highlight. {suggestion(name, known)}")
    if layout == "grid":
        return _grid(parts, inner, (x, y), list(table.notes), ax, figure)
    shown = known if len(known) <= MOST_WITH_BANDS else list(as_tuple(highlight))
    notes = [*table.notes, *([f"Each grey line is one {inner}'s mean."] if len(shown) < len(known) else [])]
    axes = new_axes_for(len(parts), notes, ax, figure)
    for own in axes[1:]:
        own.sharey(axes[0])
    for own, (title, part) in zip(axes, parts, strict=True):
        _overlay(own, part, inner, shown)
        mark_no_difference(own, table)
        style.label(own, x, y, title)
    return style.axes_or_figure(axes)


def plot_ranks(
    table: Table, *, category: Any = None, ax: Axes | None = None, figure: Figure | None = None
) -> Axes | Figure:
    """A caterpillar of the groups from highest to lowest, from `fit.ranks()`, `gaps()` or `slopes(by=...)`.

    With over 60 groups, only the first and last five are named.
    """
    columns, rows = group_columns(table), panels.chosen(pd.DataFrame(table), category=category)
    names = rows[columns].astype(str).agg(", ".join, axis=1)
    parts = list(panels.split(rows.assign(name=names), category=str, level=str))
    panels.check_count(len(parts), "the table's rows")
    count, notes = max(len(part) for _, part in parts), list[str](table.notes)
    height = marks.dots_height(pd.Series(names.unique())) if count <= MOST_NAMED else 5.0
    axes = new_axes_for(len(parts), notes, ax, figure, height)
    for own, (title, part) in zip(axes, parts, strict=True):
        part = part.sort_values("mean", ascending=False)
        marks.dots(own, part.assign(level=part["name"] if count <= MOST_NAMED else ""))
        if count > MOST_NAMED:
            _name_the_ends(own, part["name"][part["mean"].notna()].tolist())
        mark_no_difference(own, table, upright=True)
        style.label(own, table.attrs.get("axes", ("", "estimate"))[1], f"{listed(columns)} ({count})", title)
    return style.axes_or_figure(axes)


def group_columns(table: Any) -> list[str]:
    if not isinstance(table, Table) or not table.attrs.get("groups") or "mean" not in table:
        raise ApcError("This takes a table of results by group, such as fit.slopes(by=...) or fit.gaps().")
    if table.empty:
        raise ApcError("The table has no rows to draw.")
    return list(table.attrs["groups"])


def has_named_levels(rows: pd.DataFrame) -> bool:
    """As slopes have, where a time's are numbers."""
    return "level" in rows and bool(pd.to_numeric(rows["level"], errors="coerce").isna().any())


def new_axes_for(
    count: int, notes: list[str], ax: Axes | None, figure: Figure | None, height: float = 0.0
) -> list[Axes]:
    panels.check_count(count, "category=, or the table's rows")
    if ax is None:
        width, usual = style.ONE_PANEL if count == 1 else (3.6, 3.0)
        return style.new_panels([height or usual] * count, notes, figure, width=width)
    if count > 1:
        raise ApcError(f"These results make {count} panels. Choose one's rows, or leave out ax=.")
    return [style.new_axes(ax, notes, figure)]


def mark_no_difference(ax: Axes, table: Table, upright: bool = False) -> None:
    """At 1 for ratios and at 0 for effects, if that is in sight."""
    value, (low, high) = (
        float(table.attrs.get("is_ratio", False)),
        ax.get_xlim() if upright else ax.get_ylim(),
    )
    if low < value < high:
        style.zero_line(ax, upright=upright, at=value)


def _overlay(ax: Axes, rows: pd.DataFrame, column: str, shown: list[Any]) -> None:
    curves = dict(list(rows.groupby(column, sort=False)))
    behind = [own[["level", "mean"]].to_numpy(float) for name, own in curves.items() if name not in shown]
    ax.add_collection(LineCollection(behind, colors=style.GREY, linewidths=0.5, alpha=0.35))
    ax.autoscale_view()
    style.time_ticks(ax.xaxis, rows["level"])
    lines = {name: marks.curve(ax, curves[name], place) for place, name in enumerate(shown) if name in curves}
    if lines:
        style.legend(ax, lines)


def _name_the_ends(ax: Axes, names: list[str]) -> None:
    """In the corners that a sorted caterpillar leaves empty."""
    first, last = ("\n".join(style.literal(name, 30, 1) for name in own) for own in (names[:5], names[-5:]))
    ax.text(0.02, 0.98, f"Highest:\n{first}", transform=ax.transAxes, va="top", fontsize=7)
    ax.text(0.98, 0.02, f"Lowest:\n{last}", transform=ax.transAxes, ha="right", fontsize=7)


def _grid(
    parts: list[tuple[str, pd.DataFrame]],
    column: str,
    labels: Any,
    notes: list[str],
    ax: Axes | None,
    figure: Figure | None,
) -> Axes:
    """Cells within one axes, which draws hundreds in a second. Any panels become series within each cell."""
    rows = pd.concat([part for _, part in parts])
    names = rows[column].unique().tolist()
    if len(names) > MOST_CELLS or len(parts) > MOST_WITH_BANDS:
        raise ApcError(
            f"A grid holds {MOST_CELLS} groups, with {MOST_WITH_BANDS} curves in each. Choose fewer rows."
        )
    across = math.ceil(math.sqrt(len(names) * 0.8)) if len(names) > 4 else len(names)
    down, zoom = math.ceil(len(names) / across), max(1.0, 6 / across)
    (x_low, x_high), (y_low, y_high) = (
        rows["level"].agg(["min", "max"]),
        (rows["lower"].min(), rows["upper"].max()),
    )
    notes = [
        *notes,
        f"Every cell runs from {x_low:g} to {x_high:g} in {labels[0]}, and from {y_low:.3g} to {y_high:.3g} in "
        f"{labels[1]}. The dotted line is the median over the groups.",
    ]
    size = (across * CELL[0] * zoom, down * CELL[1] * min(zoom, 2.5) + 0.3)
    own = (
        style.new_axes(ax, notes, figure)
        if ax
        else style.new_panels([size[1]], notes, figure, width=size[0])[0]
    )

    def in_cell(name: Any, x: Any, y: Any) -> np.ndarray:
        row, place = divmod(names.index(name), across)
        shares = (
            (np.asarray(x, float) - x_low) / (x_high - x_low),
            (np.asarray(y, float) - y_low) / (y_high - y_low),
        )
        return np.column_stack([place + 0.04 + 0.92 * shares[0], -row - 0.97 + 0.75 * shares[1]])

    drawn = {}
    for series, (title, part) in enumerate(parts):
        colour, median = style.PALETTE[series], part.groupby("level")["mean"].median()
        each = [(name, one.dropna(subset="mean")) for name, one in part.groupby(column, sort=False)]
        bands = [
            in_cell(n, np.r_[g["level"], g["level"][::-1]], np.r_[g["lower"], g["upper"][::-1]])
            for n, g in each
        ]
        own.add_collection(PolyCollection(bands, facecolors=colour, alpha=0.25, linewidths=0))
        medians = [in_cell(name, median.index, median) for name, _ in each]
        own.add_collection(LineCollection(medians, colors=colour, linewidths=0.5, linestyles=":"))
        means = [in_cell(name, one["level"], one["mean"]) for name, one in each]
        drawn[title] = own.add_collection(LineCollection(means, colors=colour, linewidths=0.9))
    for name in names:
        corners = in_cell(name, [x_low, x_low, x_high], [y_high, y_low, y_low])
        own.plot(*corners.T, color="#cccccc", linewidth=0.5)
        left, top = corners[0]
        own.text(left, top, style.literal(name, int(19 * zoom), 1), va="bottom", fontsize=min(5.5 * zoom, 9))
    own.set(xlim=(0, across), ylim=(-down, 0))
    own.set_axis_off()
    if len(parts) > 1:
        style.legend(own, drawn, loc="lower right", bbox_to_anchor=(1, 1), ncols=len(parts))
    return own
