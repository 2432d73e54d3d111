"""The report's section on groups. It stays short however many there are."""

from dataclasses import dataclass
from functools import partial

import pandas as pd

from apcstan.errors import ApcError
from apcstan.estimands import curves, estimable, gaps, quantities
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.intervals import Interval
from apcstan.estimands.table import Table, noted
from apcstan.report.page.figures import Picture, picture
from apcstan.report.plots.groups import plot_groups, plot_ranks

MOST_LISTED = 12  # groups in a table


@dataclass(frozen=True)
class GroupSection:
    tables: dict[str, Table]  # by title
    pictures: list[Picture]


def describe_groups(fit: FittedModel, interval: Interval) -> GroupSection | None:
    """None if the fit has no groups to compare, or they are private."""
    context, prob, by = fit.context, interval.probability, fit.context.spec.innermost_columns
    if not by or not all(own.context.populations or not own.context.spec.by for own in (fit, *fit.parts)):
        return None
    tables, pictures = {}, []
    try:
        ranks = gaps.ranks(fit, prob=prob)
        tables["The groups' levels"] = _ends(ranks, by)
        pictures.append(picture("The groups from highest to lowest", partial(plot_ranks, ranks)))
    except ApcError as error:
        pictures.append(Picture("The groups' ranks", reason=str(error)))
    if len(context.layout.times) > 1:
        slopes = estimable.slopes(fit, prob, interval=interval.kind, by=by)
        if len(slopes) > 3 * MOST_LISTED:
            drifts = slopes[slopes["level"] == "period + cohort"].sort_values("mean", ascending=False)
            tables["The groups' net drifts"] = _ends(drifts, by)
        else:
            tables["The groups' slopes"] = slopes
    for time in (name for name in quantities.curve_names(context) if context.layout.is_time(name)):
        effects = curves.effects(fit, time, prob, interval.kind, by=by)
        pictures.append(picture(f"Each group's {time} effect", partial(plot_groups, effects)))
    return GroupSection(tables, pictures)


def _ends(table: Table, by: list[str]) -> Table:
    if len(table) <= MOST_LISTED:
        return table
    half = MOST_LISTED // 2
    note = f"These are the first and last {half} of {len(table):,}. Ask the fit for the rest, with by={by}."
    return noted(pd.concat([table[:half], table[-half:]]), [note, *table.notes])
