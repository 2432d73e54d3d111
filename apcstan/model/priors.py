"""Priors with their scales settled, and their densities."""

import math
from dataclasses import dataclass

import numpy as np

from apcstan.spec.priors import SD_PRIOR_KINDS, CoefficientPrior, SdPrior

WEAK_SD = 2.5  # in units of a large effect
DEFAULT_SCALES = {"exponential": 1.0, "half_normal": 1.0, "half_t": 1.0, "uniform": 100.0}


@dataclass(frozen=True)
class ScaledPrior:
    """The prior on one sd as the design holds it. stan/priors.stan has the same densities."""

    kind: str
    scale: float
    shape: float
    typical: float  # the order of magnitude to expect

    @property
    def upper(self) -> float:
        return self.scale if self.kind == "uniform" else math.inf

    def as_stan(self) -> list[float]:
        return [SD_PRIOR_KINDS.index(self.kind) + 1, self.scale, self.shape]

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        match self.kind:
            case "exponential":
                return rng.exponential(self.scale / math.log(100), count)
            case "half_normal":
                return np.abs(rng.normal(0, self.scale, count))
            case "half_t":
                return self.scale * np.abs(rng.standard_t(self.shape, count))
            case "gamma":
                return rng.gamma(self.shape, 1 / self.scale, count) ** -0.5
        return rng.uniform(0, self.scale, count)

    def log_density(self, sd: np.ndarray) -> np.ndarray:
        """Up to a constant, for an sd below `upper`."""
        match self.kind:
            case "exponential":
                return math.log(0.01) * sd / self.scale
            case "half_normal":
                return -0.5 * (sd / self.scale) ** 2
            case "half_t":
                return -0.5 * (self.shape + 1) * np.log1p((sd / self.scale) ** 2 / self.shape)
            case "gamma":
                return -(2 * self.shape + 1) * np.log(sd) - self.scale / sd**2
        return np.zeros_like(sd)

    def log_tie(self, one: np.ndarray, other: np.ndarray | float) -> np.ndarray:
        """What takes two sds from having this prior each to BYM2's prior.

        That puts this one on their total, and a Beta(1/2, 1/2) on either's share of its square.
        """
        total = np.hypot(one, other)
        apart = self.log_density(one) + self.log_density(np.asarray(other))
        return self.log_density(total) - np.log(total) - apart


def scaled_sd_prior(
    prior: SdPrior, large_effect: float, design_scale: float = 1.0, step_sd: float = 1.0
) -> ScaledPrior:
    """The user's prior on an sd, in the design's units.

    Args:
        large_effect: The size of a large effect, of which a default scale is a multiple.
        design_scale: The design's value for an effect of 1 in the user's units.
        step_sd: The sd of the walk's steps for an sd of 1. A gamma prior is on those steps' precision.
    """
    if prior.scale is None:
        scale = DEFAULT_SCALES[prior.kind] * large_effect
    elif prior.kind == "gamma":
        scale = prior.scale * (design_scale / step_sd) ** 2
    else:
        scale = prior.scale * design_scale
    return ScaledPrior(prior.kind, scale, prior.shape or 0.0, large_effect)


def coefficient_scale(
    prior: CoefficientPrior, large_effect: float, design_scale: float = 1.0
) -> tuple[float, float]:
    """What multiplies a coefficient, and the coefficient's prior precision: 1, or 0 if flat."""
    if prior.sd is None or prior.sd == math.inf:
        return WEAK_SD * large_effect, float(prior.sd is None)
    return prior.sd * design_scale, 1.0
