"""The part of the format that holds what was estimated, and how. See docs/format.md."""

from dataclasses import replace
from typing import Any

import numpy as np

from apcstan.estimands.findings import ChiSquared, Findings
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.goodness import Goodness
from apcstan.estimands.normal import Normal
from apcstan.estimands.posterior import Posterior
from apcstan.estimands.provenance import Provenance
from apcstan.estimands.sampled import diagnose
from apcstan.model.coefficients import Block, Smoothed
from apcstan.model.priors import ScaledPrior

Json = dict[str, Any]
GOODNESS = ("deviance", "pearson", "df", "p", "log_likelihood", "aic", "rank", "cells", "sparse", "by_logit")


def effects_by_term(fit: FittedModel) -> list[np.ndarray]:
    """Shaped (chain, draw, predictor, entry), or (predictor, entry) for an estimate."""
    layout, distribution = fit.context.layout, fit.distribution
    effects = distribution.effects if isinstance(distribution, Posterior) else distribution.centre
    by_predictor = effects.reshape(*effects.shape[:-1], len(layout.predictors), layout.size)
    return [by_predictor[..., span] for span in layout.entries.values()]


def describe_estimates(fit: FittedModel) -> Json:
    if isinstance(fit.distribution, Posterior) and isinstance(fit.method, Provenance):
        return {"sampling": _describe_sampling(fit.distribution, fit.method)}
    assert isinstance(fit.distribution, Normal) and isinstance(fit.method, Findings)
    return {"likelihood": _describe_likelihood(fit.distribution, fit.method)}


def rebuild_estimates(saved: Json) -> tuple[Posterior, Provenance] | tuple[Normal, Findings]:
    by_predictor = np.concatenate([term["effects"] for term in saved["terms"]], axis=-1)
    effects = by_predictor.reshape(*by_predictor.shape[:-2], -1)
    if "sampling" in saved:
        return _rebuild_sampling(saved["sampling"], effects)
    return _rebuild_likelihood(saved["likelihood"], effects, len(saved["data"]["sha256"]))


def describe_block(block: Block) -> Json:
    return {
        "name": block.name,
        "level": block.level,
        "design_scale": block.design_scale,
        "coefficients": block.size,
        "prior": [block.prior.kind, block.prior.scale, block.prior.shape, block.prior.typical],
        "governs": [[one.term, one.copy, one.predictor, one.step_sd] for one in block.curves],
        "partner": block.partner,
    }


def rebuild_block(saved: Json) -> Block:
    return Block(
        name=saved["name"],
        level=saved["level"],
        size=saved["coefficients"],
        prior=ScaledPrior(*saved["prior"]),
        design_scale=saved["design_scale"],
        curves=tuple(Smoothed(*curve) for curve in saved["governs"]),
        partner=saved["partner"],
    )


def _describe_sampling(posterior: Posterior, provenance: Provenance) -> Json:
    smoothed = posterior.smoothed
    sds = [
        describe_block(block) | {"draws": posterior.sds[..., place]}
        for place, block in enumerate(posterior.blocks)
    ]
    return {
        "sds": sds,
        "parameters": {name: draws[..., 0] for name, draws in posterior.parameters.items()},
        "statistics": posterior.statistics,
        "convergence": posterior.convergence,
        "smoothed": smoothed
        and {
            "effects": smoothed.centre,
            "root": smoothed.root,
            "working_root": smoothed.working_root,
            "df": smoothed.df,
        },
        "worst": {"max_rhat": provenance.diagnostics.max_rhat, "min_ess": provenance.diagnostics.min_ess},
        "seed": provenance.seed,
        "settings": provenance.settings,
        "attempts": provenance.diagnostics.attempts,
        "versions": provenance.versions,
        "stan_code": provenance.stan_code,
    }


def _rebuild_sampling(saved: Json, effects: np.ndarray) -> tuple[Posterior, Provenance]:
    blocks = tuple(map(rebuild_block, saved["sds"]))
    sds = np.concatenate([effects[..., :0], *(sd["draws"][..., None] for sd in saved["sds"])], axis=-1)
    parameters = {name: draws[..., None] for name, draws in saved["parameters"].items()}
    kept = saved["smoothed"]
    smoothed = kept and Normal(kept["effects"], kept["root"], kept["df"], working_root=kept["working_root"])
    posterior = Posterior(
        effects, sds, parameters, blocks, saved["statistics"], saved["convergence"], smoothed
    )
    return posterior, Provenance(
        seed=saved["seed"],
        stan_code=saved["stan_code"],
        versions=saved["versions"],
        settings=saved["settings"],
        chains=effects.shape[0],
        draws=effects.shape[1],
        diagnostics=replace(diagnose(posterior, tuple(saved["attempts"])), **saved["worst"]),
    )


def _describe_likelihood(normal: Normal, findings: Findings) -> Json:
    test, missing = findings.restriction_test, findings.no_estimate
    return {
        "covariance_root": normal.root,
        "working_root": normal.working_root,
        "error_df": normal.df,
        "sources": normal.sources,
        "stream": normal.stream,
        "parameters": {name: [value, findings.log_errors[name]] for name, value in normal.parameters.items()},
        "goodness": {name: getattr(findings.goodness, name) for name in GOODNESS},
        "pearson_scale": findings.dispersion,
        "restriction_test": test and [test.statistic, test.df, test.p, test.kind],
        "no_estimate": None if missing is None else list(missing.items()),
    }


def _rebuild_likelihood(saved: Json, effects: np.ndarray, sets: int) -> tuple[Normal, Findings]:
    test, missing, parameters = saved["restriction_test"], saved["no_estimate"], saved["parameters"]
    values = {name: value for name, (value, _) in parameters.items()}
    sources = tuple((root, df) for root, df in saved["sources"])
    normal = Normal(
        effects, saved["covariance_root"], saved["error_df"], sets, values, saved["working_root"], sources
    )
    return replace(normal, stream=saved["stream"]), Findings(
        goodness=Goodness(**saved["goodness"]),
        dispersion=saved["pearson_scale"],
        log_errors={name: error for name, (_, error) in parameters.items()},
        restriction_test=test and ChiSquared(*test),
        no_estimate=None if missing is None else dict(missing),
    )
