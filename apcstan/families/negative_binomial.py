"""Overdispersed counts, with variance mean + (dispersion * mean)²."""

from typing import Any

import numpy as np
from scipy import special

from apcstan.families.base import Family, Information, Outcome, StanRows
from apcstan.families.poisson import Poisson


class NegativeBinomial(Poisson):
    """Sums are not sufficient here, so only rows with the same count `y` and exposure `t` merge."""

    name = template = "negative_binomial"
    scale_name = "dispersion"
    loglinear = Family.loglinear

    def observing(self, events: np.ndarray, exposure: np.ndarray) -> Outcome:
        sums = super().observing(events, exposure).sums
        return Outcome(sums | {"count": np.ones(len(events))}, {"y": events, "t": exposure})

    def simulate(
        self, rng: np.random.Generator, outcome: Outcome, eta: np.ndarray, scale: Any
    ) -> tuple[Outcome, np.ndarray]:
        cell = np.repeat(np.arange(eta.shape[1]), np.ceil(outcome["count"]).astype(int))
        return self.observing(
            self.draw(rng, eta[:, cell], outcome["t"][cell], scale)[0], outcome["t"][cell]
        ), cell

    def draw(self, rng: np.random.Generator, eta: np.ndarray, size: np.ndarray, scale: Any) -> np.ndarray:
        return super().draw(rng, eta, size * rng.gamma(scale**-2.0, scale**2, eta.shape), scale)

    def draw_copies(
        self, rng: np.random.Generator, eta: np.ndarray, size: np.ndarray, copies: np.ndarray, scale: Any
    ) -> np.ndarray:
        return self.draw(rng, eta, size * copies, scale / np.sqrt(copies))

    def noise_floor(self, outcome: Outcome) -> float:
        return float((np.median(outcome["y"]) + 0.5) ** -0.5)

    def saturated_rank(self, outcome: Outcome) -> float:
        return float(outcome["count"].sum())

    def variance(self, mean: np.ndarray, size: np.ndarray, scale: Any) -> np.ndarray:
        return size * mean + (scale * size * mean) ** 2

    def log_likelihood(self, outcome: Outcome, eta: np.ndarray, scale: Any) -> np.ndarray:
        y, shape = outcome["y"], scale**-2.0
        some = np.where(y > 0, y, 1)
        # log(gamma(y + shape) / gamma(shape) / shape^y), in a form that survives a huge shape
        rising = (y > 0) * (special.gammaln(some) - special.betaln(some, shape) - some * np.log(shape))
        spread = (y + shape) * np.log1p(outcome["t"] * np.exp(eta[0]) / shape)
        return outcome["constant"] + outcome["count"] * (rising + y * eta[0] - spread)

    def derivatives(self, outcome: Outcome, eta: np.ndarray, scale: Any) -> tuple[np.ndarray, Information]:
        y, expected = outcome["y"], outcome["t"] * np.exp(eta)
        inflation = 1 + expected * scale**2
        weight = outcome["count"] * expected * (1 + y * scale**2) / inflation**2
        return outcome["count"] * (y - expected) / inflation, {(0, 0): weight[0]}

    def misfit(self, outcome: Outcome, eta: np.ndarray, scale: Any) -> tuple[np.ndarray, np.ndarray]:
        y, expected, shape = outcome["y"], outcome["t"] * np.exp(eta[0]), scale**-2.0
        deviance = special.rel_entr(y, expected) - (y + shape) * np.log1p((y - expected) / (expected + shape))
        pearson = (y - expected) ** 2 / (expected + expected**2 / shape)
        return 2 * outcome["count"] * deviance, outcome["count"] * pearson

    def stan_rows(self, outcome: Outcome, eta: np.ndarray) -> StanRows:
        y, count = outcome["y"], outcome["count"]
        values, which = np.unique(y[y > 0], return_inverse=True)
        data = {
            "events": outcome["events"],
            "count": count,
            "exposure": outcome["t"],
            "n_values": len(values),
        }
        return StanRows.every(eta, data | {"value": values, "value_count": np.bincount(which, count[y > 0])})
