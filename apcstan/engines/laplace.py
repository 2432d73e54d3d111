"""The Laplace step: a normal approximation to the likelihood, and the marginals of the sds under it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from apcstan.engines.elimination import Conditional
from apcstan.engines.marginal import Marginal, marginal
from apcstan.engines.newton import Expansion, expand, maximise, starting_point, step
from apcstan.errors import ApcError
from apcstan.families.base import Parameters
from apcstan.model.coefficients import Block, partners
from apcstan.model.design import Design
from apcstan.model.directions import MANY
from apcstan.model.naming import name_directions

MOST_ROUNDS = 40


@dataclass(frozen=True)
class OfLeaves:
    """What the step found of a design's leaves.

    Attributes:
        means: Of each tier's coefficients.
        predictors: At the mean of all the coefficients.
        used: The degrees of freedom that those take.
        log_weights: Importance weights that show how good the approximation is.
    """

    conditionals: list[Conditional]
    means: list[np.ndarray]
    predictors: np.ndarray
    used: float
    log_weights: np.ndarray


@dataclass(frozen=True)
class Laplace:
    """The core's likelihood near its mode, and each hyperparameter's marginal with the others at typical values."""

    expansion: Expansion
    sds: list[Marginal]
    parameters: dict[str, Marginal]  # the family's
    of_leaves: OfLeaves | None = None

    def typical_sds(self) -> np.ndarray:
        return np.array([sd.typical() for sd in self.sds])

    def typical_parameters(self) -> dict[str, float]:
        return {name: one.typical() for name, one in self.parameters.items()}

    def normal(self, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients' mean and R, where R R' is their covariance, at the typical sds."""
        prior = design.coefficients.prior_precision(self.typical_sds())
        precision = self.expansion.information + np.diag(prior)
        root = linalg.inv(linalg.cholesky(precision), assume_a="upper triangular")
        return root @ (self.expansion.precision_times_mean @ root), root

    def fitted(self, design: Design) -> tuple[np.ndarray, float]:
        """The predictors at that mean, and the degrees of freedom that it uses."""
        if self.of_leaves:
            return self.of_leaves.predictors, self.of_leaves.used
        theta, root = self.normal(design)
        return design.predictors(theta), float(np.sum(root * (self.expansion.information @ root)))


@dataclass(frozen=True)
class SdLikelihood:
    """The log marginal likelihood of a block's sd, from independent directions of its coefficients."""

    information: np.ndarray
    evidence: np.ndarray  # the square of each one's precision times mean

    @classmethod
    def of(cls, mean: np.ndarray, covariance: np.ndarray, prior: float) -> SdLikelihood:
        """A block's posterior less its prior precision. Leading axes run over nodes, which are taken as independent.

        Even then it has the exact slope at the present sd, so that rounds settle on the right mode.
        """
        variances, axes = np.linalg.eigh(covariance)
        information, shift = 1 / variances - prior, (axes.mT @ mean)[..., 0] / variances
        seen = information > 1e-10 * prior
        return cls(information[seen], shift[seen] ** 2)

    def __call__(self, sd: np.ndarray) -> np.ndarray:
        growth = 1 + np.outer(sd**2, self.information)
        return 0.5 * (np.outer(sd**2, self.evidence) / growth - np.log(growth)).sum(1)


def approximate(design: Design) -> Laplace:
    """Alternate Newton steps with updates of each sd. It need not converge: it only guides the sampler."""
    refuse_separation(design)
    coefficients, theta = design.coefficients, starting_point(design)
    sds, parameters = first_guesses(design)
    of_sds, of_family, gain = list[Marginal](), dict[str, Marginal](), np.inf
    used = 0.0
    for rounds in range(MOST_ROUNDS):
        at, before = expand(design, theta, parameters), np.r_[sds, list(parameters.values())]
        is_near_the_mode = gain < 0.05 * len(theta) + 50  # further out, the expansion says little of the sds
        if len(theta) > MANY and (is_near_the_mode or rounds >= 8):
            likelihoods, used = all_at_once(design, at, sds)
            of_sds = [
                sd_marginal(own, coefficients.blocks, sds, place) for place, own in enumerate(likelihoods)
            ]
            sds = np.array([one.typical() for one in of_sds])
        elif is_near_the_mode or rounds >= 8:
            of_sds = []
            for place in range(len(sds)):
                of_sds.append(
                    sd_marginal(_sd_likelihood(design, at, sds, place), coefficients.blocks, sds, place)
                )
                sds[place] = of_sds[-1].typical()
        theta, promised = step(design, at, coefficients.prior_precision(sds), parameters)
        for name in parameters:
            used = _coefficients_used(design, at, sds) if len(theta) <= MANY else used
            of_family[name] = parameter_marginal(design, design.predictors(theta), used, parameters, name)
            parameters[name] = of_family[name].typical()
        moves = np.abs(np.log(np.r_[sds, list(parameters.values())] / before))
        # Among very many sds, some are barely informed, and drift on long after that has ceased to matter.
        is_wide = [len(theta) > MANY and moves[place] < one.width() / 10 for place, one in enumerate(of_sds)]
        is_steady = np.delete(moves, np.flatnonzero(is_wide)).max(initial=0) < 0.03
        if is_steady and max(gain, promised) < 0.5 and len(of_sds) == len(sds):
            break
        gain = promised
    return Laplace(at, of_sds, of_family)


