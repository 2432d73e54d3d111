"""Baseline and adjacent-category logits: Fienberg and Mason's equations 10 and 9."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from apcstan.data.sample import Sample
from apcstan.families.base import Information, Loglinear, Outcome, Parameters, StanRows
from apcstan.families.categorical import Categorical, has_own_order, log_odds_equation
from apcstan.families.links import LOGIT
from apcstan.spec.model import Specification
from apcstan.spec.structure import symbol

NUMBERS_AT_ONCE = 1_000_000


class Softmax(Categorical):
    link = LOGIT
    options = ("categories", "shared")

    @abstractmethod
    def contrast(self, logits: int) -> np.ndarray:
        """The matrix from predictors to each category's log odds against the last."""

    def start(self, outcome: Outcome) -> np.ndarray:
        above, below = self.compared(outcome["counts"]).sum(-1)
        return np.log(above / below)

    def log_probabilities(self, eta: np.ndarray) -> np.ndarray:
        return special.log_softmax(np.tensordot(self.contrast(len(eta)), eta, 1), axis=0)

    def derivatives(
        self, outcome: Outcome, eta: np.ndarray, parameters: Parameters
    ) -> tuple[np.ndarray, Information]:
        contrast, size, p = self.contrast(len(eta)), self.size(outcome), self.mean(eta)
        # Written as a covariance about the mean, the information keeps its precision as p nears 0 or 1.
        information = np.empty((len(eta), len(eta), len(size)))
        for some in np.array_split(np.arange(len(size)), 1 + p.size * len(eta) // NUMBERS_AT_ONCE):
            own = p[:, some].T
            deviations = (contrast - (own @ contrast)[:, None]) * np.sqrt(own)[..., None]
            information[..., some] = np.moveaxis(deviations.mT @ deviations, 0, -1) * size[some]
        pairs = {(j, k): information[j, k] for j in range(len(eta)) for k in range(j, len(eta))}
        return contrast.T @ (outcome["counts"] - size * p), pairs

    def loglinear(self, outcome: Outcome) -> Loglinear:
        return Loglinear(outcome["counts"][None], self.contrast(len(outcome.categories) - 1)[None])

    def stan_rows(self, outcome: Outcome, eta: np.ndarray) -> StanRows:
        favouring = self.contrast(len(eta)).T @ outcome["counts"]
        data = {"cells": eta.shape[1], "favouring": favouring.ravel(), "total": self.size(outcome)}
        return StanRows.every(eta, data | {"logits": len(eta)})


class Multinomial(Softmax):
    name = template = "multinomial"
    title = "multinomial logit"
    effect_scale = "log odds of a category against the last"

    def equation(self, has_size: bool) -> str:
        return log_odds_equation(f"= {symbol('M')}")

    def order(self, spec: Specification, sample: Sample) -> tuple[Any, ...]:
        if spec.categories or spec.shared or has_own_order(sample.outcome):
            return super().order(spec, sample)
        # With separate terms the order only picks the baseline, and the commonest category is the steadiest.
        totals = pd.Series(sample.frequency).groupby(sample.outcome.to_numpy()).sum()
        return tuple(totals.sort_values(kind="stable").index)

    def contrast(self, logits: int) -> np.ndarray:
        return np.eye(logits + 1, logits)

    def compared(self, counts: np.ndarray) -> np.ndarray:
        return np.stack(np.broadcast_arrays(counts[:-1], counts[-1]))


class AdjacentCategory(Softmax):
    name = template = "adjacent_category"
    title = "adjacent-category logit"
    effect_scale = "log odds of a category against the next"

    def equation(self, has_size: bool) -> str:
        return log_odds_equation(f"= {symbol('m')} + 1")

    def contrast(self, logits: int) -> np.ndarray:
        return np.triu(np.ones((logits + 1, logits)))

    def compared(self, counts: np.ndarray) -> np.ndarray:
        return np.stack([counts[:-1], counts[1:]])
