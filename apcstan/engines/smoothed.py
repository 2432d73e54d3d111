"""The penalised estimate of the effects, and its error in repeated samples, for tests."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from apcstan.engines.newton import Expansion, expand
from apcstan.engines.survey import score_variance
from apcstan.families.base import Parameters
from apcstan.model.design import Design

LEAST_SD, MOST_SD = 0.1, 1e4  # as multiples of a large effect


def smoothed_estimate(
    design: Design,
    near: np.ndarray,
    sds: np.ndarray,
    parameters: Parameters,
    wanted: np.ndarray,
    at: Expansion | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The effects in the span of the orthonormal columns `wanted`; roots of two covariances; and the first's df.

    The first is their covariance in repeated samples, and the second is the inverse of their penalised information.
    No sd is taken below `LEAST_SD`. A flat curve is then smoothed by a fixed amount, and its test has its level,
    which it would not if the noise chose the smoothing.

    Args:
        near: Coefficients close to the estimate, such as their posterior mean.
        at: For a design with leaves, the core's likelihood with those integrated out.
    """
    coefficients, at = design.coefficients, at or expand(design, near, parameters)
    typical = np.array([block.prior.typical for block in coefficients.blocks])
    sds = np.clip(sds[: len(typical)], LEAST_SD * typical, MOST_SD * typical)
    factor = linalg.cho_factor(at.information + np.diag(coefficients.prior_precision(sds)))
    variance, df = at.information, np.inf
    if design.spec.has_survey_design:
        variance, df = score_variance(design, near, parameters)
    is_common = np.arange(len(coefficients.origin)) % design.rows.size < design.layout.size
    coefficients = replace(
        coefficients, origin=coefficients.origin[is_common], basis=coefficients.basis[is_common]
    )
    basis = wanted.T @ coefficients.basis
    gains = linalg.cho_solve(factor, basis.T).T
    root, working_root = (wanted @ _root(own) for own in (gains @ variance @ gains.T, gains @ basis.T))
    effects = coefficients.effects(linalg.cho_solve(factor, at.precision_times_mean))
    return wanted @ (effects @ wanted), root, working_root, df


def _root(variance: np.ndarray) -> np.ndarray:
    """Cholesky's, with pivoting because the variance may be singular."""
    factor, pivots, rank, _ = linalg.lapack.dpstrf(variance, lower=True)
    factor[:, rank:] = 0
    return np.tril(factor)[np.argsort(pivots)]
