"""Likelihood-ratio tests between nested models."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from apcstan.data.sample import Sample, prepare, with_suppression
from apcstan.engines.likelihood import Estimate, estimate
from apcstan.errors import ApcError, IdentificationError
from apcstan.estimands.by_group import stacked
from apcstan.estimands.findings import ChiSquared
from apcstan.estimands.goodness import Goodness
from apcstan.estimands.table import Table, noted
from apcstan.model.cells import Cells, shareable, tabulate
from apcstan.model.coefficients import Coefficients
from apcstan.model.common import SCALE_ALONE
from apcstan.model.design import Design, build
from apcstan.model.directions import on_coefficients
from apcstan.model.explain import refusal
from apcstan.model.layout import SLOPES
from apcstan.model.naming import name_directions
from apcstan.model.restrict import full_rank, unpenalised_null
from apcstan.spec.groups import Separate
from apcstan.spec.model import Specification
from apcstan.spec.terms import AXES
from apcstan.terms.factor import factor
from apcstan.workflow.fits import MlFit
from apcstan.workflow.mle import of_full_rank, ratio_test, unrestricted
from apcstan.workflow.overdispersion import for_likelihood
from apcstan.workflow.split import split
from apcstan.workflow.threads import one_thread

# Each model's nonlinear parts and slopes, by the initials of age, period and cohort. Two slopes span the plane.
SUBMODELS = {
    "APC": ("apc", "ap"),
    "AP": ("ap", "ap"),
    "AC": ("ac", "ac"),
    "PC": ("pc", "pc"),
    "Ad": ("a", "ap"),
    "Pd": ("p", "ap"),
    "Cd": ("c", "ac"),
    "A": ("a", "a"),
    "P": ("p", "p"),
    "C": ("c", "c"),
    "t": ("", "ap"),
    "tA": ("", "a"),
    "tP": ("", "p"),
    "tC": ("", "c"),
    "1": ("", ""),
}


NO_RATIOS = (
    "Weights and imputed sets have no likelihood ratios. Fit one set without weights, or state the "
    "hypothesis in identify= and read mle().restriction_test."
)


@one_thread()
def deviance_table(
    model: Specification, data: pd.DataFrame, *, quasi: bool = False, missing: str = "raise"
) -> Table:
    """Fit the APC model and its submodels by maximum likelihood, and test each against it.

    Splines stay splines, and every other time term becomes a factor. Covariates and other terms are in
    every model; identifying restrictions are in none.

    Args:
        quasi: Use F tests on the APC model's Pearson scale, even if its test shows no overdispersion.
    """
    if model.is_pooled or model.common:
        raise ApcError(
            "A deviance table takes only groups that share nothing. For common terms, see sharing_table."
        )
    if model.by:
        parts = split(model, data, missing, _plain_sample(with_suppression(model, data), data, missing))
        each = [
            (labels, deviance_table(own, rows, quasi=quasi, missing=missing)) for labels, own, rows in parts
        ]
        return stacked([(labels, own.reset_index()) for labels, own in each]).set_index(
            [*model.group_columns, "model"]
        )
    terms: dict[str, Any] = {time: getattr(model, time) or factor() for time in AXES}
    for time, curve in terms.items():
        has_knots = curve.structure.penalised and not curve.structure.any_shape
        terms[time] = (
            curve if has_knots else replace(curve, structure=factor().structure, prior=None, sd_name=None)
        )
    spec = replace(with_suppression(model, data), identify=(), **terms)
    cells = tabulate(spec, _plain_sample(spec, data, missing), penalised=False)
    everything = cells.assembler.for_likelihood()
    for direction in name_directions(
        cells.layout, unpenalised_null(_submodel(cells, everything, "", ""), cells.gram)
    ):
        if direction.covariates and not direction.terms:
            raise IdentificationError(refusal(spec, cells.layout, direction))

    estimates = {}
    for name, (curves, slopes) in SUBMODELS.items():
        # With shared terms a third slope can add to the model; otherwise the rank check drops it.
        slopes = "apc" if len(slopes) == 2 and name not in ("AP", "AC", "PC") else slopes
        estimates[name] = estimate(
            Design.of(cells, full_rank(_submodel(cells, everything, curves, slopes), cells.gram))
        )
    notes = [
        "deviance (G²) and pearson (X²) are against the saturated model, and lr against APC. d is drift, t a "
        "plane, and tA, tP and tC a line in one time."
    ]
    return _compared(estimates, "APC", quasi, notes).rename_axis("model")


@one_thread()
def sharing_table(
    model: Specification, data: pd.DataFrame, *, quasi: bool = False, missing: str = "raise"
) -> Table:
    """Test, term by term, that the groups in `by=` have the same effects, by maximum likelihood.

    A model with no groups has its logits tested instead (Fienberg and Mason's equation 13).
    """
    spec = replace(with_suppression(model, data), identify=())
    sample = _plain_sample(spec, data, missing)
    if spec.by:
        return _between_groups(spec, sample, quasi)
    cells = tabulate(spec, sample, penalised=False)
    if not cells.layout.by_category:
        raise ApcError(
            "sharing_table needs by=, or a family with several logits, such as continuation_ratio."
        )
    spec = replace(spec, categories=cells.outcome.categories)
    names = [name for name in shareable(sample, cells.layout) if name not in spec.shared]
    variants = {"none": [], **{name: [name] for name in names}, "all": names}
    estimates = {
        label: estimate(
            unrestricted(tabulate(replace(spec, shared=(*spec.shared, *more)), sample, penalised=False))
        )
        for label, more in variants.items()
    }
    note = "Each row shares one more term across the logits; lr tests it against the model as given."
    return _compared(estimates, "none", quasi, [note]).rename_axis("shared")


def _between_groups(spec: Specification, sample: Sample, quasi: bool) -> Table:
    """Each term alone, each pair of times, and all. Pooled groups are taken as separate."""
    first, *others = spec.innermost_columns

    def sharing(names: Sequence[str]) -> Cells:
        by = [Separate(first, (*names, SCALE_ALONE)), *others]
        return tabulate(replace(spec, by=by), sample, penalised=False)

    names = shareable(sample, sharing([]).layout)
    times = [name for name in names if name in AXES]
    variants: dict[str, Sequence[str]] = {"none": (), **{name: (name,) for name in names}}
    variants |= {" and ".join(pair): pair for pair in combinations(times, 2) if len(names) > 2}
    variants |= {"all": names} if len(names) > 1 else {}
    estimates = {
        label: estimate(of_full_rank(build(sharing(shared), penalised=False)[0]))
        for label, shared in variants.items()
    }
    note = "Each row gives the groups those terms in common, and lr tests it against their sharing none."
    return _compared(estimates, "none", quasi, [note]).rename_axis("common")


def likelihood_ratio(smaller: MlFit, larger: MlFit) -> ChiSquared:
    """Test one maximum-likelihood fit against another that contains it, on the same rows."""
    if smaller.parts or larger.parts:
        raise ApcError(
            "Groups that share nothing are several fits. Test what they can share with sharing_table."
        )
    if not smaller.estimate or not larger.estimate or larger.context.spec.has_survey_design:
        raise ApcError(f"{NO_RATIOS} Nor do loaded fits.")
    small, large = smaller.estimate.design, larger.estimate.design
    totals = [design.row_outcome.times(design.sample.frequency).sums for design in (small, large)]
    same = all(np.array_equal(values, totals[1].get(name, ())) for name, values in totals[0].items())
    if small.spec.family != large.spec.family or not same:
        raise ApcError("A likelihood-ratio test needs two fits of one family to the same rows.")
    # The larger model must be able to reproduce an arbitrary member of the smaller.
    member = small.predictors(np.cos(np.arange(smaller.rank)))[:, small.cell_of]
    wanted = member - large.predictors(np.zeros(larger.rank))[:, large.cell_of]
    by_cell = np.array([np.bincount(large.cell_of, row) for row in wanted]) / np.bincount(large.cell_of)
    basis = large.coefficients.basis
    theta = np.linalg.solve(
        on_coefficients(large.gram, basis), large.rows.gather(by_cell).ravel() @ basis / len(large.rows)
    )
    if (
        np.abs(large.predictors(theta)[:, large.cell_of] - member).max()
        > 1e-5 * np.ptp(member) + 1e-9 * np.abs(member).max()
    ):
        raise ApcError("The first model is not nested in the second. Swap them, or compare their .aic.")
    return ratio_test(smaller.estimate, larger.estimate, larger.method.dispersion)


def _plain_sample(spec: Specification, data: pd.DataFrame, missing: str) -> Sample:
    sample = prepare(spec, data, missing)
    if spec.has_survey_design or sample.sets > 1:
        raise ApcError(NO_RATIOS)
    return sample


def _submodel(cells: Cells, everything: Coefficients, curves: str, slopes: str) -> Coefficients:
    layout = cells.layout
    banned = np.zeros(layout.size, bool)
    for place, axis in enumerate(AXES):
        banned[layout.entries[axis]] = axis[0] not in curves
        banned[layout.entries[SLOPES].start + place] = axis[0] not in slopes
    return everything.unpenalised(~everything.basis[np.tile(banned, len(layout.predictors))].any(0))


def _compared(estimates: dict[str, Estimate], largest: str, quasi: bool, notes: list[str]) -> Table:
    """The largest model decides on overdispersion for all."""
    rows, full = {}, estimates[largest]
    scale, dispersion = for_likelihood([full], quasi)
    notes = [*notes, *(dispersion.notes() if dispersion else [])]
    if scale:
        notes.append(f"lr_p is from F tests on the Pearson scale, {scale:.3g}.")
    for name, own in estimates.items():
        fit, test = Goodness.of(own), ratio_test(own, full, scale)
        rows[name] = (fit.deviance, fit.pearson, fit.df, fit.p, test.statistic, test.df, test.p, own.aic)
    columns = ["deviance", "pearson", "df", "p", "lr", "lr_df", "lr_p", "aic"]
    return noted(pd.DataFrame.from_dict(rows, "index", columns=columns), notes)
