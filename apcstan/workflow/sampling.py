"""Run the sampler, and run it again more carefully until its draws are healthy."""

import secrets
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module, metadata
from typing import Any

import numpy as np

from apcstan.engines import laplace, leaf_laplace, survey, transport
from apcstan.engines.approximate import approximate_draws
from apcstan.engines.newton import Expansion
from apcstan.engines.progress import say
from apcstan.engines.smoothed import smoothed_estimate
from apcstan.engines.stan import program, tuning
from apcstan.engines.stan.build import executable
from apcstan.engines.stan.engine import Chains, Run
from apcstan.engines.stan.program_data import stan_data
from apcstan.estimands import arviz, sampled
from apcstan.estimands.context import Context
from apcstan.estimands.departures import with_departures
from apcstan.estimands.diagnostics import HIGH_PARETO_K, LEAST_ESS, Diagnostics
from apcstan.estimands.dispersion import Dispersion
from apcstan.estimands.normal import Normal
from apcstan.estimands.posterior import Posterior
from apcstan.estimands.provenance import Provenance
from apcstan.model import explain
from apcstan.model.cells import Cells
from apcstan.model.design import Design, build
from apcstan.model.directions import orthonormal
from apcstan.model.grouped import split_effects, with_tiers
from apcstan.model.identification import Ambiguity
from apcstan.model.naming import name_directions
from apcstan.spec.values import one_of, whole
from apcstan.workflow.fits import Fit
from apcstan.workflow.runner import Pool, run_all

LARGEST_SEED = 2**32 - 1


def checked_seed(seed: int | None) -> int:
    return secrets.randbelow(2**31) if seed is None else whole("seed", seed, 0, LARGEST_SEED)


@dataclass(frozen=True)
class Settings:
    seed: int
    chains: int
    draws: int
    engine: str
    cores: int
    progress: bool
    method: str = "sample"

    def __post_init__(self) -> None:
        whole("chains", self.chains, 1, 64)
        whole("draws", self.draws, 10, 1_000_000)
        whole("cores", self.cores, 1, 4096)
        one_of("engine", self.engine, ("cmdstan", "stanli"))
        one_of("method", self.method, ("sample", "laplace"))


@dataclass(frozen=True)
class SampledSet:
    """What comes back from sampling one data set, perhaps from another machine."""

    posterior: Posterior
    attempts: tuple[str, ...]
    versions: dict[str, str]


def plan(design: Design) -> transport.Transport:
    """For one imputed set."""
    design = survey.at_effective_size(with_tiers(design))
    fitted = leaf_laplace.approximate(design)
    return transport.plan(design, fitted).for_sampling(fitted)


def sample(
    cells: Cells, settings: Settings, executor: Executor | None = None, dispersion: Dispersion | None = None
) -> Fit:
    design, identification = build(cells)
    sets = design.by_set()
    context = Context.of(design, identification.adding(*_separations(sets[0])), dispersion)
    code = program.render(with_tiers(sets[0]))
    work = _sample_set if settings.method == "sample" else _approximate_set
    if len(sets) == 1 and executor is None:
        each = [work(design, context, settings, settings.cores)]
    else:
        if (settings.method, settings.engine) == ("sample", "cmdstan") and executor is None:
            executable(code, settings.progress)  # so that the compile is announced
        seeds = [settings.seed]
        if len(sets) > 1:
            seeds = np.random.SeedSequence(settings.seed).generate_state(len(sets)).tolist()
        tasks = [
            partial(work, one, context, replace(settings, seed=seed, progress=False))
            for one, seed in zip(sets, seeds, strict=True)
        ]
        each = run_all(
            "Sampling imputed sets", tasks, Pool(executor, settings.cores, settings.chains, settings.progress)
        )
    posterior = Posterior.pooled([one.posterior for one in each])
    provenance = Provenance(
        seed=settings.seed,
        stan_code=code,
        versions={"apcstan": metadata.version("apcstan"), **each[0].versions},
        settings={"method": "laplace"}
        if settings.method == "laplace"
        else {"engine": settings.engine, "method": "sample"},
        chains=len(posterior.effects),
        draws=settings.draws,
        diagnostics=sampled.diagnose(posterior, max((one.attempts for one in each), key=len)),
    )
    return Fit(context, posterior, provenance, design.sample.frames())


def _separations(design: Design) -> list[Ambiguity]:
    """Effects that only their weak priors keep finite."""
    by_subject: dict[str, list[np.ndarray]] = {}
    for direction in name_directions(design.layout, laplace.separation(design)):
        by_subject.setdefault(direction.subject(), []).append(direction.vector)
    return [
        Ambiguity(
            subject, (), "prior", orthonormal(np.column_stack(vectors)), explain.about_separation(subject)
        )
        for subject, vectors in by_subject.items()
    ]


