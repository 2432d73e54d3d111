"""From `by=`, and from exchangeable terms too large for the core, to tiers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from apcstan.data.limits import MOST_NODES
from apcstan.data.sample import Sample
from apcstan.errors import ApcError, in_words, listed, suggestion
from apcstan.model.assemble import Assembler
from apcstan.model.coefficients import Block, Coefficients, Smoothed
from apcstan.model.common import common_and_own
from apcstan.model.graph import adjacency, graph_root
from apcstan.model.layout import COVARIATES, INTERCEPT, SLOPES
from apcstan.model.priors import scaled_sd_prior
from apcstan.model.privacy import with_privacy_settled
from apcstan.model.tiers import Role, Tier, distinct_labels, lies_within
from apcstan.spec.groups import Pooled, Separate
from apcstan.spec.model import Specification
from apcstan.spec.priors import SdPrior
from apcstan.spec.terms import AXES, Curve
from apcstan.terms.iid import Exchangeable

MOST_IN_THE_CORE = 250  # levels of an exchangeable term. With more, it is quicker as a tier.

# One kind of departure: what its sd is called, its columns over one predictor's entries, and any curve.
Kind = tuple[str, np.ndarray, Smoothed | None]


def tiered_terms(spec: Specification, sample: Sample, penalised: bool) -> list[Curve]:
    """Those among `terms` that are fitted as tiers."""
    named = {*spec.shared, *spec.common, *sample.times.columns.values()}
    for one in spec.restrictions:
        named |= {str(one.term), *(name for name, _, _ in one.weights)}

    def is_large(curve: Curve) -> bool:
        is_plain = not (curve.is_grouped or curve.sd_name or curve.column in named)
        can_be = penalised and spec.conventions > 1 and isinstance(curve.structure, Exchangeable) and is_plain
        return can_be and sample.frame[curve.column].nunique() > MOST_IN_THE_CORE

    return [curve for curve in spec.terms if curve.structure.more_columns or is_large(curve)]


def find_tiers(
    assembler: Assembler, sample: Sample, size: np.ndarray, terms: list[Curve], penalised: bool
) -> tuple[Tier, ...]:
    """`size` is how much each row observes."""
    spec, tiers = assembler.spec, []
    if not penalised and (spec.is_pooled or terms):
        what = "apc.pooled" if spec.is_pooled else "apc.iid on combinations or slopes"
        raise ApcError(
            f"Maximum likelihood has no priors, so it can't use {what}. Use fit(method='laplace')."
        )
    apart = [one.column for one in spec.by if isinstance(one, Separate)]
    if spec.common:
        nodes, shares = _nodes(sample, apart, size)
        own = common_and_own(assembler, sample, penalised)[1]
        tiers.append(Tier(":".join(apart), Role.SEPARATE, nodes, own, shares))
    for grouping in spec.by:
        if isinstance(grouping, Pooled):
            tiers += _pooled(assembler, sample, size, grouping, apart)
    tiers += [_of_a_term(assembler, sample, size, curve) for curve in terms]
    names = [*(tier.name for tier in tiers), *(term.name for term in assembler.layout.terms)]
    for tier in tiers:
        if names.count(tier.name) > 1:
            raise ApcError(f"{tier.name!r} has effects twice, among by=, varying= and terms=. Keep one.")
    return tuple(with_privacy_settled(spec, tier, sample) for tier in tiers)


def _nodes(sample: Sample, columns: list[str], size: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    number, nodes = distinct_labels(sample.frame[columns])
    if len(nodes) > MOST_NODES:
        raise ApcError(
            f"{in_words(map(repr, columns))} make {len(nodes):,} groups, and the limit is {MOST_NODES:,}. Fit a "
            "sample of them, and check that no continuous column is treated as categorical."
        )
    return nodes, np.bincount(number, size) / size.sum()


def _pooled(
    assembler: Assembler, sample: Sample, size: np.ndarray, grouping: Pooled, apart: list[str]
) -> Iterator[Tier]:
    """A tier for each column, from the outermost inwards. A column with one group departs from nothing."""
    flat, curved = list(_level_and_slopes(assembler)), list(_nonlinear_parts(assembler))
    for inner, outer in zip(grouping.columns[1:], grouping.columns, strict=False):
        _check_nested(sample.frame, inner, outer)
    for column in grouping.columns:
        if sample.frame[column].nunique() > 1:
            nodes, shares = _nodes(sample, [*apart, column], size)
            coefficients = _coefficients(assembler, column, [*flat, *curved], grouping.prior)
            yield Tier(column, Role.POOLED, nodes, coefficients, shares, private=grouping.private)
    if grouping.neighbours and sample.frame[grouping.column].nunique() > 1:
        yield _spatial(assembler, sample, size, grouping, apart, flat)


def _check_nested(frame: pd.DataFrame, inner: str, outer: str) -> None:
    if not lies_within(pd.factorize(frame[inner])[0], pd.factorize(frame[outer])[0]):
        counts = frame.groupby(inner, observed=True)[outer].nunique()
        raise ApcError(
            f"Each {inner!r} must lie within one {outer!r}, but {listed(map(repr, counts.index[counts > 1]))} lie in "
            "several. Give them different names or, if the two are crossed, list them apart in by=."
        )


def _spatial(
    assembler: Assembler,
    sample: Sample,
    size: np.ndarray,
    grouping: Pooled,
    apart: list[str],
    kinds: list[Kind],
) -> Tier:
    """Every area has a node, seen or not, in each of any separate groups."""
    column = grouping.column
    areas, linked = adjacency(grouping, _nodes(sample, [column], size)[0][column].tolist())
    nodes, root = pd.DataFrame({column: areas}, dtype=object), graph_root(linked)
    if apart:
        outer = _nodes(sample, apart, size)[0]
        nodes, root = outer.merge(nodes, how="cross"), np.kron(np.eye(len(outer)), root)
    seen, shares = _nodes(sample, [*apart, column], size)
    shares = nodes.merge(seen.assign(sd=shares), how="left")["sd"].fillna(0).to_numpy()
    coefficients = _coefficients(assembler, column, kinds, grouping.prior)
    blocks = tuple(
        replace(block, level=f"{block.level}, spatial", partner=block.level) for block in coefficients.blocks
    )
    coefficients = replace(coefficients, blocks=blocks)
    return Tier(f"{column}:spatial", Role.SPATIAL, nodes, coefficients, shares, root, grouping.private)


def _level_and_slopes(assembler: Assembler) -> Iterator[Kind]:
    """Two slopes span the plane. Each coefficient is the change over its time's range."""
    layout = assembler.layout
    yield "level", layout.spread(INTERCEPT, np.eye(1)).T, None
    for time in list(assembler.spec.time_terms)[:2]:
        yield f"{time} slope", layout.spread(SLOPES, np.eye(3)[[AXES.index(time)]]).T, None


