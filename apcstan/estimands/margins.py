"""Average marginal effects, and gaps between groups over time."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from apcstan.data.columns import is_categorical
from apcstan.data.expressions import is_smooth
from apcstan.data.labels import as_labels
from apcstan.data.sample import Data
from apcstan.errors import ApcError, suggestion
from apcstan.estimands.average import Averages, average, fitted_populations
from apcstan.estimands.by_group import by_group
from apcstan.estimands.context import Context
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.intervals import EQUAL_TAILED, Interval
from apcstan.estimands.population import Population
from apcstan.estimands.table import Table, leading, noted
from apcstan.spec.values import one_of

DRAWS = 1000


@by_group()
def marginal_effects(
    fit: FittedModel,
    column: str,
    prob: float = 0.9,
    *,
    interval: str = EQUAL_TAILED,
    by: str | None = None,
    reference: Any = None,
    data: Data | None = None,
) -> Table:
    """How the mean outcome changes with a column, averaged over the fitted rows.

    A categorical or two-valued column gives each level's gap from the reference. One that enters in steps
    gives a finite change, and any other a derivative. For a binary outcome these are changes in probability.

    Args:
        by: "age", "period" or "cohort", to average within each of its levels; or columns of groups.
        data: The fitted rows again, for a loaded fit that was saved without them.
    """
    context, chosen = fit.context, Interval(prob, interval)
    _check_column(context, column)
    populations, labels = _by_time(context, fitted_populations(fit, data), by)
    values = pd.concat([one.frame[column] for one in populations])

    def averaged(each: list[Population]) -> Averages:
        return average(fit, each, len(labels), DRAWS)

    if _is_discrete(context, column, values):
        levels = pd.factorize(values, sort=True)[1].tolist()
        multiplier = context.layout.multipliers.get(column)
        declared = [slope.reference for slope in context.spec.varying if slope.column == column]
        stated = [reference, multiplier and multiplier.reference, *declared, levels[0]]
        reference = next(one for one in stated if one is not None)
        one_of(f"level of {column!r}", reference, levels)
        at = {
            level: averaged([_all_at(context, one, column, level) for one in populations]) for level in levels
        }
        changes = {level: at[level] - at[reference] for level in levels if level != reference}
        what = f"gap from {reference!r} in the mean outcome"
    else:
        step, what = _step(context, column, values)
        ends = [_ends(context, one, column, step, values.max()) for one in populations]
        change = averaged([high for _, high in ends]) - averaged([low for low, _ in ends])
        changes = {column: replace(change, values=change.values / step)}

    table = leading(
        pd.concat(
            [one.table(fit, labels.assign(group=[g] * len(labels)), chosen) for g, one in changes.items()]
        )
    )
    if "category" in table:
        table = table.iloc[np.argsort(pd.factorize(table["category"])[0], kind="stable")].reset_index(
            drop=True
        )
    caveats = [note for change in changes.values() for note in change.caveats()]
    note = f"The average {what}" + (f", among the rows at each {by}." if by else ".")
    return noted(table, [*fit.notes(chosen), note, *caveats])


def _check_column(context: Context, column: str) -> None:
    usable = [*context.coding.inputs, *context.spec.other_columns]
    for time, name in context.times.columns.items():
        is_covariate_only = (
            name in usable and time not in context.spec.time_terms and len(context.layout.times) < 3
        )
        if name == column and not (is_covariate_only and "cohort" not in context.layout.axes):
            raise ApcError(
                f"Changing {column!r} alone would change another time, so that is not identified. See slopes()."
            )
    if column not in usable:
        raise ApcError(f"{column!r} is not a covariate of this model. {suggestion(column, usable)}")


def _by_time(
    context: Context, populations: list[Population], by: str | None
) -> tuple[list[Population], pd.DataFrame]:
    """The populations grouped by the levels of a time, and those levels as labels."""
    axes = [context.times.place(one.frame) for one in populations]
    one_of("time to average by", by, [None, *axes[0]])
    if by is None:
        return [one.grouped(one.group) for one in populations], pd.DataFrame(index=range(1))
    levels = np.unique(np.concatenate([own[by].grouped for own in axes]))
    # An imputed set with no row at some level borrows those of the others, so that every draw has a value.
    pooled = Population.of(
        pd.concat([one.frame for one in populations]), np.concatenate([x.weight for x in populations])
    )
    level = np.searchsorted(levels, np.concatenate([own[by].grouped for own in axes]))
    owner = np.repeat(np.arange(len(populations)), [len(one.frame) for one in populations])
    kept = [
        np.flatnonzero((owner == own) | ~np.isin(level, level[owner == own]))
        for own in range(len(populations))
    ]
    return [pooled.take(rows).grouped(level[rows]) for rows in kept], pd.DataFrame(
        {"level": as_labels(levels)}
    )


def _is_discrete(context: Context, column: str, values: pd.Series) -> bool:
    multiplier, recipes = context.layout.multipliers.get(column), context.coding.recipes.values()
    curves = [curve for curve in context.spec.terms if curve.column == column]
    coded = [factor.expression for recipe in recipes for factor in recipe.factors if factor.levels]
    return (
        is_categorical(values)
        or values.nunique() == 2
        or column in context.spec.group_columns
        or any(column in getattr(curve.structure, "crossed", ()) for curve in context.spec.terms)
        or any(slope.column == column and slope.reference is not None for slope in context.spec.varying)
        or (multiplier is not None and multiplier.reference is not None)
        or any(curve.structure.any_shape and not curve.is_grouped for curve in curves)
        or any(text.replace("`", "").startswith((f"C({column})", f"C({column},")) for text in coded)
    )


def _step(context: Context, column: str, values: pd.Series) -> tuple[float, str]:
    """How far to move a numeric column, and what the result then is, in words."""
    curves = [curve for curve in context.spec.terms if curve.column == column and curve.is_grouped]
    if widths := [curve.width for curve in curves if curve.width]:
        return max(
            widths
        ), f"change in the mean outcome for each unit of {column!r}, over steps of {max(widths):g}"
    recipes = {name: context.coding.recipes[name] for name in context.coding.using(column)}
    expressions = [factor.expression for recipe in recipes.values() for factor in recipe.factors]
    expressions += [name.partition("[")[0] for name, recipe in recipes.items() if not recipe.factors]
    if curves or not all(is_smooth(text) for text in expressions if column in text):
        return 1.0, f"change in the mean outcome when {column!r} rises by 1"
    return 1e-5 * float(values.std()), f"change in the mean outcome for each unit of {column!r}"


def _all_at(context: Context, population: Population, column: str, level: Any) -> Population:
    own = population.frame[column]
    return population.setting(context, {column: pd.Series([level] * len(own), own.index, own.dtype).array})


def _ends(
    context: Context, population: Population, column: str, step: float, highest: float
) -> tuple[Population, Population]:
    """Before and after the step. At the top of a curve's range, it is the step up to the row's own value."""
    low = population.frame[column].to_numpy(float)
    if any(curve.column == column for curve in context.spec.terms):
        low = np.where(low + step > highest, low - step, low)
    return population.setting(context, {column: low}), population.setting(context, {column: low + step})
