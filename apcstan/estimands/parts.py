"""Send rows to the fits that predict them. A fit of separate groups has one for each, and any other is its own."""

from collections.abc import Iterator

import numpy as np

from apcstan.data.columns import refuse_rows, select
from apcstan.data.matching import UNSEEN, known_places
from apcstan.estimands.combined import surface_map
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.population import Population, Shift
from apcstan.model.tiers import places_among

SEED_STRIDE = 1_000_003  # between the parts' seeds, so that their new levels and outcomes are independent


def by_part(
    fit: FittedModel, population: Population
) -> Iterator[tuple[int, FittedModel, np.ndarray, Population]]:
    """Each part that has rows: its place, its fit, the places of its rows, and those rows."""
    if not fit.parts or fit.context.populations is None:
        yield 0, fit, np.arange(len(population.frame)), population
        return
    labels = fit.context.populations.labels
    frame = select(population.frame, labels)
    for name in labels:
        known_places(frame[name], labels[name].unique().tolist())
    part_of = places_among(labels, frame)
    refuse_rows(
        frame.iloc[:, 0], part_of == UNSEEN, "has a group that the fit never saw", "Leave those rows out."
    )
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
