"""Draws from a design's priors."""

import numpy as np

from apcstan.errors import ApcError
from apcstan.model.coefficients import partners
from apcstan.model.design import Design


def draw_prior(
    design: Design, rng: np.random.Generator, count: int
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """The effects, the blocks' sds, and the family's hyperparameters, each with a row for every draw."""
    coefficients, of_family = design.coefficients, design.parameter_priors
    priors = [block.prior for block in coefficients.blocks]
    of_tiers = [block.prior for tier in design.tiers for block in tier.coefficients.blocks]
    too_vague = any(
        one.kind == "gamma" and one.shape < 0.1 for one in (*priors, *of_tiers, *of_family.values())
    )
    if too_vague or (coefficients.precision == 0).any():
        raise ApcError(
            "Flat priors, and gamma priors with a shape under 0.1, are too vague to draw from. Use others."
        )
    sds = np.array([prior.draw(rng, count) for prior in priors]).reshape(len(priors), count).T
    precisions = [coefficients.prior_precision(row) for row in sds]
    theta = rng.normal(size=(count, coefficients.count)) / np.sqrt(precisions)
    if design.layout.has_cutpoints:  # their priors are alike, so sorting restricts them to be in order
        theta = coefficients.in_order(theta, len(design.layout.predictors))
    parameters = {name: prior.draw(rng, count)[:, None] for name, prior in of_family.items()}
    return coefficients.effects(theta), sds, parameters


def draw_departures(design: Design, rng: np.random.Generator, count: int) -> dict[str, np.ndarray]:
    """Each tier's coefficients by name, shaped (node, coefficient, draw)."""
    blocks = [block for tier in design.tiers for block in tier.coefficients.blocks]
    sds = np.array([block.prior.draw(rng, count) for block in blocks]).reshape(len(blocks), count)
    for spatial, other in partners(blocks):
        angle = rng.uniform(0, np.pi / 2, count)
        sds[spatial], sds[other] = sds[other] * np.sin(angle), sds[other] * np.cos(angle)
    found = {}
    for tier in design.tiers:
        own, sds = np.split(sds, [len(tier.coefficients.blocks)])
        scales = np.transpose([tier.coefficients.prior_precision(draw) for draw in own.T]) ** -0.5
        theta = scales * rng.normal(
            size=(len(tier.nodes) if tier.graph is None else tier.graph.shape[1], *scales.shape)
        )
        found[tier.name] = theta if tier.graph is None else np.tensordot(tier.graph, theta, 1)
    return found
