"""Rank-normalised R-hat, and bulk and tail effective sample sizes (Vehtari et al. 2021).

ArviZ gives the same numbers one quantity at a time, which takes longer than sampling a small model.
"""

from functools import lru_cache

import numpy as np
from scipy import fft, special

DRAWS_AT_ONCE = 50_000  # few enough to stay in the processor's cache


def convergence(draws: np.ndarray) -> np.ndarray:
    """R-hat, bulk ESS and tail ESS of draws shaped (chain, draw, quantity), as three rows."""
    by_quantity = np.moveaxis(draws, -1, 0)
    batches = np.array_split(by_quantity, np.clip(draws.size // DRAWS_AT_ONCE, 1, max(len(by_quantity), 1)))
    return np.hstack([_of_batch(np.ascontiguousarray(batch)) for batch in batches])


def bulk_rhat(draws: np.ndarray) -> np.ndarray:
    """The part of R-hat that compares the chains' centres, for draws of the same shape."""
    return _rhat(_normal_scores(_split(np.moveaxis(draws, -1, 0))))


def _split(chains: np.ndarray) -> np.ndarray:
    """From here on, arrays are shaped (quantity, chain, draw)."""
    half = chains.shape[2] // 2
    return np.concatenate([chains[..., :half], chains[..., -half:]], axis=1)


def _of_batch(draws: np.ndarray) -> np.ndarray:
    split = _split(draws)
    low, high = np.quantile(np.sort(_pooled(draws)), [0.05, 0.95], axis=1)[..., None, None]
    median = np.median(np.sort(_pooled(split)), axis=1)[:, None, None]
    scores = _normal_scores(split)
    with np.errstate(divide="ignore", invalid="ignore"):  # chains that never move
        rhat = np.fmax(_rhat(scores), _rhat(_normal_scores(np.abs(split - median))))
        return np.array([rhat, _ess(scores), np.minimum(_ess(split <= low), _ess(split <= high))])


def _pooled(chains: np.ndarray) -> np.ndarray:
    return chains.reshape(len(chains), chains.shape[1] * chains.shape[2])


def _normal_scores(chains: np.ndarray) -> np.ndarray:
    """Each draw's rank among all chains, as a normal quantile. Ties share their mean rank."""
    count = chains.shape[1] * chains.shape[2]
    order = (np.argsort(_pooled(chains)) + count * np.arange(len(chains))[:, None]).ravel()
    ordered = chains.ravel()[order]
    is_first = np.ones(len(order), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    is_first[::count] = True
    first = np.flatnonzero(is_first)
    ties = np.diff(first, append=len(order))
    scores = np.empty(len(order))
    scores[order] = np.repeat(_score_of_half_ranks(count)[2 * (first % count) + ties - 1], ties)
    return scores.reshape(chains.shape)


@lru_cache(maxsize=1)
def _score_of_half_ranks(count: int) -> np.ndarray:
    return special.ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


def _variances(chains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance within chains, and the estimate that adds the variance between them."""
    length, within = chains.shape[2], chains.var(2, ddof=1).mean(1)
    return within, within * (length - 1) / length + chains.mean(2).var(1, ddof=1)


def _rhat(chains: np.ndarray) -> np.ndarray:
    within, total = _variances(chains)
    return np.sqrt(total / within)


def _ess(chains: np.ndarray) -> np.ndarray:
    """Sum the autocorrelations in pairs for as long as those are positive, letting none rise (Geyer 1992)."""
    length, count = chains.shape[2], chains.shape[1] * chains.shape[2]
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(chains - chains.mean(2, keepdims=True), padded)
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(1), padded)[:, :length] / count
    within, total = _variances(chains)
    correlation = 1 - (within[:, None] - covariance) / total[:, None]
    correlation[:, 0] = 1
    even, odd = (correlation[:, start : length - 4 + start : 2] for start in (0, 1))
    counted = np.logical_and.accumulate(even + odd > 0, axis=1)
    time = 2 * np.sum(np.minimum.accumulate(even + odd, axis=1), axis=1, where=counted) - 1
    last, after = (correlation[np.arange(len(chains)), 2 * counted.sum(1) + lag] for lag in (0, 1))
    time += np.where(last + after >= 0, last, last.clip(0))
    return np.where(total > 0, count / np.maximum(time, 1 / np.log10(count)), count)
