"""What all plots share: colours, users' text, panels and captions."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, ScalarFormatter

from apcstan.errors import ApcError

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
DASHES = ["-", "--", "-.", ":"]  # so that lines differ in print too
GREY = "#666666"
MOST_PANELS = 48
ONE_PANEL, SMALL_PANEL = (6.0, 3.6), (2.8, 2.2)  # inches
CAPTION: dict[str, Any] = {"fontsize": 7, "color": "#444444"}
CAPTION_LETTERS, CAPTION_LINE = 18, 0.125  # letters to the inch, and inches to the line


def literal(text: Any, width: int = 1000, lines: int | None = None) -> str:
    """Users' text, wrapped, with dollar signs that Matplotlib won't read as mathematics."""
    return textwrap.fill(str(text), width, max_lines=lines, placeholder=" …").replace("$", r"\$")


def new_panels(
    heights: list[float],
    notes: Iterable[str],
    figure: Figure | None = None,
    *,
    columns: int | None = None,
    width: float = SMALL_PANEL[0],
) -> list[Axes]:
    """Axes of these heights above a caption. A figure that still has the default size is resized to fit."""
    count = len(heights)
    columns = min(count, columns or (2 if count == 4 else 3 if count <= 12 else 4))
    rows = [max(heights[first : first + columns]) for first in range(0, count, columns)]
    if figure is None:
        from matplotlib import pyplot  # only here, so that a caller's own figure needs no backend

        figure = pyplot.figure()
    elif figure.axes:
        raise ApcError("This plot fills a whole figure, so pass an empty one as figure=.")
    resize = np.allclose(figure.get_size_inches(), rcParams["figure.figsize"])
    across = max(columns * width, ONE_PANEL[0]) if resize else figure.get_figwidth()
    text = _caption(notes, across)
    if resize:
        figure.set_size_inches(across, sum(rows) + CAPTION_LINE * len(text.splitlines()) + 0.15)
    figure.set_layout_engine("constrained")
    if text:
        figure.supxlabel(text, x=0.01, ha="left", **CAPTION)
    grid = figure.add_gridspec(len(rows), columns, height_ratios=rows)
    return [_plain(figure.add_subplot(grid[place])) for place in range(count)]


def new_axes(
    ax: Axes | None,
    notes: Sequence[str],
    figure: Figure | None = None,
    size: tuple[float, float] = ONE_PANEL,
) -> Axes:
    """The given axes, or new ones. Either way the notes stand beneath."""
    if ax is None:
        lines = len(_caption(notes, 0.8 * size[0]).splitlines())
        ax = new_panels([size[1] + CAPTION_LINE * lines], [], figure, width=size[0])[0]
    elif figure is not None:
        raise ApcError("Pass ax= or figure=, not both.")
    text = _caption(notes, ax.bbox.width / ax.figure.dpi)
    below_label = ("axes fraction", ax.xaxis.label)
    ax.annotate(text, (0, 0), (0, -6), below_label, "offset points", va="top", **CAPTION)
    return _plain(ax)


def axes_or_figure(axes: list[Axes]) -> Axes | Figure:
    return axes[0] if len(axes) == 1 else figure_of(axes[0])


def figure_of(ax: Axes) -> Figure:
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure


def label(ax: Axes, x: Any = "", y: Any = "", title: Any = "") -> None:
    across, up = ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi
    letters = max(int(12 * across), 28)
    ax.set_xlabel(literal(x, letters, 2), fontsize=9)
    ax.set_ylabel(literal(y, max(int(13 * up), 28), 3), fontsize=9)
    if title != "":
        ax.set_title(literal(title, letters, 4), fontsize=9, loc="left")


def legend(owner: Axes | Figure, entries: Mapping[Any, Any], **options: Any) -> None:
    """Labels are passed outright, since Matplotlib skips those it collects that start with an underscore."""
    names = [literal(name, 32, 3) for name in entries]
    owner.legend(list(entries.values()), names, frameon=False, fontsize=8, **options)


def time_ticks(axis: Axis, levels: Any) -> None:
    """Ages and years as people write them: 1972, never 1972.5 or +1.97e3."""
    whole = bool(np.all(np.asarray(levels, float) % 1 == 0) or np.ptp(levels) > 5)
    axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1))
    formatter = ScalarFormatter(useOffset=False)
    formatter.set_scientific(False)
    axis.set_major_formatter(formatter)


def log_ticks(axis: Axis, ratio: float) -> None:
    """Plain numbers on a log scale whose ends differ by this ratio."""
    steps = (1,) if ratio > 300 else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=steps) if ratio > 10 else MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter("{x:,.10g}")
    axis.set_minor_formatter(NullFormatter())


def colour_bar(axes: list[Axes], colours: ScalarMappable, name: str, **options: Any) -> Colorbar:
    bar = axes[0].figure.colorbar(colours, ax=axes if len(axes) > 1 else axes[0], aspect=30, **options)
    bar.set_label(literal(name, 50, 2), fontsize=9)
    bar.ax.tick_params(labelsize=8)
    return bar


def zero_line(ax: Axes, *, upright: bool = False, at: float = 0) -> None:
    (ax.axvline if upright else ax.axhline)(at, color=GREY, linewidth=0.6, zorder=1)


def _caption(notes: Iterable[str], inches: float) -> str:
    """A warning comes first, on lines of its own."""
    unique, width = list(dict.fromkeys(notes)), max(int(inches * CAPTION_LETTERS), 20)
    warnings = [note for note in unique if "UNHEALTHY" in note]
    rest = " ".join(note for note in unique if note not in warnings)
    return "\n".join(literal(part, width) for part in [*warnings, rest] if part)


def _plain(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=8)
    return ax
