"""Simulate from known truths on the user's own design, refit, and see what the model gets right."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from apcstan.engines import laplace
from apcstan.errors import ApcError
from apcstan.estimands import quantities
from apcstan.estimands.context import Context
from apcstan.estimands.intervals import Interval
from apcstan.estimands.linear import Linear, linear_table
from apcstan.estimands.table import Table, leading, noted
from apcstan.families.base import Parameters
from apcstan.model.cells import Cells
from apcstan.model.design import Design, build
from apcstan.model.restrict import full_rank
from apcstan.model.surface import average_surface, trend_directions
from apcstan.notes import Kind, Note
from apcstan.spec.model import Specification
from apcstan.spec.terms import AXES
from apcstan.spec.values import as_tuple, finite, one_of, whole
from apcstan.workflow import sampling
from apcstan.workflow.mle import maximum_likelihood
from apcstan.workflow.overdispersion import for_sampling
from apcstan.workflow.runner import Pool, run_all
from apcstan.workflow.split import cells_of
from apcstan.workflow.threads import available_cores, one_thread


@dataclass(frozen=True, repr=False)
class Audit:
    """From `apc.audit`.

    Attributes:
        quantities: For each truth and reported quantity: its true value, bias, and coverage.
        summary: For each truth and term: the root mean square of its levels' biases, and their coverage.
    """

    quantities: Table
    summary: Table

    def __repr__(self) -> str:
        return repr(self.summary)


@one_thread()
def audit(
    model: Specification,
    data: pd.DataFrame,
    *,
    replicates: int = 20,
    cohort_slopes: Any = None,
    method: str = "fit",
    prob: float = 0.9,
    interval: str = "hdi",
    seed: int | None = None,
    engine: str = "cmdstan",
    executor: Executor | None = None,
    missing: str = "raise",
    progress: bool = True,
) -> Audit:
    """Bias and coverage of every reported quantity, under truths that the data could never tell apart.

    The truths all have the fitted values of this model on these data, and differ only in how they divide
    the linear trend. So they give the same outcomes, and each refit is scored against all of them.

    Args:
        replicates: How many outcomes to simulate and refit.
        cohort_slopes: The true cohort slope of each truth. By default, the truths have no age slope, no
            period slope, no cohort slope, and a strong cohort slope of either sign.
        method: "fit" to sample, or "mle".
        executor: Where to run the refits; by default, on the local cores.
    """
    one_of("method", method, ("fit", "mle"))
    chosen, seed = Interval(prob, interval), sampling.checked_seed(seed)
    cells = None if model.by else cells_of(model, data, missing, penalised=method == "fit")
    if cells is None or cells.tiers:
        raise ApcError(
            "An audit is of one population. Audit one group's rows, without by= or effects of people."
        )
    # The truth's family is settled once, and no refit tests it again.
    cells = for_sampling(cells)[0] if method == "fit" else cells
    cells = replace(cells, spec=replace(cells.spec, overdispersion=False))
    if model.has_survey_design or cells.sample.sets > 1:
        raise ApcError(
            "An audit simulates one unweighted data set. Pass one, and drop weights, strata and psu."
        )
    if len(cells.layout.times) < 2:
        raise ApcError("An audit needs at least two time terms, so that there is a linear trend to divide.")
    context = Context.of(cells, build(cells, penalised=method == "fit")[1])
    reported = Linear.stacked([quantity.in_summary() for quantity in quantities.reported(context)])
    plane = Design.of(cells, full_rank(cells.assembler.with_plane(), cells.gram))
    approximation = laplace.approximate(plane)
    theta, parameters = approximation.normal(plane)[0], approximation.typical_parameters()
    truths = _truths(cells, plane.coefficients.effects(theta), cohort_slopes)

    settings = sampling.Settings(seed, chains=4, draws=500, engine=engine, cores=1, progress=False)
    refit = partial(
        _refit,
        cells,
        plane.predictors(theta),
        parameters,
        reported,
        chosen,
        settings if method == "fit" else None,
    )
    seeds = np.random.SeedSequence(seed).generate_state(whole("replicates", replicates, 2, 100_000))
    results = run_all(
        "Auditing",
        [partial(refit, int(own)) for own in seeds],
        Pool(executor, available_cores(), settings.chains, progress),
    )
    mean, lower, upper = (
        np.array([values[name] for values, _ in results]) for name in ("mean", "lower", "upper")
    )

    parts = []
    for effects in truths.values():
        true = context.identification.by_convention(reported.weights) @ effects
        slack = 1e-9 * np.abs(true).max()  # for quantities that a restriction fixes
        covered = np.where(np.isnan(mean), np.nan, (lower - slack <= true) & (true <= upper + slack))
        scores = {
            "true": true,
            "bias": pd.DataFrame(mean - true).mean(),
            "coverage": pd.DataFrame(covered).mean(),
        }
        parts.append(
            leading(reported.labels).assign(
                **scores, rests_on=context.identification.rests_on(reported.weights)
            )
        )
    scored = (
        pd.concat(parts, keys=list(truths), names=["truth", None]).reset_index("truth").reset_index(drop=True)
    )
    named = scored["term"].where(scored["term"] != "slope", scored["level"].astype(str) + " slope")
    summary = scored.groupby([scored["truth"], named], sort=False).agg(
        rms_bias=("bias", lambda bias: np.sqrt((bias**2).mean())), coverage=("coverage", "mean")
    )
    notes = [f"Coverage of {chosen.percent} intervals in {replicates} simulated data sets, seed {seed}."]
    if unhealthy := sum(not healthy for _, healthy in results):
        notes.append(Note(f"UNHEALTHY: {unhealthy} of the refits failed their diagnostics.", Kind.WARNING))
    notes += context.assumptions()
    return Audit(noted(scored, notes), noted(summary.reset_index(), notes))


def _truths(cells: Cells, effects: np.ndarray, cohort_slopes: Any) -> dict[str, np.ndarray]:
    layout = cells.layout
    trends = trend_directions(layout, cells.spec.shared)[0]

    def with_slope(axis: str, value: float) -> np.ndarray:
        slope = layout.in_predictors(average_surface(layout).slope(axis))
        return effects + trends @ np.linalg.lstsq(slope @ trends, value - slope @ effects)[0]

    truths = {}
    if cohort_slopes is None:
        truths = {f"no {axis} slope": with_slope(axis, 0) for axis in AXES}
        strong = float(f"{cells.assembler.large_effect / np.ptp(cells.sample.axes['cohort'].exact):.1g}")
        cohort_slopes = [-strong, strong]
    slopes = [finite("A cohort slope", value) for value in as_tuple(cohort_slopes)]
    return truths | {f"cohort slope {value:g}": with_slope("cohort", value) for value in slopes}


def _refit(
    cells: Cells,
    eta: np.ndarray,
    parameters: Parameters,
    reported: Linear,
    interval: Interval,
    settings: sampling.Settings | None,
    seed: int,
    cores: int,
) -> tuple[pd.DataFrame, bool]:
    outcome, cell = cells.family.simulate(np.random.default_rng(seed), cells.outcome, eta, parameters)
    simulated = replace(cells, outcome=outcome, rows=cells.rows.take(cell), examples=cells.examples[cell])
    if settings is None:
        return linear_table(maximum_likelihood(simulated, "newton", quasi=False), reported, interval), True
    fit = sampling.sample(simulated, replace(settings, seed=seed, cores=cores))
    return linear_table(fit, reported, interval), fit.diagnostics.ok
