"""The draws of everything that a Bayesian fit reports, their health, and their form for ArviZ."""

from dataclasses import replace
from typing import Any

import numpy as np

from apcstan.convergence import convergence
from apcstan.estimands import arviz
from apcstan.estimands.context import Context
from apcstan.estimands.diagnostics import Diagnostics
from apcstan.estimands.posterior import Posterior
from apcstan.estimands.quantities import Quantity, reported
from apcstan.model.coefficients import partners

MOST_MONITORED = 500  # of each tier's coefficients. Among many more, some R-hat would be high by chance.


def variables(context: Context, posterior: Posterior) -> list[tuple[Quantity, np.ndarray]]:
    """Coefficients, hyperparameters and curves, each with draws shaped (chain, draw, element).

    A hyperparameter's weights are zero, since no free direction moves it.
    """
    identification, linear = context.identification, []
    for quantity in reported(context):
        draws = posterior.of(identification.by_convention(quantity.weights))
        draws[..., identification.rests_on(quantity.weights) == "nothing"] = np.nan
        linear.append((quantity, draws))

    def hyperparameter(name: str, levels: tuple[str, ...]) -> Quantity:
        weights = np.zeros((len(levels), posterior.effects.shape[-1]))
        return Quantity(name, {"level": levels} if any(levels) else {}, weights)

    shares: dict[str, dict[str, np.ndarray]] = {}  # of BYM2's variance
    others = [(hyperparameter(name, ("",)), draws) for name, draws in posterior.parameters.items()]
    for name in dict.fromkeys(block.name for block in posterior.blocks):
        own = {place: block for place, block in enumerate(posterior.blocks) if block.name == name}
        draws = posterior.sds[..., list(own)] / [block.design_scale for block in own.values()]
        others.append((hyperparameter(name, tuple(block.level for block in own.values())), draws))
    for spatial, other in partners(posterior.blocks):
        block = posterior.blocks[other]
        share = 1 / (1 + (posterior.sds[..., [other]] / posterior.sds[..., [spatial]]) ** 2)
        name = f"spatial_share_{block.name.removeprefix('sd_')}"
        shares.setdefault(name, {})[block.level] = share
    for name, by_level in shares.items():
        others.append(
            (hyperparameter(name, tuple(by_level)), np.concatenate(list(by_level.values()), axis=-1))
        )
    first_curve = sum(not quantity.is_curve for quantity, _ in linear)
    return [*linear[:first_curve], *others, *linear[first_curve:]]


def with_convergence(context: Context, posterior: Posterior, is_approximate: bool) -> Posterior:
    """R-hat and ESS are NaN for approximate draws, and for what a restriction fixes."""
    needed = posterior
    if is_approximate:  # one draw is enough to count the quantities
        parameters = {name: own[:1, :1] for name, own in posterior.parameters.items()}
        needed = Posterior(posterior.effects[:1, :1], posterior.sds[:1, :1], parameters, posterior.blocks, {})
    draws = np.concatenate([own for _, own in variables(context, needed)], axis=-1)
    values, moving = np.full((3, draws.shape[-1]), np.nan), np.ptp(draws, axis=(0, 1)) > 0
    if not is_approximate:
        found = convergence(draws[..., moving])
        values[:, moving] = np.where(np.isnan(found), np.c_[[np.inf, 0, 0]], found)  # a stuck chain has none
    return replace(posterior, convergence=values)


def with_convergence_by_set(context: Context, posterior: Posterior, is_approximate: bool) -> Posterior:
    """For a posterior whose imputed sets have been pooled."""
    each = []
    for chains in np.split(np.arange(len(posterior.effects)), context.sets):
        parameters = {name: draws[chains] for name, draws in posterior.parameters.items()}
        own = Posterior(posterior.effects[chains], posterior.sds[chains], parameters, posterior.blocks, {})
        each.append(with_convergence(context, own, is_approximate))
    return replace(posterior, convergence=Posterior.pooled(each).convergence)


def with_group_convergence(posterior: Posterior) -> Posterior:
    """That of an even spread of each tier's coefficients."""
    chosen = []
    for theta in posterior.departures.values():
        every = theta.reshape(-1, *posterior.effects.shape[:2])
        chosen.append(every[np.unique(np.linspace(0, len(every) - 1, MOST_MONITORED).astype(int))])
    if not chosen:
        return posterior
    found = convergence(np.moveaxis(np.concatenate(chosen, dtype=float), 0, -1))
    return replace(posterior, group_convergence=np.where(np.isnan(found), np.c_[[np.inf, 0, 0]], found))


def diagnose(posterior: Posterior, attempts: tuple[str, ...]) -> Diagnostics:
    """Of a posterior whose convergence is known."""
    found = posterior.statistics
    if "pareto_k" in found:
        share = float(found["effective_share"].min()) if "effective_share" in found else None
        return Diagnostics(0, np.nan, np.nan, (), float(found["pareto_k"].max()), share)
    known = [own for own in (posterior.convergence, posterior.group_convergence) if own is not None]
    every = np.hstack([np.zeros((3, 0)), *known])
    rhat, bulk, tail = every[:, ~np.isnan(every).all(0)]
    least = float(np.min([bulk, tail])) if len(rhat) else 0.0
    return Diagnostics(int(found["divergent__"].sum()), float(rhat.max(initial=0)), least, attempts)


def data_tree(context: Context, posterior: Posterior, diagnostics: Diagnostics) -> Any:
    named, dims = {}, {}
    coords: dict[str, list[Any]] = {}
    for quantity, draws in variables(context, posterior):
        name = quantity.name.replace("/", "_")  # a slash would start a new group of the tree
        own = {
            dim if dim == "category" else f"{name}_{dim}": labels for dim, labels in quantity.coords.items()
        }
        named[name], dims[name] = draws.reshape(*draws.shape[:2], *map(len, own.values())), list(own)
        coords |= {dim: list(labels) for dim, labels in own.items()}
    statistics = {
        arviz.STAN_TO_ARVIZ.get(name, name): values.astype(bool) if name == "divergent__" else values
        for name, values in posterior.statistics.items()
    }
    attrs = {"identification": " ".join(context.assumptions()), "health": str(diagnostics)}
    tree = arviz.data_tree({"posterior": named, "sample_stats": statistics}, dims, coords, attrs)
    if context.sets > 1:
        imputation = np.repeat(np.arange(context.sets), len(posterior.effects) // context.sets)
        tree["posterior"] = tree["posterior"].to_dataset().assign_coords(imputation=("chain", imputation))
    return tree
