"""Whether another kind of term would describe a time's effect much better.

Each level gets a partial residual: its fitted effect, plus the step that its own rows would take it. Those
are about normal, with known variances, so the marginal likelihood of any smoothing prior is a short sum.
"""

import numpy as np
import pandas as pd
from scipy import linalg

from apcstan.estimands import observed
from apcstan.estimands.context import Context
from apcstan.estimands.draws import Draws
from apcstan.estimands.predictor import Predictor
from apcstan.model.term import CurveTerm
from apcstan.notes import Note
from apcstan.spec.structure import Structure
from apcstan.terms.iid import Exchangeable
from apcstan.terms.walk import SecondOrderWalk

CLEAR_GAIN = 2.0  # in log marginal likelihood; 2 * 2 is the 2.3% point for one more variance
SDS = np.r_[0, np.geomspace(0.01, 10, 25)]  # as multiples of the partial residuals' spread
FEWEST_LEVELS, MOST_LEVELS = 8, 400


def better_terms(context: Context, frame: pd.DataFrame, draws: Draws) -> list[Note]:
    """A note for each time whose smoothing term the data clearly reject."""
    layout, notes = context.layout, []
    if draws.has_estimate or layout.distinct_predictors > 1 or context.spec.psu or context.tiers:
        return []
    for term in layout.time_terms:
        structure, has_company = (
            term.main.curve.structure,
            any(term.name in other.folds for other in layout.terms),
        )
        if not structure.penalised or has_company or not FEWEST_LEVELS <= term.width <= MOST_LEVELS:
            continue
        values, variances = _partial_residuals(context, frame, draws.centre(), term)
        own, column = (
            _log_evidence(term, [structure], values, variances),
            context.times.columns.get(term.name),
        )
        if (
            not structure.ordered
            and _log_evidence(term, [structure, SecondOrderWalk()], values, variances) > own + CLEAR_GAIN
        ):
            notes.append(
                f"The {term.name} effects change smoothly, which an exchangeable term ignores. It shrinks sparse "
                f"levels too far, and so biases the slopes. Use {term.name}=apc.rw2(...)."
            )
        elif (
            structure.ordered
            and column
            and _log_evidence(term, [structure, Exchangeable()], values, variances) > own + CLEAR_GAIN
        ):
            notes.append(
                f"The {term.name} effects have one-off shocks, which {structure.kind} smooths over, so its "
                f"intervals are too narrow. Add terms=[apc.iid({column!r})]."
            )
    return [Note(text) for text in notes]


def _partial_residuals(
    context: Context, frame: pd.DataFrame, centre: Draws, term: CurveTerm
) -> tuple[np.ndarray, np.ndarray]:
    (sample, outcome), predictor = observed.read(context, frame), Predictor.of(context, centre, frame)
    parameters = {name: value.item() for name, value in centre.parameters.items()}
    eta, level = predictor.rows.predict(predictor.effects[:, 0]), predictor.rows.lookup(term.name).index
    scores, informations = context.family.derivatives(outcome, eta, parameters)
    # With cutpoints, one effect moves all the predictors together.
    each = np.sum([values * (1 if j == k else 2) for (j, k), values in informations.items()], axis=0)
    mass = sample.frequency * sample.weight
    score, information, noise = (
        np.bincount(level, values, term.width)
        for values in (mass * scores.sum(0), mass * each, mass * sample.weight * each)
    )
    information = information.clip(1e-9 * information.max())
    fitted = centre.effects[0, context.layout.entries[term.name]]
    return fitted + score / information, np.maximum(noise, information) / information**2


def _log_evidence(
    term: CurveTerm, structures: list[Structure], values: np.ndarray, variances: np.ndarray
) -> float:
    """Of the sum of these priors, at its best sds, with a free constant and line."""
    positions, errors = term.main.positions, np.sqrt(variances)
    line = np.column_stack([np.ones(len(values)), positions - positions.mean()]) / errors[:, None]
    contrasts = np.linalg.svd(line)[0][:, 2:].T / errors  # free of the line, and with independent unit errors
    roots = [contrasts @ structure.prior_root(positions, positions)[0] for structure in structures]
    seen, best = contrasts @ values, -np.inf
    sds = SDS * np.sqrt(np.cov(values, aweights=1 / variances))
    first, second = roots[0] @ roots[0].T, roots[-1] @ roots[-1].T
    for sd in sds if roots[1:] else [0]:  # of the second prior
        base = np.eye(len(seen)) + sd**2 * second
        sizes, axes = linalg.eigh(first, base)
        growth = 1 + np.outer(sds**2, sizes.clip(0))
        misfit = np.linalg.slogdet(base)[1] + (np.log(growth) + (seen @ axes) ** 2 / growth).sum(1)
        best = max(best, -misfit.min() / 2)
    return best
