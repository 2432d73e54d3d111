"""DIC and leave-one-out cross-validation, from the draws, a few rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from apcstan.data.columns import distinct_rows
from apcstan.data.sample import Data
from apcstan.errors import ApcError
from apcstan.estimands import arviz, observed
from apcstan.estimands.context import Context
from apcstan.estimands.diagnostics import HIGH_PARETO_K
from apcstan.estimands.draws import Draws
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.groups import with_rows
from apcstan.estimands.parts import by_part
from apcstan.estimands.population import Population
from apcstan.estimands.predictor import Predictor

POOLED_DRAWS, LEAST_DRAWS_PER_SET = 4000, 500
STEADY_WEIGHTS = 0.9  # importance weights this efficient have no tail to smooth


@dataclass(frozen=True)
class Dic:
    """Stegmueller's section 2.5: the mean deviance, plus pD, its excess over the deviance at the mean."""

    deviance: float
    pD: float
    dic: float
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return "\n".join(
            [f"Deviance {self.deviance:,.1f}, pD {self.pD:.1f}, DIC {self.dic:,.1f}", *self.notes]
        )


@dataclass(frozen=True)
class Loo:
    """Pareto-smoothed leave-one-out cross-validation, with one respondent left out at a time.

    Attributes:
        elpd, se, p_loo: The expected log predictive density, its standard error, and the effective parameters.
        pointwise: By row: `elpd` for each of its `count` respondents, their `weight`, and `pareto_k`, which
            is NaN where the importance weights were too even to need smoothing.
    """

    elpd: float
    se: float
    p_loo: float
    pointwise: pd.DataFrame
    notes: tuple[str, ...] = ()

    @property
    def unreliable(self) -> int:
        """How many rows have a Pareto k above 0.7."""
        return int((self.pointwise["pareto_k"] > HIGH_PARETO_K).sum())

    def __repr__(self) -> str:
        lines = [f"elpd {self.elpd:,.1f} (se {self.se:.1f}), p_loo {self.p_loo:.1f}"]
        if self.unreliable:
            lines.append(
                f"UNRELIABLE: {self.unreliable:,} rows have a Pareto k above {HIGH_PARETO_K}, so elpd is too high."
            )
        return "\n".join([*lines, *self.notes])


def total_and_error(pointwise: pd.DataFrame, values: np.ndarray) -> tuple[float, float]:
    """The sum of some pointwise values over respondents, and its standard error."""
    count, weighted = pointwise["count"].to_numpy(), pointwise["weight"].to_numpy() * values
    deviations = weighted - np.average(weighted, weights=count)
    return float(count @ weighted), float(np.sqrt(count @ deviations**2))


class _Likelihood:
    """The log-likelihood of each distinct kind of row in one data set."""

    def __init__(self, context: Context, frame: pd.DataFrame) -> None:
        self.context, self.frame = context, frame
        self.sample, self.outcome = observed.read(context, frame)
        columns = [
            np.asarray(frame[name])
            for name in context.columns
            if name
            not in (
                context.spec.counts,
                context.spec.weights,
                context.spec.strata,
                context.spec.psu,
                context.spec.waves,
            )
        ]
        self.kind, self.examples = distinct_rows(columns, len(frame))

    def chunks(self, draws: Draws) -> Iterator[np.ndarray]:
        """Shaped (draw, kind)."""
        for rows, eta in Predictor.of(self.context, draws, self.frame).chunks(self.examples):
            yield self.context.family.log_likelihood(self.outcome.take(rows), eta, draws.parameters)

    def deviance(self, draws: Draws) -> float:
        by_kind = np.concatenate([values.mean(0) for values in self.chunks(draws)])
        return float(-2 * by_kind[self.kind] @ (self.sample.frequency * self.sample.weight))


