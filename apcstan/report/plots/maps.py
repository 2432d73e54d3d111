"""A map of one result for each area."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from apcstan.data.matching import UNSEEN, match_labels
from apcstan.errors import ApcError, listed
from apcstan.estimands.table import Table
from apcstan.report.plots import panels, style
from apcstan.report.plots.groups import group_columns, has_named_levels, new_axes_for
from apcstan.spec.neighbours import by_area
from apcstan.spec.values import one_of

MOST_MAPS = 12


def plot_map(
    table: Table,
    polygons: Any,
    value: str = "mean",
    *,
    level: Any = None,
    category: Any = None,
    ax: Axes | None = None,
    figure: Figure | None = None,
) -> Axes | Figure:
    """Colour each area by a table of results by group, with a map for each of its levels and other groups.

    Args:
        polygons: A GeoDataFrame that names its areas in the same column as the table.
        value: The table's column to show.
        level, category: Those to show; by default all.
    """
    columns, rows = group_columns(table), panels.chosen(pd.DataFrame(table), level=level, category=category)
    one_of("column to map", value, rows.select_dtypes("number").columns)
    if not hasattr(polygons, "dissolve"):
        raise ApcError(
            f"polygons must be a GeoDataFrame, as geopandas.read_file gives, not a {type(polygons).__name__}."
        )
    column = next(
        (name for name in reversed(columns) if name in [*polygons, polygons.index.name]), columns[-1]
    )
    areas = by_area(polygons, column)
    rows = rows.assign(_area=match_labels(rows[column], areas.index.tolist()))
    if (rows["_area"] == UNSEEN).any():
        unknown = rows[column][rows["_area"] == UNSEEN].unique()
        raise ApcError(
            f"The polygons have no {column} {listed(map(repr, unknown), 20)}. Spell them as the data do."
        )
    others = [name for name in (*columns, "category", "level") if name != column]
    parts = list(panels.split(rows, **dict.fromkeys(others, str)))
    if len(parts) > MOST_MAPS:
        raise ApcError(
            f"That makes {len(parts)} maps, and a figure holds {MOST_MAPS}. Choose some with level=."
        )
    notes = list[str](table.notes)
    if min(part[value].notna().sum() for _, part in parts) < len(areas):
        notes.append("Grey areas have no estimate.")
    axes = new_axes_for(len(parts), notes, ax, figure, 5.0 if len(parts) == 1 else 3.4)
    what = table.attrs.get("axes", ("", "estimate"))[1]
    # Named levels, as of slopes, are different quantities, so each has a scale of its own.
    is_named = has_named_levels(rows)
    by_scale = defaultdict(list)
    for own, (title, part) in zip(axes, parts, strict=True):
        by_scale[part["level"].iloc[0] if is_named else None].append((own, part))
        style.label(own, title=title)
        own.set_axis_off()
    for maps in by_scale.values():
        colours = _colours(
            pd.concat(part[value] for _, part in maps), value, table.attrs.get("is_ratio", False)
        )
        for own, part in maps:
            values = part.set_index("_area")[value].reindex(range(len(areas))).to_numpy(float)
            fills = colours.to_rgba(np.ma.masked_invalid(values))
            areas.plot(ax=own, color=fills, edgecolor="#888888", linewidth=0.3)
        _key([own for own, _ in maps], colours, what if value == "mean" else f"{value} ({what})")
    return style.axes_or_figure(axes)


def _key(axes: list[Axes], colours: ScalarMappable, name: str) -> None:
    bar = style.colour_bar(axes, colours, name, shrink=0.7)
    if isinstance(colours.norm, LogNorm):
        top = colours.get_clim()[1]
        digits = 2 if top > 1.5 else 3 if top > 1.05 else 4
        ticks = [float(f"{top**power:.{digits}g}") for power in (-0.8, -0.4, 0, 0.4, 0.8)]
        bar.set_ticks(ticks, labels=[f"{tick:g}" for tick in ticks])
        bar.minorticks_off()


def _colours(values: pd.Series, name: str, is_ratio: bool) -> ScalarMappable:
    """Diverging about no difference, where the values lie on both sides of it."""
    is_estimate, low, high = name in ("mean", "lower", "upper"), values.min(), values.max()
    norm, scheme = Normalize(low, high), "viridis"
    if is_estimate and is_ratio and low < 1 < high:
        norm, scheme = LogNorm(1 / max(high, 1 / low), max(high, 1 / low)), "RdBu_r"
    elif is_estimate and low < 0 < high:
        norm, scheme = Normalize(-max(high, -low), max(high, -low)), "RdBu_r"
    return ScalarMappable(norm, colormaps[scheme].with_extremes(bad="#cccccc"))
