"""The change of variables that makes the posterior close to a standard normal. See stan/transport.stan."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from apcstan.engines.laplace import Laplace
from apcstan.engines.leaf_transport import LeafTransport, plan_leaves, pruned
from apcstan.engines.marginal import BENDS, to_sd
from apcstan.engines.newton import Expansion
from apcstan.families.base import Parameters
from apcstan.model.design import Design

NUMBERS_AT_ONCE = 1_000_000
PROBES = 64
MOST_IN_DOUBLES = (
    10_000_000  # draws of a tier's coefficients. More are kept to seven digits, in half the memory.
)


@dataclass(frozen=True)
class Transport:
    """These values change the speed of sampling, never the posterior."""

    design: Design  # with each block turned so that its information is diagonal
    information: np.ndarray
    precision_times_mean: np.ndarray
    coupling: np.ndarray
    root: np.ndarray
    curves: np.ndarray  # a row for each sd, and then for each of the family's hyperparameters
    typical_noise: float
    typical_predictors: np.ndarray
    tiers: tuple[LeafTransport, ...]
    expansion: Expansion | None  # with leaves, the likelihood of the turned core

    @property
    def leaf_count(self) -> int:
        """How many coefficients the leaves have."""
        return sum(tier.leaves.tier.count for tier in self.tiers)

    def core(self, z: np.ndarray, sds: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As in Stan, for arrays with the draws along their last axis: theta, and the log Jacobian."""
        coefficients, theta = self.design.coefficients, noise * z
        log_jacobian, first = len(z) * np.log(noise), coefficients.penalised
        for own, sd in zip(coefficients.spans, sds, strict=False):
            variance = 1 / (self.information[own, None] + (noise / sd) ** 2)
            shift = (
                self.precision_times_mean[own, None] - self.coupling[own, : own.start] @ theta[: own.start]
            )
            theta[own] = np.sqrt(variance) * theta[own] + variance * shift
            log_jacobian = log_jacobian + np.log(variance).sum(0) / 2
        shift = self.precision_times_mean[first:, None] - self.coupling[first:] @ theta[:first]
        theta[first:] = shift + self.root @ theta[first:]
        return theta, log_jacobian

    def noise(self, parameters: Parameters, count: int) -> np.ndarray:
        """How much wider the likelihood is than its approximation, in each of `count` draws."""
        widths = self.design.family.noise(self.design.outcome, parameters) / self.typical_noise
        return np.broadcast_to(np.ravel(widths), count)

    def leaves(
        self,
        normals: Callable[[slice], np.ndarray],
        theta: np.ndarray,
        sds: np.ndarray,
        parameters: Parameters,
    ) -> dict[str, np.ndarray]:
        """Each tier's coefficients by name, shaped (node, coefficient, draw).

        Args:
            normals: Gives the leaves' standard normals for some draws, shaped (draw, coefficient).
            theta, sds: Shaped (draw, ...).
        """
        count, noise, found = len(theta), self.noise(parameters, len(theta)), {}
        for tier in self.tiers:
            own = tier.leaves.tier
            precision = np.float32 if own.count * count > MOST_IN_DOUBLES else np.float64
            found[own.name] = np.empty((len(own.nodes), own.coefficients.count, count), precision)
        step = max(16, NUMBERS_AT_ONCE // max(self.leaf_count, 1))
        for start in range(0, count if self.tiers else 0, step):
            some, used = slice(start, min(start + step, count)), 0
            state, z = self.design.coefficients.effects(theta[some]).T, np.ascontiguousarray(normals(some).T)
            for tier in self.tiers:
                own = tier.leaves.tier
                drawn, state = tier.draw(z[used : used + own.count], state, sds[some].T, noise[some])
                found[own.name][..., some], used = drawn, used + own.count
        return found

    def for_sampling(self, laplace: Laplace) -> Transport:
        """With only those couplings of the leaves that are worth their cost in every gradient."""
        rng, sds, tiers = np.random.default_rng(0), laplace.typical_sds(), []
        if not self.tiers:
            return self
        high = [to_sd(one.quantiles(np.array(2.0)), one.upper) for one in laplace.sds]
        scattered, noise = np.repeat(sds[:, None], PROBES, axis=1), np.ones(PROBES)
        theta = self.core(rng.normal(size=(self.design.coefficients.count, PROBES)), scattered, noise)[0]
        state = self.design.coefficients.effects(theta.T).T
        for tier in self.tiers:
            blocks = []
            z = rng.normal(size=(tier.leaves.tier.count, PROBES))
            for place, block in enumerate(tier.blocks):
                before = replace(tier, blocks=tier.blocks[:place]).draw(z, state, scattered, noise)[1]
                blocks.append(pruned(block, before, 1.0 if block.sd is None else float(high[block.sd])))
            state = tier.draw(z, state, scattered, noise)[1]
            tiers.append(replace(tier, blocks=blocks))
        return replace(self, tiers=tuple(tiers))


def plan(design: Design, laplace: Laplace) -> Transport:
    coefficients, at = design.coefficients, laplace.expansion
    count, first = coefficients.count, coefficients.penalised
    precision = coefficients.prior_precision(laplace.typical_sds())
    # With U U' the precision and U upper triangular, U's leading part is that with all later blocks integrated out.
    factor = linalg.cholesky((at.information + np.diag(precision))[::-1, ::-1], lower=True)[::-1, ::-1]
    whitened = linalg.solve_triangular(factor, at.precision_times_mean)
    turns, coupling = [], np.zeros((count, first))
    precision_times_mean, diagonal = np.zeros(count), np.zeros(first)
    for own in coefficients.spans:
        root = np.ascontiguousarray(factor[own, own])
        diagonal[own], turn = np.linalg.eigh(root @ root.T - np.diag(precision[own]))
        precision_times_mean[own] = turn.T @ root @ whitened[own]
        coupling[own, : own.start] = turn.T @ root @ factor[: own.start, own].T.copy()
        turns.append(turn)

    def turned(columns: np.ndarray) -> np.ndarray:
        result = columns.copy()
        for own, turn in zip(coefficients.spans, turns, strict=True):
            result[..., own] = columns[..., own] @ turn
        return result

    free = slice(first, count)
    factor = linalg.cholesky(at.information[free, free] + np.diag(precision[free]))
    precision_times_mean[free] = linalg.cho_solve((factor, False), at.precision_times_mean[free])
    coupling[free] = linalg.cho_solve((factor, False), at.information[free, :first])
    marginals = [*laplace.sds, *laplace.parameters.values()]
    of_leaves = laplace.of_leaves
    return Transport(
        design=replace(design, coefficients=replace(coefficients, basis=turned(coefficients.basis))),
        information=diagonal.clip(0),
        precision_times_mean=precision_times_mean,
        coupling=turned(coupling),
        root=linalg.solve_triangular(factor, np.eye(count - first)),
        curves=np.array([sd.curve() for sd in marginals]).reshape(-1, 4 + len(BENDS)),
        typical_noise=design.family.noise(design.outcome, laplace.typical_parameters()),
        typical_predictors=of_leaves.predictors if of_leaves else design.predictors(at.theta),
        expansion=Expansion(turned(at.theta), np.nan, turned(at.score), turned(turned(at.information).T))
        if of_leaves
        else None,
        tiers=tuple(
            plan_leaves(of_leaves.conditionals, of_leaves.means, len(coefficients.blocks))
            if of_leaves
            else ()
        ),
    )
