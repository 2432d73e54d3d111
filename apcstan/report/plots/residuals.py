"""Pearson residuals of the cells of the Lexis grid."""

import numpy as np

from apcstan.data.sample import Data
from apcstan.estimands import observed
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.groups import with_rows
from apcstan.estimands.parts import by_part
from apcstan.estimands.population import Population
from apcstan.estimands.predictor import Predictor
from apcstan.report.plots.grid import Grid


def pearson_residuals(
    fit: FittedModel, data: Data | None, width: float | None
) -> tuple[Grid, np.ndarray, list[str]]:
    """The grid, its residuals shaped (category, age, period), and notes on them."""
    context, family = fit.context, fit.context.family
    sample, outcome = observed.read(context, with_rows(fit, data).fitted_rows(None)[0])
    size = family.size(outcome)
    mean, variance = np.empty((2, *family.totals(outcome).shape))
    for _, part, rows, own in by_part(fit, Population.of(sample.frame, size)):
        centre, scale = part.draws_by_set()[0].centre(), getattr(part.method, "dispersion", None) or 1
        mean[:, rows] = family.mean(next(Predictor.of(part.context, centre, own.frame).by_draw()))
        variance[:, rows] = scale * part.context.family.variance(mean[:, rows], size[rows], centre.parameters)

    grid, mass = Grid.lexis(sample, family, outcome, width), sample.frequency * sample.weight
    spread = np.sqrt(grid.sums(variance * mass * sample.weight))
    gap = grid.sums((family.totals(outcome) - size * mean) * mass)
    at = "maximum-likelihood estimate" if fit.distribution.has_estimate else "posterior mean of the effects"
    notes = [
        f"Each cell's observed less fitted total, over its sd, at the {at}. No assumption that just "
        "identifies the trend changes these.",
    ]
    if context.sets > 1:
        notes.append("The rows are those of the first imputed set.")
    notes += fit.cautions()
    return grid, gap / np.where(spread > 0, spread, np.nan), notes
