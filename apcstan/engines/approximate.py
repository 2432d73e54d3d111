"""Approximate draws from the Laplace step, with the importance weights that show how good they are."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import linalg, special

from apcstan.engines import laplace, leaf_laplace, transport
from apcstan.engines.marginal import Marginal, to_sd
from apcstan.engines.newton import Expansion
from apcstan.families.base import Parameters
from apcstan.model.coefficients import partners
from apcstan.model.design import Design
from apcstan.model.directions import MANY
from apcstan.model.priors import ScaledPrior

POINTS = 300  # values of the sds; each costs a Cholesky factor
WEIGHED = 2_000_000  # predictors to spend on importance weights, beyond one draw at each point
AT_ONCE = 200_000
PAIRS = 16


@dataclass(frozen=True)
class Approximation:
    design: Design  # whose coefficients `theta` are
    theta: np.ndarray
    sds: np.ndarray
    parameters: dict[str, np.ndarray]  # the family's, each shaped (draw, 1)
    # The exact posterior's density over the approximation's, at the first draws. 1 is the usual effort.
    log_weights: Callable[[int], np.ndarray]
    leaves: dict[str, np.ndarray] = field(default_factory=dict)  # as from `Transport.leaves`
    expansion: Expansion | None = None  # as the transport's


def approximate_draws(design: Design, rng: np.random.Generator, count: int, cores: int) -> Approximation:
    """Spread the sds evenly over their marginals. Given them, the coefficients are normal."""
    if design.forest:
        return _by_transport(design, leaf_laplace.approximate(design), rng, count, cores)
    fitted = _centred_on_the_mean(design, laplace.approximate(design))
    if design.coefficients.count > MANY:
        return _by_transport(design, fitted, rng, count, cores)
    coefficients, at = design.coefficients, fitted.expansion
    sds, parameters, point_weights = _points(design, fitted, rng, POINTS)
    typical, drawn = (
        design.family.noise(design.outcome, one) for one in (fitted.typical_parameters(), parameters)
    )
    sharpness = np.broadcast_to((typical / drawn) ** 2, (POINTS, 1))[:, 0]

    theta = rng.normal(size=(math.ceil(count / POINTS), POINTS, coefficients.count))
    precision_times_mean = at.precision_times_mean
    log_weights = point_weights + 0.5 * (theta**2).sum(-1)
    for point, (own, sharp) in enumerate(zip(sds, sharpness, strict=True)):
        prior = coefficients.prior_precision(own)
        root = linalg.cholesky(sharp * at.information + np.diag(prior), check_finite=False)
        centre = linalg.solve_triangular(root, sharp * precision_times_mean, trans="T", check_finite=False)
        theta[:, point] = linalg.solve_triangular(root, (centre + theta[:, point]).T, check_finite=False).T
        log_weights[:, point] += 0.5 * (
            np.log(prior[: coefficients.penalised]).sum() - theta[:, point] ** 2 @ prior
        )
        log_weights[:, point] -= np.log(np.diag(root)).sum()

    draws, point_of = theta.reshape(-1, coefficients.count), np.arange(log_weights.size) % POINTS
    sds, parameters = sds[point_of], {name: values[point_of] for name, values in parameters.items()}

    def weigh(effort: int) -> np.ndarray:
        first = _to_weigh(design, effort)
        return log_weights.ravel()[first] + _log_likelihoods(design, draws[first], parameters, cores)

    kept = {name: values[:count] for name, values in parameters.items()}
    return Approximation(design, _in_order(design, draws)[:count], sds[:count], kept, weigh)


def _by_transport(
    design: Design, fitted: laplace.Laplace, rng: np.random.Generator, count: int, cores: int
) -> Approximation:
    """Put standard normals through the sampler's change of variables, which needs no factor for each sd."""
    planned = transport.plan(design, fitted)
    design, coefficients = planned.design, planned.design.coefficients
    sds, parameters, log_ratios = _points(design, fitted, rng, count)
    z = rng.normal(size=(coefficients.count, count))
    drawn, log_jacobian = planned.core(z, sds.T, planned.noise(parameters, count))
    theta = drawn.T

    def weigh(effort: int) -> np.ndarray:
        if fitted.of_leaves:
            return fitted.of_leaves.log_weights
        first = _to_weigh(design, effort)
        prior = np.array([coefficients.prior_precision(own) for own in sds[first]])
        log_prior = np.log(prior[:, : coefficients.penalised]).sum(1) - (prior * theta[first] ** 2).sum(1)
        of_proposal = log_ratios[first] + log_jacobian[first] + (z[:, first] ** 2).sum(0) / 2
        return of_proposal + log_prior / 2 + _log_likelihoods(design, theta[first], parameters, cores)

    def normals(some: slice) -> np.ndarray:
        return rng.standard_normal((some.stop - some.start, planned.leaf_count), np.float32)

    leaves = planned.leaves(normals, theta, sds, parameters)
    return Approximation(design, _in_order(design, theta), sds, parameters, weigh, leaves, planned.expansion)


