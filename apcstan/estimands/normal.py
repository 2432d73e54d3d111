"""A maximum-likelihood estimate with its normal errors, and Rubin's rules for imputed sets."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pandas as pd
import scipy

from apcstan.estimands.draws import Draws
from apcstan.estimands.intervals import Interval, Transform

SIMULATIONS = 4000


def missing_information(within: np.ndarray, between: np.ndarray, sets: int) -> np.ndarray:
    """Rubin's fraction of missing information. `between` includes his factor of 1 + 1 / sets."""
    share = between / (within + between).clip(1e-300)
    return share + (1 - share) * 2 * share**2 / (sets - 1 + 3 * share**2)


def _root_of_mean(roots: list[np.ndarray]) -> np.ndarray:
    """A root of the mean of the covariances that have these roots."""
    return np.linalg.qr(np.hstack(roots).T / np.sqrt(len(roots))).R.T


@lru_cache(maxsize=4)
def _simulated_errors(count: int, df: float, stream: int) -> np.ndarray:
    """In opposite pairs, so that they average to zero, and from a fixed seed, so that results repeat."""
    rng = np.random.default_rng(stream)
    half = rng.normal(size=(SIMULATIONS // 2, count))
    if count < len(half):  # give them exactly unit covariance, so that linear results are exact
        half = np.linalg.qr(half).Q * np.sqrt(len(half) - 0.5)
    if 0 < df < np.inf:
        half /= np.sqrt(rng.chisquare(df, (len(half), 1)) / df)
    return np.vstack([half, -half])


@dataclass(frozen=True)
class Normal:
    """An estimate of the effects whose errors are normal, or Student-t on `df` degrees of freedom."""

    centre: np.ndarray
    root: np.ndarray  # R, where R R' is the covariance
    df: float = np.inf
    sets: int = 1  # with several imputations, the root's last columns are the variance between them
    parameters: dict[str, float] = field(default_factory=dict)  # the family's, which are taken as known
    working_root: np.ndarray | None = None  # of the inverse information, where `root` is a sandwich's
    # Where the covariance is a sum of separate estimates, as over a survey's waves: each one's root and df.
    sources: tuple[tuple[np.ndarray, float], ...] = ()
    departures: dict[str, np.ndarray] = field(default_factory=dict)  # by tier, for each row of `stacked`
    stream: int = 0  # seeds the simulated errors, so that those of separate groups are independent

    has_estimate = True

    @classmethod
    def pooled(cls, each: list[Normal]) -> Normal:
        """By Rubin's rules."""
        if (sets := len(each)) == 1:
            return each[0]
        centres = np.column_stack([one.centre for one in each])
        between = (centres - centres.mean(1, keepdims=True)) * np.sqrt((1 + 1 / sets) / (sets - 1))
        root = np.hstack([_root_of_mean([one.root for one in each]), between])
        working = [one.working_root for one in each if one.working_root is not None]
        working_root = _root_of_mean(working) if working else None
        df = min(one.df for one in each)
        return cls(centres.mean(1), root, df, sets, working_root=working_root, sources=each[0].sources)

    @classmethod
    def added(cls, each: list[Normal]) -> Normal:
        """The sum of estimates from different rows. Any imputed sets are the same for all."""
        sets = each[0].sets
        withins = [one.root[:, :-sets] if sets > 1 else one.root for one in each]
        between = sum(one.root[:, own.shape[1] :] for one, own in zip(each, withins, strict=True))
        working = [one.working_root for one in each if one.working_root is not None]
        sources = [
            source
            for one, own in zip(each, withins, strict=True)
            for source in one.sources or [(own, one.df)]
        ]
        df, scale = min(one.df for one in each), np.sqrt(len(each))
        return cls(
            centre=np.sum([one.centre for one in each], axis=0),
            root=np.hstack([scale * _root_of_mean(withins), between]),
            df=df,
            sets=sets,
            working_root=scale * _root_of_mean(working) if working else None,
            sources=tuple(sources) if df < np.inf else (),
        )

    def stacked(self) -> np.ndarray:
        """The centre, and then each column of each root, as rows. A linear map of the effects maps them all."""
        roots = [self.root, self.working_root, *(root for root, _ in self.sources)]
        return np.vstack([self.centre, *(root.T for root in roots if root is not None)])

    def restacked(self, stacked: np.ndarray) -> Normal:
        widths = [1, self.root.shape[1], 0 if self.working_root is None else self.working_root.shape[1]]
        widths += [root.shape[1] for root, _ in self.sources]
        centre, root, working, *roots = np.hsplit(stacked.T, np.cumsum(widths)[:-1])
        sources = tuple((own, df) for own, (_, df) in zip(roots, self.sources, strict=True))
        working_root = None if self.working_root is None else working
        return replace(self, centre=centre[:, 0], root=root, working_root=working_root, sources=sources)

    def missing_information(self, weights: np.ndarray) -> np.ndarray:
        squares = (weights @ self.root) ** 2
        return missing_information(
            squares[:, : -self.sets].sum(1), squares[:, -self.sets :].sum(1), self.sets
        )

    def all_draws(self) -> Draws:
        effects = np.vstack([self.centre, self.centre + self._errors @ self.root.T])
        parameters = {name: np.full((len(effects), 1), value) for name, value in self.parameters.items()}
        departures = {}
        for name, own in self.departures.items():
            errors = own[..., 1 : 1 + self.root.shape[1]] @ self._errors.T
            departures[name] = own[..., :1] + np.pad(errors, [(0, 0), (0, 0), (1, 0)])
        return Draws(
            effects, np.empty((len(effects), 0)), parameters, has_estimate=True, departures=departures
        )

    @property
    def _errors(self) -> np.ndarray:
        return _simulated_errors(self.root.shape[1], self.df, self.stream)

    def draws(self, weights: np.ndarray) -> np.ndarray:
        """Of some linear functions, shaped (draw, function), after a first row with their estimates."""
        estimate = weights @ self.centre
        return np.vstack([estimate, estimate + self._errors @ (weights @ self.root).T])

    def df_of(self, weights: np.ndarray) -> np.ndarray | float:
        """Satterthwaite's df for each function. One that rests on a single wave has only that wave's."""
        if not self.sources:
            return self.df
        variances = np.array([np.sum((weights @ root) ** 2, axis=1) for root, _ in self.sources])
        shares = variances / variances.sum(0).clip(1e-300)
        inverse = np.array([1 / df for _, df in self.sources]) @ shares**2
        return 1 / inverse.clip(1e-12)

    def critical(self, interval: Interval, weights: np.ndarray) -> np.ndarray:
        """With imputations, on Barnard and Rubin's degrees of freedom."""
        df = self.df_of(weights)
        if self.sets == 1:
            return scipy.stats.t.ppf(interval.tails[1], df)
        squares = (weights @ self.root) ** 2
        share = squares[:, -self.sets :].sum(1) / squares.sum(1).clip(1e-300)
        observed = (1 + 2 / (df + 1)) / df / (1 - share).clip(1e-12)
        return scipy.stats.t.ppf(interval.tails[1], 1 / (share**2 / (self.sets - 1) + observed).clip(1e-12))

    def summarise(
        self,
        weights: np.ndarray,
        interval: Interval,
        offset: np.ndarray | float = 0,
        transform: Transform | None = None,
    ) -> pd.DataFrame:
        """The columns mean, sd, lower and upper of transform(weights @ effects + offset)."""
        rounding = 1e-10 * np.abs(weights) @ np.linalg.norm(self.root, axis=1)
        mean, sd = weights @ self.centre + offset, np.linalg.norm(weights @ self.root, axis=1)
        mean, sd = (np.where(np.abs(values) < rounding, 0, values) for values in (mean, sd))
        margin = self.critical(interval, weights) * sd
        lower, upper = mean - margin, mean + margin
        if transform:
            with np.errstate(over="ignore", invalid="ignore"):  # rows with no estimate, which are withheld
                sd = (transform(mean + 1e-4 * sd) - transform(mean - 1e-4 * sd)) / 2e-4
                mean, lower, upper = transform(mean), transform(lower), transform(upper)
        return pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper})
