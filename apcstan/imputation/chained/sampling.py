"""Impute by chained equations: set up the regressions, and run chains until they agree."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from apcstan.convergence import bulk_rhat
from apcstan.errors import ApcError
from apcstan.imputation.chained.chain import EquationChain
from apcstan.imputation.chained.general_terms import general_terms, main_effects
from apcstan.imputation.chained.model_terms import ModelTerms
from apcstan.imputation.chained.outcomes import outcome_regression, transformed_outcome
from apcstan.imputation.chained.predictors import Predictors
from apcstan.imputation.convergence import Convergence
from apcstan.imputation.plan import Plan
from apcstan.imputation.relations import Values
from apcstan.spec.model import Specification

MOST_ITERATIONS = 1000
FIRST_RUN = 48  # iterations of each chain
LEAST_SPACING = 4  # iterations between the sets of one chain, warm-up included
MOST_PREDICTORS = 3000
MOST_ENTRIES = 200_000_000  # of a chain's matrix of predictors


def impute_by_equations(
    plan: Plan,
    model: Specification | None,
    count: int,
    max_iterations: int,
    streams: Sequence[np.random.Generator],
) -> tuple[list[Values], Convergence, list[str]]:
    """`count` imputed sets, whether the chains (one for each stream) converged, and warnings for the user."""
    mains = main_effects(plan)
    transformed, implied_age, cautions = None, None, []
    if model is None:
        others = general_terms(plan, list(mains.values()), [])
    else:
        terms = ModelTerms(model, plan, mains)
        transformed, implied_age = transformed_outcome(model, plan), terms.implied_age
        others = [*general_terms(plan, list(mains.values()), terms.other_times), *terms.blocks]
        if transformed is not None:
            others.append(transformed)
        cautions = [
            f"{name!r} has too many groups, so the imputation leaves out some of their effects. Where much is "
            "missing, the groups will look more alike than they are."
            for name in dict.fromkeys(terms.too_large)
        ]
    predictors = Predictors(plan, mains, others)
    most = min(MOST_PREDICTORS, MOST_ENTRIES // len(plan.data))
    if predictors.width > most:
        raise ApcError(
            f"The imputation would have {predictors.width:,} predictors, and takes {most:,} with "
            f"{len(plan.data):,} rows. Choose fewer columns with columns=, or group the model's times with width=."
        )

    chains = []
    for rng in streams:
        outcome = None if model is None else outcome_regression(model, plan, predictors, transformed)
        chains.append(EquationChain(plan, predictors, outcome, implied_age, rng))
    return *_converged_sets(chains, count, max_iterations), cautions


def _converged_sets(
    chains: Sequence[EquationChain], count: int, max_iterations: int
) -> tuple[list[Values], Convergence]:
    """Double the chains' length until they agree after its first quarter. The sets come from the last run."""
    per_chain = ceil(count / len(chains))
    done, total = 0, min(max(FIRST_RUN, LEAST_SPACING * per_chain), max_iterations)
    traces: list[list[np.ndarray]] = [[] for _ in chains]
    while True:
        keep = np.linspace(max(done, total // 4), total, per_chain + 1)[1:].round()
        sets = []
        for chain, trace in zip(chains, traces, strict=True):
            for iteration in range(done + 1, total + 1):
                chain.advance()
                trace.append(chain.statistics())
                for _ in range(np.sum(keep == iteration)):
                    sets.append(_copy(chain))
        done = total
        rhats = _rhats(np.array(traces)[:, total // 4 :])
        convergence = Convergence(float(rhats.max()), done, chains[0].incomplete[rhats.argmax()].name)
        total = min(2 * total, max_iterations)
        if convergence.ok or total - done < max(LEAST_SPACING * per_chain, done // 4):
            return sets[:count], convergence


def _copy(chain: EquationChain) -> Values:
    """The chain's completed data. Columns that never change are shared, to save memory."""
    changing = [column.name for column in chain.incomplete] + [rule.target for rule in chain.plan.rules]
    return chain.values | {name: chain.values[name].copy() for name in changing}


def _rhats(traces: np.ndarray) -> np.ndarray:
    """Each column's largest R-hat, from traces shaped (chain, iteration, column, statistic)."""
    chains, iterations, columns, _ = traces.shape
    # Rounding error drifts in a statistic that never moves, as when a column's one gap has one likely value.
    flat = traces.reshape(chains, iterations, -1).round(4).astype(np.float32)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(bulk_rhat(flat), nan=1.0).reshape(columns, -1).max(axis=1)
