"""Newton steps on a Design. They serve maximum likelihood, and the Laplace step before sampling."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from apcstan.errors import ApcError
from apcstan.families.base import Information, Parameters
from apcstan.model.design import Design
from apcstan.model.directions import MANY, on_coefficients, orthonormal

MOST_STEPS = 200
VANISHED = 1e-7  # information per cell, along a direction, below which its estimate has run off to infinity


@dataclass(frozen=True)
class Expansion:
    """The log-likelihood to second order about `theta`."""

    theta: np.ndarray
    log_likelihood: float
    score: np.ndarray
    information: np.ndarray

    @property
    def precision_times_mean(self) -> np.ndarray:
        """b, where the likelihood is about exp(b'theta - theta' information theta / 2)."""
        return self.score + self.information @ self.theta


def log_likelihood(design: Design, theta: np.ndarray, parameters: Parameters) -> float:
    with np.errstate(all="ignore"):  # a trial step may overflow, and is then halved
        return float(design.family.log_likelihood(design.outcome, design.predictors(theta), parameters).sum())


def expand(design: Design, theta: np.ndarray, parameters: Parameters) -> Expansion:
    eta = design.predictors(theta)
    score, weights = design.family.derivatives(design.outcome, eta, parameters)
    basis = design.coefficients.basis
    information = _information(design, weights)
    value = float(design.family.log_likelihood(design.outcome, eta, parameters).sum())
    return Expansion(theta, value, design.rows.gather(score).ravel() @ basis, information)


def _information(design: Design, weights: Information) -> np.ndarray:
    basis, count = design.coefficients.basis, design.coefficients.count
    if len(weights) == 1 and (columns := design.coefficients.sparse_basis) is not None:
        rows = design.rows.matrix()
        return (columns.T @ (rows.T @ sparse.diags_array(weights[0, 0]) @ rows) @ columns).toarray()
    by_predictor = basis.reshape(len(design.layout.predictors), design.rows.size, -1)
    used = [np.flatnonzero(own.any(0)) for own in by_predictor]
    parts = [own[:, places] for own, places in zip(by_predictor, used, strict=True)]
    information = np.zeros((count, count))
    for (j, k), gram in zip(weights, design.rows.grams(list(weights.values())), strict=True):
        part = parts[j].T @ gram @ parts[k]
        information[np.ix_(used[j], used[k])] += part
        if j != k:
            information[np.ix_(used[k], used[j])] += part.T
    return information


def starting_point(design: Design) -> np.ndarray:
    """The coefficients nearest to a model with nothing but intercepts."""
    coefficients = design.coefficients
    wanted = np.zeros((len(design.layout.predictors), design.rows.size))
    wanted[:, 0] = design.family.start(design.outcome)
    free = coefficients.basis[:, coefficients.penalised :]
    target = wanted.ravel() - coefficients.origin
    if free.shape[1] > MANY:
        solution = sparse.linalg.lsqr(sparse.csr_array(free), target, atol=1e-12, btol=1e-12)[0]
    else:
        solution = np.linalg.lstsq(free, target)[0]
    return np.r_[np.zeros(coefficients.penalised), solution]


def step(
    design: Design, at: Expansion, penalty: np.ndarray, parameters: Parameters
) -> tuple[np.ndarray, float]:
    """The next coefficients under a diagonal penalty, and the gain that a full step promised."""
    slope = at.score - penalty * at.theta
    move = linalg.cho_solve(linalg.cho_factor(at.information + np.diag(penalty)), slope)
    return _halved(design, at, move, penalty, parameters), float(move @ slope / 2)


def _halved(
    design: Design, at: Expansion, move: np.ndarray, penalty: np.ndarray, parameters: Parameters
) -> np.ndarray:
    """The longest of a step's halvings that does not lower the penalised likelihood."""
    floor = at.log_likelihood - penalty @ at.theta**2 / 2 - 1e-12 * abs(at.log_likelihood)
    for halvings in range(60):
        theta = at.theta + move / 2**halvings
        if log_likelihood(design, theta, parameters) - penalty @ theta**2 / 2 >= floor:
            return theta
    return at.theta


@dataclass(frozen=True)
class Maximum:
    """A maximum of the likelihood, or its limit where estimates run off to infinity."""

    design: Design
    at: Expansion

    @property
    def theta(self) -> np.ndarray:
        return self.at.theta

    @property
    def log_likelihood(self) -> float:
        return self.at.log_likelihood

    @cached_property
    def error_root(self) -> np.ndarray:
        """R, where R R' is the covariance of the finite part of theta."""
        values, vectors, finite = self._spectrum
        return vectors[:, finite] / np.sqrt(values[finite])

    @cached_property
    def infinite(self) -> np.ndarray:
        """The directions in the effects along which there is no estimate."""
        _, vectors, finite = self._spectrum
        return orthonormal(self.design.coefficients.basis @ vectors[:, ~finite])

    @cached_property
    def _spectrum(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        information, of_cells = self.at.information, _cell_information(self.design)
        least = VANISHED if self.design.family.can_separate else 0
        # Where nothing has vanished, which a Cholesky factor shows far sooner, any root will do.
        if len(information) > MANY and not linalg.lapack.dpotrf(information - least * of_cells)[1]:
            root = linalg.solve_triangular(linalg.cholesky(information), np.eye(len(information)))
            return np.ones(len(root)), root, np.ones(len(root), bool)
        values, vectors = linalg.eigh(information, of_cells)
        return values, vectors, values > least


def maximise(design: Design, parameters: Parameters, theta: np.ndarray | None = None) -> Maximum:
    """Newton-Raphson with no penalty, on a design of full rank."""
    # A trace of ridge keeps the step finite where the information is vanishing.
    least = (1e-12 if design.family.can_separate else 0) * np.diag(_cell_information(design))
    at, gain = expand(design, starting_point(design) if theta is None else theta, parameters), np.inf
    for _ in range(MOST_STEPS):
        ridge = least + 1e-14 * np.diag(at.information)
        move = linalg.cho_solve(linalg.cho_factor(at.information + np.diag(ridge)), at.score)
        before, gain = gain, move @ at.score / 2
        theta = _halved(design, at, move, np.zeros(len(move)), parameters)
        if 0.2 * before < gain < 0.1:  # such slow progress means that estimates are running off; hurry them
            farther = at.theta + 4 * move
            if log_likelihood(design, farther, parameters) > log_likelihood(design, theta, parameters):
                theta = farther
        at = expand(design, theta, parameters)
        if gain < 1e-10:
            return Maximum(design, at)
    raise ApcError(
        f"Newton-Raphson did not converge in {MOST_STEPS} steps. Simplify the model, or use fit()."
    )


def _cell_information(design: Design) -> np.ndarray:
    """The information if every cell had a weight of 1."""
    return len(design.rows) * on_coefficients(design.gram, design.coefficients.basis)
