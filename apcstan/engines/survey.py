"""The variance of the score under a survey's design, and intervals that account for it."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy import linalg, sparse

from apcstan.data.columns import distinct_rows, is_function_of
from apcstan.engines import laplace
from apcstan.engines.newton import expand
from apcstan.errors import ApcError
from apcstan.families.base import Parameters
from apcstan.model.design import Design

FEWEST_DF = 3
MOST_WAVES = 50  # beyond which neighbouring waves are taken together, to bound what a fit keeps


@dataclass(frozen=True)
class UnitScores:
    """The weighted score on the effects, totalled within each PSU.

    Attributes:
        copies: How many PSUs each row of `totals` stands for.
        example: A row of the sample in each.
    """

    totals: sparse.csr_array
    stratum: np.ndarray
    copies: np.ndarray
    example: np.ndarray

    def variance(
        self, basis: np.ndarray, units: np.ndarray | slice = slice(None)
    ) -> tuple[np.ndarray, float]:
        """Of the score on the coefficients, from these whole strata; and its df."""
        totals, copies = self.totals[units], self.copies[units]
        stratum = np.unique(self.stratum[units], return_inverse=True)[1]
        sizes = np.bincount(stratum, copies)
        # A stratum with a single PSU is compared with the grand mean, which is zero.
        lonely = sizes <= 1
        factor = np.where(lonely, 1, sizes / np.where(lonely, 1, sizes - 1))
        sums = sparse.csr_array((copies, (stratum, np.arange(len(copies))))) @ totals
        variance = (
            totals.T @ sparse.diags_array(factor[stratum] * copies) @ totals
            - sums.T @ sparse.diags_array(~lonely * factor / sizes) @ sums
        )
        return basis.T @ variance.toarray() @ basis, float(sizes.sum() - len(sizes))


def score_variance(design: Design, theta: np.ndarray, parameters: Parameters) -> tuple[np.ndarray, float]:
    """The variance of the weighted score, with PSUs drawn with replacement in strata, and its df."""
    scores = _unit_scores(design, theta, parameters)
    variance, df = scores.variance(design.coefficients.basis)
    if df < (FEWEST_DF if design.spec.conventions > 1 else 1):
        remedy = (
            "Merge strata" if design.spec.strata else "If PSUs are numbered within strata, pass strata= too"
        )
        raise ApcError(
            f"The design has {scores.copies.sum():g} PSUs in {scores.stratum.max() + 1} stratum(s), which leaves "
            f"{df:g} df: too few to estimate a variance from. {remedy}."
        )
    return variance, df


def variances_by_wave(
    design: Design, theta: np.ndarray, parameters: Parameters
) -> list[tuple[np.ndarray, float]]:
    """`score_variance` in parts, where each period has strata of its own; otherwise none."""
    spec, axes = design.spec, design.sample.axes
    if not (spec.psu and spec.strata and "period" in axes and spec.conventions > 1):
        return []
    period = np.unique(axes["period"].label, return_inverse=True)[1]
    strata = distinct_rows([design.sample.frame[spec.strata].to_numpy()], len(period))
    if not period.any() or not is_function_of(period, *strata):
        return []
    scores = _unit_scores(design, theta, parameters)
    wave = period[scores.example] // math.ceil((period.max() + 1) / MOST_WAVES)
    parts = [
        scores.variance(design.coefficients.basis, np.flatnonzero(wave == own)) for own in np.unique(wave)
    ]
    return [(variance, max(df, 1.0)) for variance, df in parts]


def _unit_scores(design: Design, theta: np.ndarray, parameters: Parameters) -> UnitScores:
    spec, sample = design.spec, design.sample
    count = len(sample.frame)
    stratum, psu = ([sample.frame[name].to_numpy()] if name else [] for name in (spec.strata, spec.psu))
    unit, example = distinct_rows([*stratum, *psu] if psu else [np.arange(count)], count)
    stratum_of = distinct_rows(stratum, count)[0][example]
    # Without PSUs, every respondent is one, and a row with a count stands for that many.
    copies = np.ones(len(example)) if psu else sample.frequency
    mass = sample.weight * (sample.frequency if psu else 1)

    scores = design.family.derivatives(
        design.row_outcome, design.predictors(theta)[:, design.cell_of], parameters
    )[0]
    cells, shape = design.rows.matrix(), (len(example), len(design.rows))
    totals = sparse.hstack(
        [sparse.csr_array((mass * s, (unit, design.cell_of)), shape=shape) @ cells for s in scores]
    ).tocsr()
    return UnitScores(totals, stratum_of, copies, example)


def matrix_root(variance: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(variance)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T


def at_effective_size(design: Design) -> Design:
    """With the weights scaled by the design effect, so that smoothing takes the data's noise for what it is.

    That effect is the mean ratio of true to assumed variance, over the smoothed directions that the data inform.
    """
    penalised = design.coefficients.penalised
    if not design.spec.has_survey_design or not penalised or design.spec.conventions == 1:
        return design
    fitted = laplace.approximate(design)
    theta, root = fitted.normal(design)
    variance = score_variance(design, theta, fitted.typical_parameters())[0]
    # How far the score moves each penalised coefficient, relative to its posterior sd.
    gains = root[:penalised] @ root.T / np.linalg.norm(root[:penalised], axis=1, keepdims=True)
    effect = np.sum(gains @ variance * gains) / np.sum(gains @ fitted.expansion.information * gains)
    share = np.full(1, 1 / max(effect, 1))
    sample = replace(design.sample, weight=design.sample.weight * share)
    return replace(design, sample=sample, outcome=design.outcome.times(share))


def adjusted(design: Design, theta: np.ndarray, sds: np.ndarray, parameters: Parameters) -> np.ndarray:
    """Stretch pseudo-posterior draws about their mean to the sandwich variance (Williams and Savitsky 2021).

    The prior's precision goes into the sandwich's filling as well as its bread. Otherwise a direction that
    the prior holds, and the data hardly touch, would come out with almost no variance.
    """
    mean, typical = theta.mean((0, 1)), {name: np.median(draws) for name, draws in parameters.items()}
    prior = np.diag(design.coefficients.prior_precision(np.median(np.concatenate(sds), axis=0)))
    bread = linalg.cholesky(expand(design, mean, typical).information + prior, lower=True)
    whiten = linalg.solve_triangular(bread, np.eye(len(mean)), lower=True)
    variance, df = score_variance(design, mean, typical)
    stretched = (theta - mean) @ bread @ matrix_root(whiten @ (variance + prior) @ whiten.T) @ whiten
    if design.spec.conventions > 1:  # the variance is itself an estimate, which makes the errors Student-t
        count = np.prod(theta.shape[:2])
        shares = (np.random.default_rng(0).permutation(count) + 0.5) / count
        stretched /= np.sqrt(scipy.stats.chi2.ppf(shares, df) / df).reshape(*theta.shape[:2], 1)
    return mean + stretched