def _to_weigh(design: Design, effort: int) -> slice:
    return slice(effort * max(POINTS, WEIGHED // (len(design.rows) * len(design.layout.predictors))))


def _in_order(design: Design, theta: np.ndarray) -> np.ndarray:
    layout = design.layout
    return design.coefficients.in_order(theta, len(layout.predictors)) if layout.has_cutpoints else theta


def _points(
    design: Design, fitted: laplace.Laplace, rng: np.random.Generator, count: int
) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
    """Values of the sds and other hyperparameters, and the log of their prior over the density drawn from."""
    priors = [block.prior for block in design.blocks] + list(design.parameter_priors.values())
    marginals = [*fitted.sds, *fitted.parameters.values()]
    drawn = [_draw_sd(marginal, prior, rng, count) for marginal, prior in zip(marginals, priors, strict=True)]
    values, log_ratios = np.reshape(drawn, (-1, 2, count)).transpose(1, 2, 0)
    blocks = len(fitted.sds)
    parameters = {name: values[:, [place]] for place, name in enumerate(fitted.parameters, blocks)}
    ties = sum(
        priors[one].log_tie(values[:, one], values[:, other]) for one, other in partners(design.blocks)
    )
    return values[:, :blocks], parameters, log_ratios.sum(1) + ties


def _log_likelihoods(
    design: Design, theta: np.ndarray, parameters: dict[str, np.ndarray], cores: int
) -> np.ndarray:
    effects = design.coefficients.effects(theta).reshape(len(theta), len(design.layout.predictors), -1)

    def of(some: np.ndarray) -> np.ndarray:
        eta = design.rows.predict(effects[some].swapaxes(0, 1))
        own = {name: values[some] for name, values in parameters.items()}
        return design.family.log_likelihood(design.outcome, eta, own).sum(-1)

    batches = np.clip(len(theta) * len(design.rows) // AT_ONCE, 1, len(theta))
    with ThreadPoolExecutor(cores) as threads:
        return np.concatenate(list(threads.map(of, np.array_split(np.arange(len(theta)), batches))))


def _centred_on_the_mean(design: Design, fitted: laplace.Laplace) -> laplace.Laplace:
    """A skewed likelihood's mean is not its mode. Move the normal so that the score averages as it predicts."""
    theta, root = fitted.normal(design)
    with np.errstate(all="ignore"):
        scores = _mean_scores(design, design.predictors(theta), root, fitted.typical_parameters())
    if not np.isfinite(scores).all():  # cutpoints crossed
        return fitted
    score = design.rows.gather(scores).ravel() @ design.coefficients.basis
    return replace(fitted, expansion=replace(fitted.expansion, theta=theta, score=score))


def _mean_scores(design: Design, eta: np.ndarray, root: np.ndarray, parameters: Parameters) -> np.ndarray:
    """Each cell's score, averaged over the coefficients' normal distribution, whose covariance has this root."""
    (predictors, cells), family = eta.shape, design.family
    if len(root) > MANY:  # a few draws, in opposite pairs, stand in for each cell's exact covariance
        steps = design.coefficients.basis @ (root @ np.random.default_rng(0).normal(size=(len(root), PAIRS)))
        offsets = design.rows.predict(steps.T.reshape(PAIRS, predictors, -1))
        return np.mean(
            [family.derivatives(design.outcome, eta + one, parameters)[0] for one in (*offsets, *-offsets)], 0
        )
    directions, scores = (
        (design.coefficients.basis @ root).T.reshape(len(root), predictors, -1),
        np.zeros_like(eta),
    )
    for some in np.array_split(np.arange(cells), np.clip(len(root) * eta.size // (5 * AT_ONCE), 1, cells)):
        moves, outcome = design.rows.take(some).predict(directions), design.outcome.take(some)
        for offset in laplace.sigma_points(np.einsum("kin,kjn->nij", moves, moves)):
            scores[:, some] += family.derivatives(outcome, eta[:, some] + offset, parameters)[0]
    return scores / (2 * predictors)


def _draw_sd(
    marginal: Marginal, prior: ScaledPrior, rng: np.random.Generator, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draws, and the log of their prior density over their marginal's."""
    x = marginal.quantiles(special.ndtri((rng.permutation(count) + 0.5) / count))
    sd = to_sd(x, marginal.upper)
    return sd, prior.log_density(sd) + 2 * np.log(sd) - x - np.interp(x, marginal.grid, np.log(marginal.mass))
