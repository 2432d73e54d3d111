"""Send rows to the fits that predict them. A fit of separate groups has one for each, and any other is its own."""

from collections.abc import Iterator

import numpy as np

from apcstan.data.columns import select
from apcstan.estimands.combined import surface_map
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.population import Population, Shift
from apcstan.model.tiers import known_groups

SEED_STRIDE = 1_000_003  # between the parts' seeds, so that their new levels and outcomes are independent


def by_part(
    fit: FittedModel, population: Population
) -> Iterator[tuple[int, FittedModel, np.ndarray, Population]]:
    """Each part that has rows: its place, its fit, the places of its rows, and those rows."""
    if not fit.parts or fit.context.populations is None:
        yield 0, fit, np.arange(len(population.frame)), population
        return
    labels = fit.context.populations.labels
    part_of = known_groups(labels, select(population.frame, labels))
    order = np.argsort(part_of, kind="stable")
    for place, rows in enumerate(np.split(order, np.cumsum(np.bincount(part_of))[:-1])):
        if len(rows):
            part, shift = fit.parts[place], population.shift
            size, copies = (
                None if own is None else own[rows] for own in (population.size, population.copies)
            )
            if shift:
                shift = Shift(
                    shift.functions @ surface_map(fit.context.layout, part.context), shift.amounts[rows]
                )
            own = population.take(rows)
            yield place, part, rows, Population(own.frame, own.weight, own.group, shift, size, copies)
