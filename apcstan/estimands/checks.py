"""Predictive checks: observed averages over age, period or cohort, against simulated ones."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from apcstan.data.labels import as_labels
from apcstan.data.sample import Data, Sample
from apcstan.estimands import observed
from apcstan.estimands.advice import better_terms
from apcstan.estimands.by_group import by_group
from apcstan.estimands.context import Context
from apcstan.estimands.draws import Draws
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.groups import with_rows
from apcstan.estimands.intervals import EQUAL_TAILED, Interval, summarise_draws, wild_notes
from apcstan.estimands.predictor import Predictor
from apcstan.estimands.table import Table, crossed, leading, noted
from apcstan.families.base import Outcome
from apcstan.notes import Note
from apcstan.spec.values import one_of

REPLICATES = 500


@by_group()
def check(
    fit: FittedModel,
    by: str = "period",
    prob: float = 0.9,
    *,
    interval: str = EQUAL_TAILED,
    seed: int = 0,
    data: Data | None = None,
) -> Table:
    """A posterior predictive check of the mean outcome by "age", "period" or "cohort".

    Its notes give the dispersion of counts, and name a better term for any time that clearly needs one.
    With columns of groups in `by`, as in ["sex", "age"], each group is checked by itself.
    """
    fit, notes = with_rows(fit, data), list[str]()
    each = [(own.context, own.fitted_rows(None), own.draws_by_set(REPLICATES)) for own in fit.parts or [fit]]
    if not fit.parts:
        notes += better_terms(fit.context, each[0][1][0], each[0][2][0])
    notes += fit.cautions()
    if (dispersion := fit.context.dispersion) and not dispersion.notes():
        notes.append(Note(f"There is no sign of overdispersion: {dispersion}."))
    return predictive_check(each, by, Interval(prob, interval), seed, notes)


def predictive_check(
    each: Sequence[tuple[Context, list[pd.DataFrame], list[Draws]]],
    by: str,
    interval: Interval,
    seed: int,
    notes: Sequence[str],
) -> Table:
    """`each` has, for every part of a fit, its context, and its rows and draws in every imputed set."""
    rng, context = np.random.default_rng(seed), each[0][0]
    samples = [[observed.read(own, frame) for frame in frames] for own, frames, _ in each]
    one_of("time to check by", by, samples[0][0][0].axes)
    points = np.unique(np.concatenate([sample.axes[by].grouped for part in samples for sample, _ in part]))
    seen, simulated = [], []
    for number in range(len(samples[0])):
        parts = [
            _totals(own, *read[number], draws[number], by, points, rng)
            for (own, _, draws), read in zip(each, samples, strict=True)
        ]
        size, totals, replicates = (np.sum(values, axis=0) for values in zip(*parts, strict=True))
        simulated.append((replicates / size.clip(1e-300)).reshape(len(replicates), -1))
        seen += [(totals / size.clip(1e-300)).ravel()] * len(replicates)
    actual, replicated = np.array(seen), np.concatenate(simulated)
    index = {"category": context.categories} if actual.shape[1] > len(points) else {}
    index["level"] = as_labels(points)
    table = crossed(index)
    table = table.assign(observed=actual.mean(0)).join(
        summarise_draws(replicated, interval, with_median=True)
    )
    table["p"] = np.mean(replicated > actual, axis=0) + np.mean(replicated == actual, axis=0) / 2
    note = (
        f"The mean outcome at each {by}: observed, and in {len(replicated)} simulated data sets, with "
        f"{interval} intervals. p is the share of those above the observed value."
    )
    result = noted(leading(table), [" ".join([note, *wild_notes(table)]), *notes])
    result.attrs["by"] = by
    return result


def _totals(
    context: Context,
    sample: Sample,
    by_row: Outcome,
    draws: Draws,
    by: str,
    points: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At each point: the rows' size, their observed totals by category, and those simulated in each draw."""
    family, outcome = context.family, by_row.times(sample.frequency)
    level, simulated = np.searchsorted(points, sample.axes[by].grouped), []
    weights = sparse.csr_array(
        (sample.weight, (np.arange(len(level)), level)), shape=(len(level), len(points))
    )
    for place, eta in enumerate(Predictor.of(context, draws, sample.frame).by_draw()):
        if place >= draws.has_estimate:
            parameters = {name: values[place, 0] for name, values in draws.parameters.items()}
            new, rows = family.simulate(rng, outcome, eta, parameters)
            simulated.append(family.totals(new) @ weights[rows])
    return family.size(outcome) @ weights, family.totals(outcome) @ weights, np.array(simulated)
