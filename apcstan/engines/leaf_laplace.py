"""The Laplace step for a design with leaves.

Each round integrates the leaves out, which leaves the core a likelihood like any other. With many sparse
groups the mode is a poor centre, so the derivatives are averaged over each cell's uncertainty, as in Gaussian
variational approximation (Ormerod and Wand 2012).
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from apcstan.engines import laplace
from apcstan.engines.elimination import Conditional, eliminate, state_likelihood
from apcstan.engines.marginal import Marginal
from apcstan.engines.newton import Expansion, starting_point
from apcstan.families.base import Information, Parameters
from apcstan.model.design import Design

MOST_ROUNDS = 60
PROBES = 48  # draws that measure what the uncertainty of earlier tiers adds to a leaf's
MOST_NODES_WEIGHED = 2000
STEADY = 0.1  # a change in a hyperparameter, in sds of its own marginal


@dataclass(frozen=True)
class Point:
    """Values of all the coefficients. Those of a tier are shaped (node, coefficient, draw)."""

    core: np.ndarray  # shaped (coefficient, draw)
    tiers: list[np.ndarray]
    eta: np.ndarray  # shaped (predictor, cell, draw)

    def towards(self, other: Point, share: float) -> Point:
        tiers = [own + share * (theirs - own) for own, theirs in zip(self.tiers, other.tiers, strict=True)]
        return Point(
            self.core + share * (other.core - self.core), tiers, self.eta + share * (other.eta - self.eta)
        )


@dataclass(frozen=True)
class JointNormal:
    """The approximate posterior at some sds.

    Attributes:
        prior: The precision of the core's coefficients.
        factor: The upper Cholesky factor of their posterior precision.
    """

    design: Design
    core: Expansion
    conditionals: list[Conditional]
    prior: np.ndarray
    factor: np.ndarray

    def at(self, normals: list[np.ndarray] | None = None) -> tuple[Point, list[np.ndarray]]:
        """The mean, or draws from standard normals for the core and each tier; and each tier's means given those."""
        coefficients, forest = self.design.coefficients, self.design.forest
        assert forest is not None
        centre = linalg.solve_triangular(self.factor, self.core.precision_times_mean, trans="T")[:, None]
        core = linalg.solve_triangular(self.factor, centre + (normals[0] if normals else 0))
        state, tiers, means = coefficients.origin[:, None] + coefficients.basis @ core, [], []
        for place, one in enumerate(self.conditionals, 1):
            means.append(one.given(state))
            tiers.append(means[-1] + one.whitening.mT @ normals[place] if normals else means[-1])
            state = one.leaves.extended(state, tiers[-1])
        eta = (forest.matrix @ state).reshape(len(self.design.layout.predictors), -1, state.shape[1])
        return Point(core, tiers, eta), means

    def normals(self, count: int) -> list[np.ndarray]:
        """The same in every round, so that the rounds can settle."""
        rng = np.random.default_rng(0)
        shapes = [self.prior.shape, *(one.whitening.shape[:2] for one in self.conditionals)]
        drawn = [rng.normal(size=(*shape, count)) for shape in shapes]
        return [own / np.sqrt(np.mean(own**2, -1, keepdims=True)) for own in drawn]

    def penalty(self, point: Point) -> float:
        of_tiers = (
            one.prior @ (own**2).sum((0, 2)) for one, own in zip(self.conditionals, point.tiers, strict=True)
        )
        return float(self.prior @ point.core[:, 0] ** 2 + sum(of_tiers)) / 2


def approximate(design: Design) -> laplace.Laplace:
    """The Laplace step for any design. The marginals of the leaves' sds come after those of the core's."""
    forest, blocks, in_core = design.forest, design.blocks, len(design.coefficients.blocks)
    if forest is None:
        return laplace.approximate(design)
    laplace.refuse_separation(design)
    sds, parameters = laplace.first_guesses(design)
    theta = starting_point(design)
    tiers = [np.zeros((leaves.nodes, leaves.basis.shape[1], 1)) for leaves in forest.tiers]
    point = Point(theta[:, None], tiers, design.predictors(theta)[..., None])
    offsets, of_sds, of_family = np.zeros((1, *point.eta.shape[:2])), list[Marginal](), dict[str, Marginal]()
    used, steady = 0.0, False
    for rounds in range(MOST_ROUNDS):
        derivatives = _averaged_derivatives(design, point.eta[..., 0], offsets, parameters)
        likelihood = state_likelihood(forest, point.eta[..., 0], *derivatives)
        core, conditionals = eliminate(forest, design.coefficients, likelihood, sds[in_core:])
        prior = design.coefficients.prior_precision(sds[:in_core])
        normal = JointNormal(
            design, core, conditionals, prior, linalg.cholesky(core.information + np.diag(prior))
        )
        mean = normal.at()[0]
        point, gain = _step(normal, point, mean, offsets, parameters)
        if steady and gain < 0.5:
            break
        if gain > 0.05 * sum(own.size for own in tiers) + 50 and rounds < 12:
            continue  # so far from the mode, the expansion says little of the sds
        probes, means = normal.at(normal.normals(PROBES))
        offsets = _offsets(design, probes.eta - mean.eta, point.eta[..., 0], parameters)
        before = np.r_[sds, list(parameters.values())]
        likelihoods, used = laplace.all_at_once(design, core, sds)
        for one, own, scattered in zip(conditionals, mean.tiers, means, strict=True):
            covariance = one.whitening.mT @ one.whitening + (scattered - own) @ (scattered - own).mT / PROBES
            for span in one.leaves.tier.coefficients.spans:
                likelihoods.append(
                    laplace.SdLikelihood.of(own[:, span], covariance[:, span, span], one.prior[span.start])
                )
            used += own.size - one.prior @ np.einsum("nii->i", covariance)
        of_sds = []
        for place, own_likelihood in enumerate(likelihoods):
            of_sds.append(laplace.sd_marginal(own_likelihood, blocks, before[: len(blocks)], place))
        sds = np.array([one.typical() for one in of_sds])
        for name in parameters:
            own_used = _used_by_noise(design, point.eta[..., 0], offsets, parameters, used)
            of_family[name] = laplace.parameter_marginal(
                design, point.eta[..., 0], own_used, parameters, name
            )
            parameters[name] = of_family[name].typical()
        widths = np.array([one.width() for one in (*of_sds, *of_family.values())])
        moves = np.log(np.r_[sds, list(parameters.values())] / before)
        steady = bool(np.all(np.abs(moves) < STEADY * widths))
        if rounds > 15:  # sds that compete for the same variation can overshoot in turn
            sds = np.sqrt(sds * before[: len(sds)])
    theta = mean.core[:, 0]
    expansion = replace(core, theta=theta, score=core.precision_times_mean - core.information @ theta)
    log_weights = _log_weights(normal, mean, derivatives, parameters, of_sds)
    return laplace.Laplace(
        expansion,
        of_sds,
        of_family,
        laplace.OfLeaves(conditionals, mean.tiers, mean.eta[..., 0], used, log_weights),
    )


