"""The one way that outcomes are averaged: predict each row of a population, weigh it, and add within groups.

Margins, standardised rates and grouped predictions differ only in the populations that they pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from apcstan.data.sample import Data
from apcstan.estimands.context import Context
from apcstan.estimands.draws import Draws
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.groups import with_rows
from apcstan.estimands.intervals import Interval, summarise_values
from apcstan.estimands.parts import SEED_STRIDE, by_part
from apcstan.estimands.population import Population, merged_rows
from apcstan.estimands.predictor import Predictor
from apcstan.model.directions import without_rounding
from apcstan.model.identification import weakest
from apcstan.notes import Note


@dataclass(frozen=True)
class Averages:
    """Draws of some averages, which know what they rest on.

    Attributes:
        values: Shaped (draw, group, category). Under maximum likelihood the first draw is the estimate.
        weights: Each group's average linear predictor, as weights on one predictor's entries, with the
            context that they belong to; for each part of the fit that has rows.
        unseen: Whether each group has rows at levels that were drawn from a prior.
        is_difference: Whether these compare two populations.
    """

    values: np.ndarray
    weights: dict[int, tuple[Context, np.ndarray]]
    unseen: np.ndarray
    is_difference: bool = False

    def __sub__(self, other: Averages) -> Averages:
        weights = self.weights | other.weights
        for part in self.weights.keys() & other.weights.keys():
            context, own = self.weights[part]
            weights[part] = context, without_rounding(own - other.weights[part][1], own)
        return Averages(self.values - other.values, weights, self.unseen | other.unseen, is_difference=True)

    def caveats(self) -> list[Note]:
        each = self.weights.values()
        return [note for context, own in each for note in context.caveats(context.layout.in_predictors(own))]

    def rests_on(self) -> np.ndarray:
        """For each group."""
        by_predictor = np.concatenate(
            [
                context.identification.rests_on(
                    context.layout.in_predictors(own), exact_only=not self.is_difference
                )
                for context, own in self.weights.values()
            ]
        )
        of_new_levels = np.where(self.unseen, "prior", "data")
        of_rows = np.where(np.isnan(self.values).any((0, 2)), "nothing", "data")
        each = np.vstack([by_predictor.reshape(-1, len(self.unseen)), of_new_levels, of_rows])
        return np.array([weakest(group) for group in each.T], object)

    def table(self, fit: FittedModel, labels: pd.DataFrame, interval: Interval) -> pd.DataFrame:
        """A row for each group, which `labels` name, and each category of the outcome."""
        labels = labels.assign(rests_on=self.rests_on())
        if self.values.shape[-1] > 1:
            labels = labels.merge(pd.DataFrame({"category": fit.context.categories}), how="cross")
        values = summarise_values(
            self.values.reshape(len(self.values), -1), fit.distribution.has_estimate, interval
        )
        return labels.drop(columns="rests_on").join(values).assign(rests_on=labels["rests_on"])


def average(
    fit: FittedModel, populations: Sequence[Population], groups: int, most: int | None = None
) -> Averages:
    """The expected outcome, times each row's weight and added within its group.

    Args:
        populations: One for each imputed set, to go with that set's draws.
        most: How many draws to use; by default all.
    """
    values, unseen = [], np.zeros(groups, bool)
    weights: dict[int, tuple[Context, np.ndarray]] = {}
    draws: dict[int, list[Draws]] = {}
    for number, whole in enumerate(populations):
        sums: np.ndarray | float = 0.0
        for place, part, _, population in by_part(fit, whole):
            if place not in draws:
                draws[place] = part.draws_by_set(most)
            predictor = Predictor.of(
                part.context, draws[place][number], population.frame, place * SEED_STRIDE
            )
            sums = sums + _weighted_sums(predictor, population, groups)
            shares = _shares(population, groups)
            own = predictor.summed_weights(shares)
            if population.shift:
                own += shares @ population.shift.amounts @ population.shift.functions
            weights[place] = (
                part.context,
                own / len(populations) + (weights[place][1] if place in weights else 0),
            )
            unseen |= np.bincount(population.group, predictor.unseen, groups) > 0
        values.append(np.asarray(sums))
    if fit.distribution.has_estimate:
        values = [np.mean([own[:1] for own in values], axis=0), *(own[1:] for own in values)]
    return Averages(np.concatenate(values), weights, unseen)


def weighted_sums(
    fit: FittedModel, population: Population, groups: int, scale: str, seed: int = 0, most: int | None = None
) -> np.ndarray:
    """Of new rows' predictions, with at most this many draws, shaped (draw, group, category)."""
    total: np.ndarray | float = 0.0
    for place, part, _, own in by_part(fit, population):
        draws, own_seed = part.all_draws(), seed + place * SEED_STRIDE
        predictor = Predictor.of(part.context, draws.at_most(most or len(draws)), own.frame, own_seed)
        total = total + _weighted_sums(predictor, own, groups, scale, own_seed)
    return np.asarray(total)


def _weighted_sums(
    predictor: Predictor, population: Population, groups: int, scale: str = "mean", seed: int = 0
) -> np.ndarray:
    shares, sums = _shares(population, groups).tocsc(), None
    for rows, values in predictor.on_scale(population, scale, seed):
        if sums is None:
            sums = np.zeros((groups, len(values), values.shape[-1]))
        touched = np.unique(population.group[rows])
        by_row = values.swapaxes(0, 1).reshape(len(rows), -1)
        sums[touched] += (shares[:, rows].tocsr()[touched] @ by_row).reshape(len(touched), *sums.shape[1:])
    assert sums is not None
    return sums.swapaxes(0, 1)


def _shares(population: Population, groups: int) -> sparse.csr_array:
    rows = np.arange(len(population.group))
    return sparse.csr_array((population.weight, (population.group, rows)), shape=(groups, len(rows)))


def fitted_populations(fit: FittedModel, data: Data | None) -> list[Population]:
    """The rows that each imputed set was fitted to, with alike ones merged."""
    if fit.cells and not fit.frames and data is None:
        return list(fit.cells)
    return [merged_rows(fit.context, frame) for frame in with_rows(fit, data).fitted_rows(None)]
