"""The distribution of one standard deviation, worked out on a grid."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import interpolate, optimize, special

from apcstan.model.priors import ScaledPrior

BENDS = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])  # as in stan/transport.stan
NORMAL_POINTS = np.linspace(-3.5, 3.5, 57)


@dataclass(frozen=True)
class Marginal:
    """A distribution on x, where sd = 1 / (exp(-x) + 1 / upper). With no upper bound, x is log(sd)."""

    grid: np.ndarray
    mass: np.ndarray
    upper: float

    def typical(self) -> float:
        return float(to_sd(self.mass @ self.grid, self.upper))

    def width(self) -> float:
        """The sd of x."""
        return float(np.sqrt(self.mass @ (self.grid - self.mass @ self.grid) ** 2))

    def quantiles(self, normal: np.ndarray) -> np.ndarray:
        """The values of x at these points of a standard normal."""
        return np.interp(special.ndtr(normal), np.cumsum(self.mass) - self.mass / 2, self.grid)

    def curve(self) -> np.ndarray:
        """An origin, and weights on rising shapes, that take a standard normal close to x."""
        t = NORMAL_POINTS
        shapes = np.column_stack(
            [t, special.log_ndtr(t), -special.log_ndtr(-t), np.arcsinh(t[:, None] - BENDS)]
        )
        x = self.quantiles(t)
        # Errors count relative to the local slope, which may vary a hundredfold along the curve.
        slope = np.gradient(x, t)
        weight = np.exp(-(t**2) / 8) / slope
        least = np.r_[0.2 * slope.min(), np.zeros(shapes.shape[1] - 1)]  # keeps the curve rising, and onto
        centre, level = weight**2 @ shapes / (weight @ weight), weight**2 @ x / (weight @ weight)
        centred = shapes - centre
        weights = (
            least
            + optimize.nnls(centred * weight[:, None], (x - level - centred @ least) * weight, maxiter=500)[0]
        )
        return np.r_[level - centre @ weights, weights]


def to_sd(x: np.ndarray, upper: float) -> np.ndarray:
    return 1 / (np.exp(-x) + 1 / upper)


def marginal(
    log_likelihood: Callable[[np.ndarray], np.ndarray], prior: ScaledPrior, guess: float
) -> Marginal:
    """The posterior of an sd. The grid starts wide about `guess`, and closes in on the mass."""
    low, high = np.log(guess) - 16, np.log(guess) + 12
    for _ in range(8):
        x = np.linspace(low, high, 41)
        sd = to_sd(x, prior.upper)
        log_p = log_likelihood(sd) + prior.log_density(sd) + 2 * np.log(sd) - x
        inside = np.flatnonzero(log_p > log_p.max() - 14)
        low, high = x[max(int(inside[0]) - 1, 0)], x[min(int(inside[-1]) + 1, len(x) - 1)]
        if len(inside) >= 16:
            break
    grid = np.linspace(low, high, 600)
    return Marginal(
        grid,
        special.softmax(interpolate.Akima1DInterpolator(x, log_p - log_p.max())(grid).clip(-60, 1)),
        prior.upper,
    )
