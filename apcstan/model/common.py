"""Divide the coefficients of separate groups into those that they have in common, and each one's own."""

from dataclasses import replace

import numpy as np

from apcstan.data.sample import Sample
from apcstan.errors import ApcError, suggestion
from apcstan.model.assemble import Assembler
from apcstan.model.coefficients import Coefficients
from apcstan.model.layout import COVARIATES, INTERCEPT, SLOPES, plane_of
from apcstan.model.priors import WEAK_SD
from apcstan.spec.terms import AXES

SCALE_ALONE = (
    "the family's scale"  # in `common`, makes one fit of groups that share no term, for likelihood ratios
)


def common_and_own(
    assembler: Assembler, sample: Sample, penalised: bool
) -> tuple[Coefficients, Coefficients]:
    """A common time has no slope of a group's own, so with one such time the other two span its plane.

    Each group has its own level about the common intercept, and weak priors where the common terms have flat ones.
    """
    layout, spec = assembler.layout, assembler.spec
    whole = assembler.with_plane() if penalised else assembler.for_likelihood()
    is_common, is_own = _entries(assembler, sample)
    common, own = (
        _on_entries(whole, np.tile(entries, len(layout.predictors)), list(spec.common))
        for entries in (is_common, is_own)
    )
    level = layout.in_predictors(layout.spread(INTERCEPT, np.eye(1))).T * WEAK_SD * assembler.large_effect
    level = level.sum(1, keepdims=True) if layout.has_cutpoints else level
    basis = np.hstack([own.basis, level])
    return common, Coefficients(0 * own.origin, basis, own.blocks, np.ones(basis.shape[1] - own.penalised))


def _entries(assembler: Assembler, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Which entries are common, and which are each group's own. A slope that the others span is neither."""
    layout, named = assembler.layout, assembler.spec.common
    covariates = layout.covariates.names
    known = [*(term.name for term in layout.curves), *layout.multipliers, *sample.sources, *covariates]
    for name in named:
        if name not in (*known, SCALE_ALONE):
            raise ApcError(f"common= names {name!r}, which is not a term. {suggestion(name, known)}")
    is_common = np.zeros(layout.size, bool)
    is_common[layout.entries[INTERCEPT]] = True
    is_common[layout.entries[COVARIATES]] = np.isin(covariates, named) | np.isin(sample.sources, named)
    for term in layout.curves:
        column = term.multiplier.column if term.multiplier else None
        if term.name in named or column in named:
            is_common[layout.entries[term.name]] = True
            if column:
                is_common[layout.entries[plane_of(column)]] = True
    is_own = ~is_common
    spanning = sorted(assembler.spec.time_terms, key=lambda time: time in named)[:2]
    is_own[layout.entries[SLOPES]] = [time in spanning and time not in named for time in AXES]
    is_common[layout.entries[SLOPES]] = [time in spanning and time in named for time in AXES]
    return is_common, is_own


def _on_entries(whole: Coefficients, entries: np.ndarray, named: list[str]) -> Coefficients:
    kept = whole.basis[entries].any(0)
    blocks = []
    for block, span in zip(whole.blocks, whole.spans, strict=True):
        if kept[span].all():
            blocks.append(block)
        elif kept[span].any():
            raise ApcError(f"The curves that share {block.name!r} must all be in common={named}, or none.")
    precision = whole.precision[kept[whole.penalised :]]
    return replace(whole, basis=whole.basis[:, kept], blocks=tuple(blocks), precision=precision)
