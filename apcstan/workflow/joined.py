"""One fit from those of separate groups: their average, their health, and any that failed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy

from apcstan.data.matching import UNSEEN
from apcstan.data.sample import Data, OfOneGroup, Sample, as_sets, prepare
from apcstan.errors import ApcError, listed
from apcstan.estimands.combined import Member, combine
from apcstan.estimands.context import Context
from apcstan.estimands.diagnostics import Diagnostics
from apcstan.estimands.findings import Findings
from apcstan.estimands.goodness import Goodness
from apcstan.estimands.groups import Labels, part_of
from apcstan.estimands.posterior import Posterior
from apcstan.estimands.provenance import Provenance
from apcstan.estimands.sampled import with_convergence_by_set
from apcstan.model.cells import Cells, tabulate
from apcstan.model.populations import Populations
from apcstan.model.tiers import places_among
from apcstan.spec.model import Specification
from apcstan.terms.factor import factor
from apcstan.workflow.fits import Result


def joined[AnyFit: Result](
    spec: Specification,
    data: Data,
    missing: str,
    sample: Sample,
    outcomes: Sequence[tuple[Labels, AnyFit | Exception]],
) -> AnyFit:
    """`outcomes` has each group's fit, or the error that stopped it. If all failed, the first error is raised."""
    whole = _of_times_alone(spec, sample, [])
    outcomes = [(labels, _if_complete(outcome, whole)) for labels, outcome in outcomes]
    fits = [outcome for _, outcome in outcomes if not isinstance(outcome, Exception)]
    errors = [(_name(labels), outcome) for labels, outcome in outcomes if isinstance(outcome, Exception)]
    if not fits:
        if isinstance(error := errors[0][1], ApcError):
            raise type(error)(f"No group could be fitted. For {errors[0][0]}: {error}") from error
        raise error
    labels = pd.DataFrame(
        [labels for labels, one in outcomes if not isinstance(one, Exception)], dtype=object
    )
    if errors:
        sample = prepare(
            spec, OfOneGroup(one[part_of(labels, one) != UNSEEN] for one in as_sets(data)), missing
        )
    if errors or set(fits[0].context.layout.times) - set(spec.time_terms):
        whole = _of_times_alone(spec, sample, fits[0].context.layout.times)
    size = whole.family.size(whole.row_outcome) * sample.frequency * sample.weight
    shares = np.bincount(places_among(labels, sample.frame), size) / size.sum()
    weights = {time: axis.weights for time, axis in whole.layout.axes.items()}
    base = replace(
        Context.of(whole, fits[0].context.identification),
        spec=spec,
        populations=Populations(labels, shares, {}, weights, "nothing"),
        failures=tuple((name, str(error) or repr(error)) for name, error in errors),
    )
    context, distribution = combine(
        base, [Member(fit, shares[place], place) for place, fit in enumerate(fits)]
    )
    method = _method([fit.method for fit in fits], [_name(one) for one in labels.to_dict("records")])
    if isinstance(distribution, Posterior) and isinstance(method, Provenance):
        distribution = with_convergence_by_set(context, distribution, method.is_approximate)
    return type(fits[0])(context, distribution, method, whole.sample.frames(), parts=tuple(fits))


def _name(labels: Labels) -> str:
    return ", ".join(f"{name} {value!r}" for name, value in labels.items())


def _of_times_alone(spec: Specification, sample: Sample, times: list[str]) -> Cells:
    """All the rows, with nothing but the time axes that the groups' average needs."""
    terms: dict[str, Any] = {
        time: replace(getattr(spec, time) or factor(), structure=factor().structure)
        for time in times
        if time not in spec.time_terms
    }
    bare = replace(spec, varying=(), terms=(), by=(), identify=(), shared=(), **terms)
    coding = replace(sample.coding, recipes={}, rescalings={}, statistics={}, evaluate=None)
    return tabulate(bare, replace(sample, covariates=sample.covariates[:, :0], coding=coding, sources=()))


def _if_complete[AnyFit: Result](outcome: AnyFit | Exception, whole: Cells) -> AnyFit | Exception:
    """A group that lacks a category of the outcome has other logits than the rest, and so can't join them."""
    if isinstance(outcome, Exception) or outcome.context.categories == whole.outcome.categories:
        return outcome
    lacking = [one for one in whole.outcome.categories if one not in outcome.context.categories]
    return ApcError(
        f"Its outcome is never {listed(map(repr, lacking))}. Merge categories, or pool the groups."
    )


def _method(each: list[Any], names: list[str]) -> Provenance | Findings:
    if isinstance(each[0], Provenance):
        return replace(each[0], diagnostics=_worst([one.diagnostics for one in each]))
    missing = {
        f"{term} ({name})": levels
        for one, name in zip(each, names, strict=True)
        for term, levels in (one.no_estimate or {}).items()
    }
    has_none = any(one.no_estimate is not None for one in each)
    return Findings(_added([one.goodness for one in each]), None, {}, None, missing if has_none else None)


def _worst(each: list[Diagnostics]) -> Diagnostics:
    """Under `method="laplace"`, that of a group that fails its check, if any does."""
    if each[0].pareto_k is not None:
        return min(each, key=lambda one: (one.ok, one.effective_share))
    return Diagnostics(
        divergences=sum(one.divergences for one in each),
        max_rhat=max(one.max_rhat for one in each),
        min_ess=min(one.min_ess for one in each),
        attempts=max((one.attempts for one in each), key=len),
    )


def _added(each: list[Goodness]) -> Goodness:
    added = ("deviance", "pearson", "df", "log_likelihood", "aic", "rank", "cells")
    sums: dict[str, Any] = {name: sum(getattr(one, name) for one in each) for name in added}
    is_sparse = any(one.sparse for one in each)
    is_testable = not is_sparse and not any(np.isnan(one.p) for one in each)
    p = float(scipy.stats.chi2.sf(sums["deviance"], sums["df"])) if is_testable else np.nan
    return Goodness(**sums, p=each[0].p if len(each) == 1 else p, sparse=is_sparse, by_logit=None)
