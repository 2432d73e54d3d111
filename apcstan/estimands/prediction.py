"""Predictions for new rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from apcstan.data.columns import amounts, check_frame, select
from apcstan.data.sample import Data
from apcstan.errors import ApcError
from apcstan.estimands import quantities
from apcstan.estimands.average import weighted_sums
from apcstan.estimands.context import Context
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.groups import with_rows
from apcstan.estimands.intervals import EQUAL_TAILED, Interval, summarise_values, wild_notes
from apcstan.estimands.parts import SEED_STRIDE, by_part
from apcstan.estimands.population import Population, Shift
from apcstan.estimands.predictor import Predictor
from apcstan.estimands.table import Table, noted
from apcstan.spec.values import as_tuple, one_of

SCALES = {
    "link": "The linear predictor",
    "mean": "The expected outcome",
    "outcome": "A new outcome, with its own randomness",
}


def predict(
    fit: FittedModel,
    new: pd.DataFrame,
    scale: str = "mean",
    prob: float = 0.9,
    *,
    interval: str = EQUAL_TAILED,
    by: Any = None,
    combine: str = "total",
    seed: int = 0,
) -> Table:
    """Predict rows, under their own index. Levels that the fit never saw are drawn from their priors.

    Args:
        scale: "link", "mean" or "outcome". The last two are multiplied by any exposure or trials in
            `new`. Outcomes with several categories get a row for each.
        by: Columns of `new`, to combine the predictions within their groups. Rows count by the model's
            frequencies and survey weights, if `new` has those columns.
        combine: "total", or "mean" for each person or unit of exposure.
    """
    return prediction_table(fit, new, scale, Interval(prob, interval), by, combine, seed)


def predict_draws(fit: FittedModel, new: pd.DataFrame, scale: str = "mean", *, seed: int = 0) -> np.ndarray:
    """The draws behind `predict`, shaped (draw, row), or (draw, row, category) if there are several."""
    places, chunks = zip(*_by_row(fit, new_rows(fit.context, new, scale), scale, seed), strict=True)
    values = np.concatenate(chunks, axis=1)
    values = values[:, np.argsort(np.concatenate(places))] if fit.parts else values
    return (values[..., 0] if values.shape[-1] == 1 else values)[fit.distribution.has_estimate :]


def fitted(fit: FittedModel, data: Data | None = None) -> pd.Series | pd.DataFrame:
    """Each row's expected outcome, or its probability of each category, under the data's index."""
    context, frame = fit.context, with_rows(fit, data).fitted_rows(None)[0]
    eta = np.empty((len(context.layout.predictors), len(frame)))
    for _, part, rows, own in by_part(fit, Population.of(frame, np.ones(len(frame)))):
        eta[:, rows] = next(Predictor.of(part.context, part.all_draws().centre(), own.frame).by_draw())
    means = context.family.mean(eta)
    if len(means) > 1:
        return pd.DataFrame(means.T, frame.index, list(context.categories))
    size = context.spec.size_column
    return pd.Series(means[0] * (amounts(frame[size]) if size else 1), frame.index, name="fitted")


def new_rows(context: Context, new: pd.DataFrame, scale: str, shift: Shift | None = None) -> Population:
    """Each row as a group of its own, with any exposure or trials."""
    one_of("scale", scale, SCALES)
    check_frame(new)
    name = context.spec.size_column
    size = amounts(select(new, [name])[name]) if name and (name in new or scale == "outcome") else None
    return Population(new, np.ones(len(new)), np.arange(len(new)), shift, size)


def prediction_table(
    fit: FittedModel,
    new: pd.DataFrame,
    scale: str,
    interval: Interval,
    by: Any,
    combine: str,
    seed: int,
    shift: Shift | None = None,
    notes: Sequence[str] = (),
) -> Table:
    context, rows = fit.context, new_rows(fit.context, new, scale, shift)
    one_of("way to combine", combine, ("total", "mean"))
    what, size = SCALES[scale], context.spec.size_column
    if size and size not in new and scale != "link":
        what += f", for one unit of {size!r}"
    if by is None:
        index, chunks = new.index, _by_row(fit, rows, scale, seed)
    elif scale == "link":
        raise ApcError("Linear predictors don't add up. Use by= with scale='mean' or 'outcome'.")
    else:
        index, grouped, how = _grouped(context, rows, by, combine)
        sums = weighted_sums(fit, grouped, len(index), scale, seed)
        chunks, what = iter([(np.arange(len(index)), sums)]), f"{what}, {how}"
    has_estimate, labels, summaries = fit.distribution.has_estimate, _categories(context, scale), []
    for places, values in chunks:
        summary = summarise_values(values.reshape(len(values), -1), has_estimate, interval, True)
        summaries.append(summary.set_axis(places.repeat(len(labels) or 1)))
    table = pd.concat(summaries).sort_index(kind="stable")
    table.index = index.repeat(len(labels) or 1)
    if labels:
        table.insert(0, "category", list(labels) * len(index))
    hidden = ["Rows that are all NaN have no estimate."] if table["median"].isna().any() else []
    notes = [*fit.notes(interval), f"{what}.", *notes, *hidden, *wild_notes(table)]
    return noted(table if by is None else table.reset_index(), notes)


def _by_row(
    fit: FittedModel, rows: Population, scale: str, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A few rows at a time: their places, and their values shaped (draw, row, category)."""
    for place, part, places, own in by_part(fit, rows):
        context, draws, own_seed = part.context, part.all_draws(), seed + place * SEED_STRIDE
        first_cutpoint = context.identification.by_convention(quantities.intercept(context).weights[:1])
        for some, values in Predictor.of(context, draws, own.frame, own_seed).on_scale(own, scale, own_seed):
            if scale == "link" and context.layout.has_cutpoints:  # the latent mean
                values = values[..., :1] + (draws.effects @ first_cutpoint.T)[:, None]
            yield places[some], values


def _grouped(context: Context, rows: Population, by: Any, combine: str) -> tuple[pd.Index, Population, str]:
    """The groups' labels, the rows as they count within them, and that in words."""
    spec, new, ones = context.spec, rows.frame, np.ones(len(rows.frame))
    groups = select(new, as_tuple(by)).groupby(list(as_tuple(by)), observed=True)
    group = groups.ngroup().to_numpy()
    copies, weight = (
        amounts(select(new, [name])[name]) if name and name in new else ones
        for name in (spec.counts, spec.weights)
    )
    how = "as a total over each group's rows"
    if combine == "mean":
        totals = np.bincount(group, weight * copies * (ones if rows.size is None else rows.size))
        weight = weight / np.where(totals > 0, totals, np.nan)[group]
        how = f"as each group's mean for one {f'unit of {spec.size_column!r}' if spec.size_column else 'person'}"
    for name in filter(None, [spec.counts, spec.weights]):
        how += (
            f", weighted by {name!r}"
            if name in new
            else f", though these rows have no column {name!r} to weigh by"
        )
    return groups.size().index, Population(new, weight, group, rows.shift, rows.size, copies), how


def _categories(context: Context, scale: str) -> tuple[Any, ...]:
    layout = context.layout
    if scale == "link":
        return layout.predictors if layout.by_category else ()
    return context.categories if layout.predictors != ("",) else ()