def _thinned(draws_by_set: list[Draws]) -> list[Draws]:
    """Sets share the Monte Carlo error of their average, so each needs only its share of the draws."""
    each = max(POOLED_DRAWS // len(draws_by_set), LEAST_DRAWS_PER_SET)
    return draws_by_set if len(draws_by_set) == 1 else [draws.at_most(each) for draws in draws_by_set]


def dic(fit: FittedModel, data: Data | None = None) -> Dic:
    """The mean `deviance`, `pD` and `dic`, averaged over any imputed sets."""
    if fit.parts:
        each = [dic(part) for part in with_rows(fit, data).parts]
        deviance, effective = sum(one.deviance for one in each), sum(one.pD for one in each)
        return Dic(deviance, effective, deviance + effective, tuple(fit.cautions()))
    means, at_means = [], []
    for frame, draws in zip(fit.fitted_rows(data), _thinned(fit.draws_by_set()), strict=True):
        likelihood = _Likelihood(fit.context, frame)
        means.append(likelihood.deviance(draws))
        at_means.append(likelihood.deviance(draws.centre()))
    deviance, effective = float(np.mean(means)), float(np.mean(means) - np.mean(at_means))
    return Dic(deviance, effective, deviance + effective, tuple(fit.cautions()))


def loo(fit: FittedModel, data: Data | None = None) -> Loo:
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling, within each imputed set."""
    if fit.parts:
        return _loo_of_parts(with_rows(fit, data))
    by_set = []
    for frame, draws in zip(fit.fitted_rows(data), _thinned(fit.draws_by_set()), strict=True):
        likelihood = _Likelihood(fit.context, frame)
        by_set.append(
            np.hstack([_leave_one_out(values) for values in likelihood.chunks(draws)])[:, likelihood.kind]
        )
    if len({values.shape for values in by_set}) > 1:
        raise ApcError("The imputed sets use different rows, so their pointwise results can't be averaged.")
    within, elpd, _ = np.mean(by_set, axis=0)
    sample = likelihood.sample
    columns = {
        "elpd": elpd,
        "pareto_k": np.fmax.reduce(by_set)[2],
        "count": sample.frequency,
        "weight": sample.weight,
    }
    pointwise = pd.DataFrame(columns, sample.frame.index)
    return Loo(
        *total_and_error(pointwise, elpd),
        total_and_error(pointwise, within - elpd)[0],
        pointwise,
        tuple(fit.cautions()),
    )


def _loo_of_parts(fit: FittedModel) -> Loo:
    """With the rows in the data's order and weights, so that they line up with those of any other fit."""
    frame = fit.fitted_rows(None)[0]
    found = [
        (rows, loo(part)) for _, part, rows, _ in by_part(fit, Population.of(frame, np.ones(len(frame))))
    ]
    order = np.argsort(np.concatenate([rows for rows, _ in found]))
    pointwise = pd.concat([own.pointwise for _, own in found]).iloc[order]
    pointwise["weight"] = observed.read(fit.context, frame)[0].weight
    total = total_and_error(pointwise, pointwise["elpd"].to_numpy())
    return Loo(*total, sum(own.p_loo for _, own in found), pointwise, tuple(fit.cautions()))


def _leave_one_out(log_likelihood: np.ndarray) -> np.ndarray:
    """Each column's log predictive density within the sample and when left out, and its Pareto k."""
    least = log_likelihood.min(0)
    weights = np.exp(least - log_likelihood)
    mean = weights.mean(0)
    uneven = mean**2 < STEADY_WEIGHTS * np.einsum("dn,dn->n", weights, weights) / len(weights)
    with np.errstate(divide="ignore", over="ignore"):  # only in uneven columns, which are redone below
        result = np.array(
            [least + np.log((1 / weights).mean(0)), least - np.log(mean), np.full(len(mean), np.nan)]
        )
    if uneven.any():
        own = log_likelihood[:, uneven].T
        log_weights, result[2, uneven] = arviz.smoothed_log_weights(own)
        result[0, uneven] = special.logsumexp(own, axis=1, b=1 / len(weights))
        result[1, uneven] = special.logsumexp(own + log_weights, axis=1)
    return result
