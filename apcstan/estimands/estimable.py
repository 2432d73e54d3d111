"""Results that no division of the linear trend changes.

Each table says what its rows rest on. Those that rest on nothing are NaN, and so are those that rest on a
prior or on binning, unless `allow_prior` is set.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from apcstan.errors import ApcError, IdentificationError
from apcstan.estimands.by_group import by_group
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.intervals import Interval
from apcstan.estimands.linear import NO_FINDING, Linear, linear_table, withheld, withheld_notes
from apcstan.estimands.quantities import identified_slopes
from apcstan.estimands.table import Table, leading, noted, on_axes
from apcstan.estimands.views import views
from apcstan.model.curves import NamedCurves, named_curves
from apcstan.model.equations import weighted
from apcstan.model.layout import Layout
from apcstan.spec.assumptions import as_weights, weighted_sum


@by_group(differences=True)
def slopes(
    fit: FittedModel,
    prob: float = 0.9,
    *,
    interval: str = "hdi",
    allow_prior: bool = False,
    of: str | None = None,
    by: str | None = None,
) -> Table:
    """The slopes that data can identify: age - cohort, period + cohort (net drift), and their sum.

    Args:
        of: A varying slope, for the trends within it in place of the outcome's.
        by: Columns of groups, or one with a varying slope, for each group's slopes and not their average.
        reference: One of the groups, to give each other's slopes less its own.
    """
    parts, found = [], views(fit.context, of, by)
    for view in found:
        rows = identified_slopes(view.surface)
        labels = view.labels | {"level": list(rows)}
        parts.append(Linear.in_each_predictor(fit.context.layout, np.array(list(rows.values())), labels))
    notes = fit.context.about_time_effects(averaged=not found[0].labels)
    return on_axes(
        _table(fit, Linear.stacked(parts), Interval(prob, interval), allow_prior, notes), "", "slope"
    )


@by_group(differences=True)
def nonlinear(
    fit: FittedModel, term: str, prob: float = 0.9, *, interval: str = "hdi", allow_prior: bool = False
) -> Table:
    """A curve less its mean and its linear trend."""
    context = fit.context
    curves = named_curves(context.layout, term, context.average)
    linear = _by_level(context.layout, curves, curves.levels.labels, curves.nonlinear)
    notes = context.about_time_effects(averaged=context.layout.is_time(term))
    return _table(fit, linear, Interval(prob, interval), allow_prior, notes)


@by_group(differences=True)
def second_differences(
    fit: FittedModel, term: str, prob: float = 0.9, *, interval: str = "hdi", allow_prior: bool = False
) -> Table:
    """A curve's second differences, each named for the last of its three levels.

    On uneven levels each is the change in slope times the smallest gap, so that a line still gives zero.
    """
    curves = named_curves(fit.context.layout, term, fit.context.average)
    linear = _by_level(fit.context.layout, curves, curves.levels.labels[2:], _second_differences(curves))
    return _table(fit, linear, Interval(prob, interval), allow_prior)


@by_group(differences=True)
def canonical(
    fit: FittedModel,
    age: Any = None,
    period: Any = None,
    prob: float = 0.9,
    *,
    interval: str = "hdi",
    allow_prior: bool = False,
) -> Table:
    """Kuang, Nielsen and Nielsen's (2008) parameters: a level, two slopes, and all second differences.

    The level is the predictor at one `age` and `period`, by default those of R's apc package. The
    slopes are the changes from there to the next period, in the same cohort and at the same age.
    """
    layout, surface = fit.context.layout, fit.context.average
    ages, periods = layout.axis("age"), layout.axis("period")
    i = len(ages) // 2 if age is None else ages.find(age)
    j = 1 - len(ages) % 2 if period is None else periods.find(period)
    if i + 1 >= len(ages) or j + 1 >= len(periods):
        raise ApcError("The anchor needs a later age and a later period. Pass an earlier age= or period=.")
    (a, older), (p, later) = ages.labels[i : i + 2], periods.labels[j : j + 2]
    level, aged, younger_cohort = surface.at(
        ages.positions[[i, i + 1, i]], periods.positions[[j, j + 1, j + 1]]
    )
    rows = [level, aged - level, younger_cohort - level]
    terms = ["level", "age slope", "cohort slope"]
    levels = [f"age {a}, period {p}", f"to age {older}, period {later}", f"to age {a}, period {later}"]
    for time in layout.times:
        curves = named_curves(layout, time, surface)
        rows += list(_second_differences(curves)[0])
        terms += [time] * len(curves.levels.labels[2:])
        levels += curves.levels.labels[2:]
    linear = Linear.in_each_predictor(layout, np.array(rows), {"term": terms, "level": levels})
    notes = ["The level is at the covariates' means."] if layout.covariates.names else []
    return _table(fit, linear, Interval(prob, interval), allow_prior, notes)


@by_group(differences=True)
def contrast(
    fit: FittedModel,
    weights: Mapping[Any, float],
    prob: float = 0.9,
    *,
    interval: str = "hdi",
    group: Any = None,
    allow_prior: bool = False,
) -> Table:
    """A weighted sum of effects, such as {("age", 30): 1, ("age", 40): -2, ("age", 50): 1}.

    The keys are as in `apc.restriction`. A contrast that the data don't identify is refused.
    """
    context, stated = fit.context, as_weights(weights)
    rows, names = weighted(context.average, stated, group), [name for name, _, _ in stated]
    multipliers = [
        term.multiplier for term in context.layout.varying() if term.multiplier and term.name in names
    ]
    labels = {"group": multipliers[0].labels if group is None else group} if multipliers else {}
    linear = Linear.in_each_predictor(context.layout, rows, labels | {"level": weighted_sum(stated)})
    table = _table(fit, linear, Interval(prob, interval), allow_prior)
    if table["mean"].isna().any():
        is_chosen = table["rests_on"].isin(NO_FINDING).any()
        raise IdentificationError(
            f"The data don't identify {weighted_sum(stated)}: it changes along a direction that they leave "
            "free. Use weights that a linear trend cancels out of, or make an assumption."
            + (" Pass allow_prior=True to see what the priors or the binning chose." if is_chosen else "")
        )
    return table


def _table(
    fit: FittedModel, linear: Linear, interval: Interval, allow_prior: bool, notes: Sequence[str] = ()
) -> Table:
    context, table = fit.context, withheld(linear_table(fit, linear, interval), allow_prior)
    if context.identification.moves_with_trend(linear.weights):
        notes = [*notes, *context.about_trend(), *context.about_restrictions()]
    notes = [*fit.notes(interval), *notes, *context.caveats(linear.weights), *withheld_notes(table)]
    return noted(leading(table) if "term" in table else table, notes)


def _second_differences(curves: NamedCurves) -> np.ndarray:
    gaps = np.diff(curves.levels.positions)
    return np.diff(np.diff(curves.whole, axis=1) * (gaps.min() / gaps)[:, None], axis=1)


def _by_level(layout: Layout, curves: NamedCurves, levels: tuple[Any, ...], rows: np.ndarray) -> Linear:
    groups = {"group": [group for group in curves.groups for _ in levels]} if curves.groups else {}
    return Linear.in_each_predictor(
        layout, rows.reshape(-1, layout.size), {**groups, "level": levels * len(rows)}
    )
