"""The command that prints, writes and draws one of a saved fit's results."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import apcstan as apc
from apcstan.cli.arguments import DataFile, Force, SavedFit, TableFile
from apcstan.cli.inputs import files_of_fits, load_with_rows
from apcstan.cli.printing import show_table
from apcstan.errors import ApcError, suggestion
from apcstan.files import atomic, claim

if TYPE_CHECKING:
    import pandas as pd

    from apcstan.estimands.table import Table
    from apcstan.workflow.fits import Result

PANEL = (
    "net_drift",
    "local_drifts",
    "longitudinal_age",
    "cross_sectional_age",
    "period_ratios",
    "cohort_ratios",
    "tests",
)
# The options that each result takes, beside --by and --prob.
OPTIONS = {
    "summary": (),
    "slopes": ("reference",),
    "effects": ("over", "reference"),
    "gaps": ("over", "reference"),
    "ranks": ("of", "standard"),
    "standardised": ("standard",),
    "check": ("over",),
    **dict.fromkeys(PANEL, ()),
}
NEED_ROWS = ("standardised", "check", "longitudinal_age", "cross_sectional_age")


def show(
    saved: SavedFit,
    result: Annotated[str, typer.Argument(help=f"One of {', '.join(OPTIONS)}.")],
    by: Annotated[list[str] | None, typer.Option(help="A column of groups; repeat it for several.")] = None,
    over: Annotated[str | None, typer.Option(help="age, period or cohort; for effects, any term.")] = None,
    reference: Annotated[
        list[str] | None, typer.Option(help="The group to compare with, for each --by.")
    ] = None,
    of: Annotated[
        str | None, typer.Option(help="What to rank: level, or a slope such as 'period + cohort'.")
    ] = None,
    standard: Annotated[
        Path | None, typer.Option(help="A file with two columns: ages, and their population.")
    ] = None,
    level: Annotated[
        list[str] | None,
        typer.Option(help="Show only this level, such as a year or a slope; it may be repeated."),
    ] = None,
    prob: Annotated[float, typer.Option(help="The probability within each interval.")] = 0.9,
    plot: Annotated[Path | None, typer.Option(help="Also draw the groups, as .png, .pdf or .svg.")] = None,
    grid: Annotated[bool, typer.Option("--grid", help="Draw curves as small multiples.")] = False,
    polygons: Annotated[
        Path | None, typer.Option(help="A file of the areas' outlines, to draw a map.")
    ] = None,
    data: DataFile = None,
    table: TableFile = None,
    force: Force = False,
) -> None:
    """Print one of a saved fit's results, for the whole or by group."""
    if result not in OPTIONS:
        raise ApcError(f"Unknown result {result!r}. {suggestion(result, OPTIONS)}")
    given: dict[str, Any] = {"over": over, "reference": reference, "of": of, "standard": standard}
    for name, value in given.items():
        if value is not None and name not in OPTIONS[result]:
            raise ApcError(f"{result} takes no --{name}.")
    if plot and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ApcError(f"Can't write a plot as {plot.name}. End its name in .png, .pdf or .svg.")
    if (grid or polygons) and not plot:
        raise ApcError("--grid and --polygons say how to draw, so they need --plot.")
    claim(force, plot, table=table, inputs=[*files_of_fits([saved], data), standard, polygons])
    needs_rows = result in NEED_ROWS or standard or data
    fit = load_with_rows(saved, data) if needs_rows else apc.load(saved)
    if reference:
        given["reference"] = reference[0] if len(reference) == 1 else tuple(reference)
    found = _result(fit, result, by or [], prob, given | {"standard": standard and _standard(standard)})
    if level:
        found = _at_levels(found, level)
    show_table(found, table)
    if plot:
        _draw(found, plot, grid, polygons)


def _result(fit: Result, result: str, by: list[str], prob: float, given: dict[str, Any]) -> Table:
    over, standard, reference = given["over"], given["standard"], given["reference"]
    if result == "effects" and over is None:
        raise ApcError("effects needs --over, such as --over cohort.")
    if result == "standardised" and standard is None:
        raise ApcError("standardised needs --standard, a file with ages and their population.")
    columns = by[0] if len(by) == 1 else by or None
    results: dict[str, Callable[[], Table]] = {
        "summary": lambda: fit.summary(prob, by=columns),
        "slopes": lambda: fit.slopes(prob, by=columns, reference=reference),
        "effects": lambda: fit.effects(over, prob, by=columns, reference=reference),
        "gaps": lambda: fit.gaps(over, prob, by=columns, reference=reference),
        "ranks": lambda: fit.ranks(
            given["of"] or "level" if standard is None else standard, prob, by=columns
        ),
        "standardised": lambda: fit.standardised(standard, prob, by=columns),
        "check": lambda: fit.check([*by, over or "period"] if by else over or "period", prob),
    }
    return results[result]() if result in results else getattr(fit.rate_panel(prob, by=columns), result)


def _at_levels(found: Table, wanted: list[str]) -> Table:
    import pandas as pd

    from apcstan.data.matching import known_places

    if "level" not in found:
        raise ApcError("This result has no levels, so leave out --level.")
    known = found["level"].unique().tolist()
    places = known_places(pd.Series(wanted, name="--level"), known)
    return found[found["level"].isin([known[place] for place in places])]


def _standard(path: Path) -> pd.Series:
    frame = apc.read(path)
    if frame.shape[1] != 2:
        raise ApcError(
            f"A standard has two columns, ages and their population, but {path} has {frame.shape[1]}."
        )
    return frame.set_index(frame.columns[0]).iloc[:, 0]


def _draw(found: Table, path: Path, grid: bool, polygons: Path | None) -> None:
    from matplotlib.figure import Figure

    from apcstan.io.readers.polygons import read_polygons

    figure = Figure()
    if polygons:
        apc.plot_map(found, read_polygons(polygons), figure=figure)
    elif "level" in found and found["level"].dtype.kind in "iuf":
        apc.plot_groups(found, "grid" if grid else "overlay", figure=figure)
    else:
        apc.plot_ranks(found, figure=figure)
    with atomic(path) as temporary:
        figure.savefig(temporary, dpi=200)
    typer.echo(f"Wrote {path}", err=True)