def _averaged_derivatives(
    design: Design, eta: np.ndarray, offsets: np.ndarray, parameters: Parameters
) -> tuple[np.ndarray, Information]:
    each = [design.family.derivatives(design.outcome, eta + offset, parameters) for offset in offsets]
    weights = {pair: np.mean([own[pair] for _, own in each], axis=0) for pair in each[0][1]}
    return np.mean([score for score, _ in each], axis=0), weights


def _offsets(design: Design, deviations: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
    """From draws of the predictors about their mean. Cutpoints move together, or they might cross."""
    if design.layout.has_cutpoints:
        spread = np.sqrt(np.mean(deviations**2, axis=(0, 2)))
        return np.array([np.broadcast_to(sign * spread, eta.shape) for sign in (1, -1)])
    by_cell = deviations.swapaxes(0, 1)
    # The likelihood is far from quadratic over more than this, where a wider spread would only mislead.
    shrink = np.minimum(1, 2 / np.sqrt(np.mean(by_cell**2, axis=2)).max(1).clip(1e-12))
    return laplace.sigma_points(by_cell @ by_cell.mT / PROBES) * shrink


def _step(
    normal: JointNormal, point: Point, mean: Point, offsets: np.ndarray, parameters: Parameters
) -> tuple[Point, float]:
    """The longest of a step's halvings that does not lower the penalised likelihood, and what it gains."""
    family, outcome = normal.design.family, normal.design.outcome

    def value(at: Point) -> float:
        with np.errstate(all="ignore"):
            fits = [family.log_likelihood(outcome, at.eta[..., 0] + one, parameters).sum() for one in offsets]
        return float(np.mean(fits)) - normal.penalty(at)

    now = value(point)
    for halvings in range(40):
        tried = point.towards(mean, 0.5**halvings)
        if (gain := value(tried) - now) >= -1e-12 * abs(now):
            return tried, gain
    return point, 0.0


def _log_weights(
    normal: JointNormal,
    mean: Point,
    derivatives: tuple[np.ndarray, Information],
    parameters: Parameters,
    of_sds: list[Marginal],
) -> np.ndarray:
    """Importance weights that show how good the approximation is, for each innermost node alone.

    Weights for all nodes together would vary hugely even if each were all but exact. But small errors in many
    nodes add up in their sds, so these also vary as much as it takes to undo that shift.
    """
    design, (score, weights), leaves = normal.design, derivatives, normal.conditionals[-1].leaves
    probes, residuals = normal.at(normal.normals(PROBES))[0], []
    for drawn in np.moveaxis(probes.eta, -1, 0):
        move = drawn - mean.eta[..., 0]
        curvature = sum((1 if j == k else 2) * own * move[j] * move[k] for (j, k), own in weights.items())
        with np.errstate(all="ignore"):
            exact = design.family.log_likelihood(design.outcome, drawn, parameters)
        residuals.append(
            np.bincount(leaves.node_of, exact - (score * move).sum(0) + curvature / 2, leaves.nodes)
        )
    log_weights = special.log_softmax(np.transpose(residuals).clip(-1e300), axis=1)
    # The approximation loses half the weights' variance from the log marginal likelihood. That loss grows as at
    # most the sixth power of the sds, which moves the best determined of them by up to this many of its own sds.
    widths = [one.width() for one in of_sds[len(of_sds) - len(leaves.blocks) :]]
    shift = 3 * log_weights.clip(-30).var(1).sum() * min(widths, default=0)
    some = log_weights[:: math.ceil(leaves.nodes / MOST_NODES_WEIGHED)].ravel()
    return some + min(shift, 10) * np.random.default_rng(0).normal(size=len(some))


def _used_by_noise(
    design: Design, eta: np.ndarray, offsets: np.ndarray, parameters: Parameters, used: float
) -> float:
    """The degrees of freedom that give the likelihood's slope in the family's scale, averaged over the predictors."""
    family, outcome, name = design.family, design.outcome, next(iter(parameters))
    ends = [{**parameters, name: parameters[name] * factor} for factor in (0.95, 1.05)]
    losses = [
        np.mean([family.log_likelihood(outcome, eta + one, own).sum() for one in offsets])
        - family.log_likelihood(outcome, eta, own).sum()
        for own in ends
    ]
    rise = np.log(family.noise(outcome, ends[1]) / family.noise(outcome, ends[0]))
    return float(np.clip((losses[1] - losses[0]) / rise, used / 2, 2 * used)) if rise > 0.01 else used
