"""Decide whether a fit allows for overdispersion, and make it do so."""

from dataclasses import replace

import numpy as np

from apcstan.engines import leaf_laplace
from apcstan.engines.likelihood import Estimate
from apcstan.errors import ApcError, in_words
from apcstan.estimands.dispersion import Dispersion
from apcstan.model.cells import Cells, tabulate
from apcstan.model.design import Design, build
from apcstan.model.grouped import with_tiers

FEWEST_DF = 5  # that cells must leave, or else their rows are tested


def can_be_overdispersed(cells: Cells) -> bool:
    """Binary rows can't, however they merge, and a survey's sandwich variance already allows for it."""
    spec, family = cells.spec, cells.family
    is_counted = family.has_rates or spec.trials is not None
    return (
        family.overdispersed is not None
        and is_counted
        and not spec.has_survey_design
        and spec.conventions > 1
    )


def for_sampling(cells: Cells) -> tuple[Cells, Dispersion | None]:
    """The cells in the family that will be sampled, and the test that chose it."""
    spec, wider, found = cells.spec, cells.family.overdispersed, None
    if can_be_overdispersed(cells):
        found = Dispersion.pooled([_of_smoothed_rows(design) for design in build(cells)[0].by_set()])
    if not wider or not _is_allowed_for(cells, found):
        return cells, found
    return tabulate(replace(spec, family=wider), cells.sample), found and replace(
        found, remedy=f"the {wider} family"
    )


def for_likelihood(estimates: list[Estimate], quasi: bool) -> tuple[float | None, Dispersion | None]:
    """What multiplies the variances of these sets' estimates, if anything, and the test that chose it."""
    design = estimates[0].design
    found = (
        Dispersion.pooled([_of_estimate(best) for best in estimates])
        if can_be_overdispersed(design)
        else None
    )
    if quasi:
        scale = float(np.mean([_pearson_scale(best) for best in estimates]))
    elif found and _is_allowed_for(design, found):
        scale = found.scale
    else:
        return None, found
    return max(scale, 1.0) if design.spec.conventions > 1 else scale, found and replace(
        found, remedy="quasi-likelihood"
    )


def _is_allowed_for(cells: Cells, found: Dispersion | None) -> bool:
    if cells.spec.overdispersion is None:
        return found is not None and found.is_significant
    return cells.spec.overdispersion


def _of_rows(design: Design, eta: np.ndarray, used: float) -> Dispersion | None:
    return Dispersion.of(
        design.family, design.row_outcome, eta[:, design.cell_of], design.sample.frequency, used
    )


def _of_smoothed_rows(design: Design) -> Dispersion | None:
    """The overdispersed families are likelihoods of rows, so rows are what is tested."""
    design = with_tiers(design)
    return _of_rows(design, *leaf_laplace.approximate(design).fitted(design))


def _of_estimate(best: Estimate) -> Dispersion | None:
    """The estimate depends on the cells' totals alone, so their variation is what matters."""
    design, eta = best.design, best.predictors()
    by_row = _of_rows(design, eta, best.rank)
    if by_row is None or best.df < FEWEST_DF or design.family.censored:
        return by_row
    return Dispersion.of(design.family, design.outcome, eta, np.ones(len(design.rows)), best.rank)


def _pearson_scale(best: Estimate) -> float:
    family = best.design.family
    if family.parameters:
        raise ApcError(
            f"The {family.name} family estimates its own {in_words(family.parameters)}, so drop quasi=True."
        )
    if best.design.spec.has_survey_design:
        raise ApcError("Sandwich errors already allow for overdispersion, so drop quasi=True.")
    if best.df <= 0:
        raise ApcError("A saturated model leaves no degrees of freedom to estimate a scale. Drop quasi=True.")
    return best.misfit()[1] / best.df
