"""What groups add to the identification check."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from apcstan.errors import IdentificationError, in_words, listed
from apcstan.model.cells import Cells
from apcstan.model.coefficients import Coefficients
from apcstan.model.directions import NULL_EIGENVALUE, moves, null_coefficients, orthonormal, unmoved_by
from apcstan.model.explain import stated
from apcstan.model.identification import Ambiguity, Identification
from apcstan.model.layout import COVARIATES, INTERCEPT, SLOPES
from apcstan.model.tiers import Role, Tier


def about_tiers(
    cells: Cells, identification: Identification, everything: Coefficients
) -> Iterator[Ambiguity]:
    """`everything` spans all that the common effects can be. Groups that can't be fitted are refused."""
    if cells.spec.is_pooled and identification.overidentifying:
        raise IdentificationError(
            f"Pooled groups can't all be held to restrictions that overidentify: {stated(cells.spec)}. Assume only "
            "what settles the linear trend, or fit the groups separately."
        )
    for tier, node_of in zip(cells.tiers, cells.nodes, strict=True):
        if tier.role == Role.SEPARATE:
            _check_each_group(cells, tier, node_of)
        elif tier.role != Role.SPATIAL and tier.basis[0].any():
            yield from _constant_within(cells, tier, node_of, identification, everything)


def _check_each_group(cells: Cells, tier: Tier, node_of: np.ndarray) -> None:
    """A group's own level, slopes and coefficients have only weak priors, so its rows must tell them apart."""
    layout, names = cells.layout, ["the level", *cells.layout.covariates.names]
    names += [f"the {time} slope" for time in ("age", "period", "cohort")]
    columns = np.hstack([cells.rows.columns(name) for name in (INTERCEPT, COVARIATES, SLOPES)])
    is_own = tier.basis[: layout.entries[SLOPES].stop].any(1)
    whole = np.sum(
        np.linalg.eigvalsh(cells.gram[: len(is_own), : len(is_own)][np.ix_(is_own, is_own)]) < NULL_EIGENVALUE
    )
    order = np.argsort(node_of, kind="stable")
    for node, rows in enumerate(np.split(columns[order][:, is_own], np.cumsum(np.bincount(node_of))[:-1])):
        values, vectors = np.linalg.eigh(rows.T @ rows / len(rows))
        null = vectors[:, values < NULL_EIGENVALUE]
        if null.shape[1] > whole:
            involved = np.array(names)[is_own][np.abs(null).max(1) > 1e-6]
            raise IdentificationError(
                f"Where {tier.name!r} is {listed(map(repr, tier.nodes.iloc[node]))}, the rows can't tell apart "
                f"{in_words(involved)}. Put a covariate in common=, pool the groups, or leave that one out."
            )


def _constant_within(
    cells: Cells, tier: Tier, node_of: np.ndarray, identification: Identification, everything: Coefficients
) -> Iterator[Ambiguity]:
    """Effects that only compare groups, as a cohort's do among people, could be the groups' own levels."""
    layout, count = cells.layout, len(node_of)
    members = sparse.csr_array((np.ones(count), (node_of, np.arange(count))))
    sums = members @ cells.rows.matrix()
    between = sums.T @ sparse.diags_array(1 / np.bincount(node_of).clip(1)) @ sums
    space = orthonormal(
        everything.basis @ null_coefficients(cells.gram - between.toarray() / count, everything.basis)
    )
    # Less the level, and what was free anyway.
    known = [one.directions for one in identification.ambiguities if one.is_exact]
    level = layout.in_predictors(layout.spread(INTERCEPT, np.eye(1))).T
    space = unmoved_by(space, np.hstack([level, *known]).T)
    moved = moves(space, layout.in_predictors(np.eye(layout.size))).reshape(-1, layout.size).any(0)
    names = [*np.array(layout.covariates.names, object)[moved[layout.entries[COVARIATES]]]]
    names += [term.name for term in layout.curves if moved[layout.entries[term.name]].any()]
    if space.size:
        subject = in_words(map(repr, [*names, tier.name]))
        text = (
            f"Telling apart the effects of {subject} rests on the usual assumption of random effects: that those of "
            f"{tier.name!r} are unrelated to the rest."
        )
        yield Ambiguity(subject, (*names, tier.name), "assumption", space, text)