def first_guesses(design: Design) -> tuple[np.ndarray, dict[str, float]]:
    """Of the sds, and of the family's hyperparameters."""
    sds = np.array([0.3 * min(block.prior.typical, block.prior.upper) for block in design.blocks])
    return sds, {name: 0.5 * min(one.typical, one.upper) for name, one in design.parameter_priors.items()}


def refuse_separation(design: Design) -> None:
    if separated := name_directions(design.layout, separation(design, flat_only=True)):
        raise ApcError(
            f"Separation: the effects of {separated[0].subject()} predict some outcomes perfectly, so under flat "
            "priors there is no posterior. Use the default priors, merge sparse levels, or take the term out."
        )


def _integrated(at: Expansion, precision: np.ndarray, keep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The information, and precision times mean, of the coefficients in `keep`, with all others integrated out."""
    out = np.setdiff1d(np.arange(len(precision)), keep)
    information, shift = at.information, at.precision_times_mean
    root = linalg.cholesky(information[np.ix_(out, out)] + np.diag(precision[out]), lower=True)
    solved = linalg.solve_triangular(
        root, np.column_stack([information[np.ix_(out, keep)], shift[out]]), lower=True
    )
    coupling = solved[:, :-1]
    return information[np.ix_(keep, keep)] - coupling.T @ coupling, shift[keep] - coupling.T @ solved[:, -1]


def _sd_likelihood(design: Design, at: Expansion, sds: np.ndarray, place: int) -> SdLikelihood:
    """Of one of the core's blocks."""
    coefficients = design.coefficients
    own = np.arange(coefficients.count)[coefficients.spans[place]]
    information, shift = _integrated(at, coefficients.prior_precision(sds), own)
    values, vectors = np.linalg.eigh(information)
    seen = values > 1e-12 * values.max()  # the data say nothing about the rest
    return SdLikelihood(values[seen], (shift @ vectors)[seen] ** 2)


def all_at_once(design: Design, at: Expansion, sds: np.ndarray) -> tuple[list[SdLikelihood], float]:
    """Every block's likelihood, and the degrees of freedom that the core uses, from one inverse."""
    prior = design.coefficients.prior_precision(sds)
    covariance = linalg.inv(at.information + np.diag(prior), assume_a="pos")
    mean = (covariance @ at.precision_times_mean)[:, None]
    spans = design.coefficients.spans
    likelihoods = [SdLikelihood.of(mean[own], covariance[own, own], prior[own.start]) for own in spans]
    return likelihoods, float(len(prior) - prior @ np.diag(covariance))


def sd_marginal(likelihood: SdLikelihood, blocks: Sequence[Block], sds: np.ndarray, place: int) -> Marginal:
    prior = blocks[place].prior
    others = [sds[one + other - place] for one, other in partners(blocks) if place in (one, other)]
    return marginal(
        lambda sd: likelihood(sd) + sum(prior.log_tie(sd, one) for one in others), prior, sds[place]
    )


def _coefficients_used(design: Design, at: Expansion, sds: np.ndarray) -> float:
    """The degrees of freedom that fitting the core takes."""
    posterior = linalg.cho_factor(at.information + np.diag(design.coefficients.prior_precision(sds)))
    return float(np.trace(linalg.cho_solve(posterior, at.information)))


def parameter_marginal(
    design: Design, eta: np.ndarray, used: float, parameters: Parameters, name: str
) -> Marginal:
    family, outcome = design.family, design.outcome

    def log_likelihood(values: np.ndarray) -> np.ndarray:
        fits = np.array([family.log_likelihood(outcome, eta, {**parameters, name: x}).sum() for x in values])
        # Integrating over the coefficients gives back the degrees of freedom that fitting them used.
        noise = family.noise(outcome, {**parameters, name: np.minimum(values, 20 * parameters[name])})
        return fits + used * np.log(noise)

    return marginal(log_likelihood, design.parameter_priors[name], parameters[name])


def sigma_points(covariance: np.ndarray) -> np.ndarray:
    """Offsets, two for each predictor, that match the first three moments of each cell's predictors.

    From covariances shaped (cell, predictor, predictor) to (offset, predictor, cell).
    """
    predictors = covariance.shape[1]
    jitter = 1e-12 * covariance.max() + 1e-300  # a restriction may fix a predictor
    offsets = np.sqrt(predictors) * np.linalg.cholesky(covariance + jitter * np.eye(predictors)).T
    return np.concatenate([offsets, -offsets])


def separation(design: Design, flat_only: bool = False) -> np.ndarray:
    """Directions in the effects that predict some outcomes perfectly, and that no penalty holds back."""
    design = design.population or design
    coefficients = design.coefficients
    columns = coefficients.penalised + np.flatnonzero((coefficients.precision == 0) | (not flat_only))
    if not len(columns) or not design.family.can_separate:
        return coefficients.basis[:, :0]
    parameters = {name: prior.typical for name, prior in design.parameter_priors.items()}
    return maximise(Design.of(design, coefficients.unpenalised(columns)), parameters).infinite
