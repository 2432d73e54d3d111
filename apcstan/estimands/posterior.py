"""Posterior draws."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from apcstan.estimands.draws import Draws
from apcstan.estimands.intervals import Interval, Transform, summarise_draws
from apcstan.estimands.normal import Normal
from apcstan.model.coefficients import Block


@dataclass(frozen=True)
class Posterior:
    """Draws shaped (chain, draw, ...)."""

    effects: np.ndarray
    sds: np.ndarray  # one for each block, as the design holds them
    parameters: dict[str, np.ndarray]  # the family's, each shaped (chain, draw, 1)
    blocks: tuple[Block, ...]
    statistics: dict[str, np.ndarray]  # the sampler's, under Stan's names
    convergence: np.ndarray | None = None  # R-hat, bulk ESS and tail ESS of the summary's rows, once known
    smoothed: Normal | None = None  # the penalised estimate of the time effects, with its sampling error
    departures: dict[str, np.ndarray] = field(
        default_factory=dict
    )  # by tier, shaped (node, coefficient, draw)
    group_convergence: np.ndarray | None = None  # as `convergence`, of some of those

    has_estimate = False

    @classmethod
    def pooled(cls, each: list[Posterior]) -> Posterior:
        """The chains of all imputed sets, with the worst convergence within any of them."""
        first, within = each[0], np.array([one.convergence for one in each])
        of_groups = [one.group_convergence for one in each if one.group_convergence is not None]
        return cls(
            departures=first.departures
            if len(each) == 1
            else {
                name: np.concatenate([one.departures[name] for one in each], axis=-1)
                for name in first.departures
            },
            group_convergence=np.hstack(of_groups) if of_groups else None,
            effects=np.concatenate([one.effects for one in each]),
            sds=np.concatenate([one.sds for one in each]),
            parameters={
                name: np.concatenate([one.parameters[name] for one in each]) for name in first.parameters
            },
            blocks=first.blocks,
            statistics={
                name: np.concatenate([one.statistics[name] for one in each]) for name in first.statistics
            },
            convergence=np.vstack([within[:, :1].max(0), within[:, 1:].min(0)]),
            smoothed=first.smoothed and Normal.pooled([one.smoothed for one in each if one.smoothed]),
        )

    def all_draws(self) -> Draws:
        count = np.prod(self.effects.shape[:2])
        effects, sds = (values.reshape(count, values.shape[-1]) for values in (self.effects, self.sds))
        parameters = {name: values.reshape(count, 1) for name, values in self.parameters.items()}
        return Draws(effects, sds, parameters, self.blocks, departures=self.departures)

    def stacked(self) -> np.ndarray:
        """The draws of the effects, with the chains joined."""
        return self.effects.reshape(-1, self.effects.shape[-1])

    def restacked(self, stacked: np.ndarray) -> Posterior:
        return replace(self, effects=stacked.reshape(*self.effects.shape[:2], -1))

    def of(self, weights: np.ndarray) -> np.ndarray:
        """Draws of linear functions of the effects. One that a restriction fixes is exactly constant."""
        used = weights.any(0)
        effects = self.effects[..., used]
        draws = effects @ weights[:, used].T
        rounding = 1e-10 * np.abs(weights[:, used]) @ np.ptp(effects, axis=(0, 1))
        fixed = np.ptp(draws, axis=(0, 1)) <= rounding
        value = draws[..., fixed].mean((0, 1))
        draws[..., fixed] = np.where(np.abs(value) <= rounding[fixed], 0, value)
        return draws

    def draws(self, weights: np.ndarray) -> np.ndarray:
        """The same, with the chains joined: shaped (draw, function)."""
        return self.of(weights).reshape(np.prod(self.effects.shape[:2]), len(weights))

    def moments(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        draws = self.draws(weights)
        return draws.mean(0), np.atleast_2d(np.cov(draws.T))

    def summarise(
        self,
        weights: np.ndarray,
        interval: Interval,
        offset: np.ndarray | float = 0,
        transform: Transform | None = None,
    ) -> pd.DataFrame:
        """The columns mean, sd, lower and upper of transform(weights @ effects + offset)."""
        draws = self.draws(weights) + offset
        return summarise_draws(transform(draws) if transform else draws, interval)