def _nonlinear_parts(assembler: Assembler) -> Iterator[Kind]:
    """Each has the shape of its time's own term. An unpenalised term's coefficients become exchangeable."""
    layout = assembler.layout
    for term in layout.time_terms:
        basis = term.main.basis()
        columns = np.hstack([basis.free, basis.penalised])
        if columns.size:
            curve = Smoothed(term.name, 0, None, basis.step_sd)
            yield f"{term.name} curve", layout.spread(term.name, columns.T).T, curve


def _of_a_term(assembler: Assembler, sample: Sample, size: np.ndarray, curve: Curve) -> Tier:
    layout, structure = assembler.layout, curve.structure
    assert isinstance(structure, Exchangeable)
    columns, slope = [str(curve.column), *structure.crossed], structure.slope
    nodes, shares = _nodes(sample, columns, size)
    times = {column: time for time, column in sample.times.columns.items() if time in layout.times}
    if slope is None:  # as for any term, its effects then sum to zero
        entries, scale, shares = layout.spread(INTERCEPT, np.eye(1)), 1.0, np.full(len(nodes), 1 / len(nodes))
    elif slope in times:
        place = AXES.index(times[slope])
        entries, scale = layout.spread(SLOPES, np.eye(3)[[place]]), layout.plane.scale[place]
    elif slope in layout.covariates.names:  # whose coefficient stays the mean of the slopes' distribution
        picked = np.equal(layout.covariates.names, slope)
        entries, shares = layout.spread(COVARIATES, 1.0 * picked[None]), np.zeros(len(nodes))
        scale = layout.covariates.scale[picked].item()
    else:
        known = [*layout.covariates.names, *times]
        raise ApcError(
            f"slope={slope!r} must be a numeric covariate in the formula, or the column of a time that has a "
            f"term. {suggestion(slope, known)}"
        )
    name = ":".join([*columns, *([slope] if slope else [])])
    coefficients = _coefficients(assembler, name, [("", entries.T, None)], curve.prior, float(scale))
    return Tier(name, Role.TERM, nodes, coefficients, shares, private=curve.private)


def _coefficients(
    assembler: Assembler, name: str, kinds: list[Kind], prior: SdPrior | None, design_scale: float = 1.0
) -> Coefficients:
    """Of one node. Each logit departs by itself, with the same sd, unless the logits share that term."""
    layout, columns, blocks = assembler.layout, [], []
    each = range(len(layout.predictors))
    for level, own, curve in kinds:
        is_shared = layout.has_cutpoints or level.partition(" ")[0] in assembler.shared
        columns.append(np.tile(own, (len(each), 1)) if is_shared else np.kron(np.eye(len(each)), own))
        curves = [replace(curve, predictor=m) for m in ([None] if is_shared else each)] if curve else []
        step_sd = curve.step_sd if curve else 1.0
        scaled = scaled_sd_prior(prior or assembler.priors.sd, assembler.large_effect, design_scale, step_sd)
        blocks.append(Block(f"sd_{name}", level, columns[-1].shape[1], scaled, design_scale, tuple(curves)))
    basis = np.hstack(columns)
    return Coefficients(np.zeros(len(basis)), basis, tuple(blocks), np.zeros(0))