def _sample_set(design: Design, context: Context, settings: Settings, cores: int) -> SampledSet:
    planned = plan(design)
    code, data = program.render(planned.design), stan_data(planned, write_effects=False)
    engine = import_module(f"apcstan.engines.stan.{settings.engine}")
    coefficients, rng = planned.design.coefficients, np.random.default_rng(settings.seed)
    sizes: dict[str, Any] = {"z": coefficients.count, "z_sd": len(planned.design.blocks)}
    of_leaves = {"z_leaves": planned.leaf_count} if planned.tiers else {}
    sizes |= {f"z_{name}": () for name in design.family.parameters} | of_leaves
    ladder, attempts = tuning.ladder(coefficients.count + planned.leaf_count), list[str]()
    rung = ladder[0]
    for careful in (*ladder[1:], None):
        segments = tuning.segments(rung, data["N"], settings.draws)
        run = Run(
            code=code,
            data=data,
            inits=[
                {name: rng.normal(size=size) for name, size in sizes.items()}
                for _ in range(settings.chains * segments)
            ],
            variables=["theta", "sd", *design.family.parameters, *of_leaves],
            draws=settings.draws,
            tuning=rung,
            seed=int(rng.integers(2**31)),
            cores=tuning.affordable(cores, data),
            progress=settings.progress,
        )
        chains = tuning.in_segments(engine.sample, run, segments)
        attempts.append(f"{rung}, {segments} segments a chain" if segments > 1 else str(rung))
        posterior = _posterior(planned.design, context, chains, _leaves(planned, chains), planned.expansion)
        diagnostics = sampled.diagnose(posterior, ())
        if not _worth_retrying(diagnostics, settings) or careful is None:
            break
        problems = "; ".join(diagnostics.problems)
        attempts[-1] += f": {problems}"
        say(f"The draws had {problems}. Sampling again, more carefully.", settings.progress)
        rung = replace(rung, thin=max(rung.thin, 2)) if _only_short(diagnostics, settings) else careful
    return SampledSet(posterior, tuple(attempts), chains.versions)


def _approximate_set(design: Design, context: Context, settings: Settings, cores: int) -> SampledSet:
    shape, design = (settings.chains, settings.draws), survey.at_effective_size(with_tiers(design))
    found = approximate_draws(
        design, np.random.default_rng(settings.seed), settings.chains * settings.draws, cores
    )
    named = {"theta": found.theta, "sd": found.sds, **found.parameters}
    variables = {name: x.reshape(*shape, x.shape[1]) for name, x in named.items()}
    for effort in (1, 4):  # k is noisy, so a high one gets a closer look
        log_weights = found.log_weights(effort)
        if (pareto_k := arviz.pareto_k(log_weights)) < HIGH_PARETO_K:
            break
    weights = np.exp(log_weights - log_weights.max())
    checks = {"pareto_k": pareto_k, "effective_share": weights.mean() ** 2 / np.mean(weights**2)}
    chains = Chains(variables, {name: np.full(shape, value) for name, value in checks.items()}, {})
    return SampledSet(_posterior(found.design, context, chains, found.leaves, found.expansion), (), {})


def _leaves(planned: transport.Transport, chains: Chains) -> dict[str, np.ndarray]:
    """Stan writes only the leaves' standard normals, which halves its output."""
    if not planned.tiers:
        return {}
    joined = {
        name: own.reshape(np.prod(own.shape[:2]), own.shape[2]) for name, own in chains.variables.items()
    }
    parameters = {name: joined[name] for name in planned.design.family.parameters}
    return planned.leaves(joined["z_leaves"].__getitem__, joined["theta"], joined["sd"], parameters)


def _posterior(
    design: Design, context: Context, chains: Chains, leaves: dict[str, np.ndarray], at: Expansion | None
) -> Posterior:
    theta, sds = chains.variables["theta"], chains.variables["sd"]
    parameters = {name: chains.variables[name] for name in design.family.parameters}
    smoothed = None
    if len(design.layout.times) == 3 and not design.spec.common:  # for the rate panel's tests
        rows = np.vstack([context.average.plane, *context.average.values.values()])
        wanted = design.layout.in_predictors(orthonormal(rows.T).T).T
        typical = {name: np.median(draws) for name, draws in parameters.items()}
        near, typical_sds = theta.mean((0, 1)), np.median(np.concatenate(sds), axis=0)
        centre, root, working_root, df = smoothed_estimate(design, near, typical_sds, typical, wanted, at)
        smoothed = Normal(centre, root, df, working_root=working_root)
    if design.spec.has_survey_design:
        theta = survey.adjusted(design, theta, sds, parameters)
    effects, in_core = split_effects(
        design, design.coefficients.effects(theta).reshape(np.prod(theta.shape[:2]), -1)
    )
    effects, is_approximate = effects.reshape(*theta.shape[:2], -1), "pareto_k" in chains.statistics
    common = Posterior(
        effects, sds, parameters, design.blocks, chains.statistics, None, smoothed, in_core | leaves
    )
    posterior = with_departures(common, context)
    posterior = posterior if is_approximate else sampled.with_group_convergence(posterior)
    return sampled.with_convergence(context, posterior, is_approximate)


def _worth_retrying(diagnostics: Diagnostics, settings: Settings) -> bool:
    """No setting can make a handful of draws healthy, so those are retried only if they diverge."""
    too_few = settings.chains * settings.draws < 2 * LEAST_ESS
    return diagnostics.divergences > 0 if too_few else not diagnostics.ok


def _only_short(diagnostics: Diagnostics, settings: Settings) -> bool:
    """Chains that mix well but are few or short fail by chance. Thinning helps them, and adaptation doesn't."""
    efficient = diagnostics.min_ess > settings.chains * settings.draws / 4
    return efficient and diagnostics.divergences == 0 and diagnostics.max_rhat < 1.05
