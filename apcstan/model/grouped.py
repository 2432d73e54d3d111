"""Add a model's tiers to its design: small ones to the core, and large ones as leaves."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from apcstan.data.limits import MOST_COEFFICIENTS, MOST_IN_LEAVES
from apcstan.errors import ApcError, listed
from apcstan.model.coefficients import Coefficients
from apcstan.model.common import common_and_own
from apcstan.model.design import Design
from apcstan.model.leaves import plant
from apcstan.model.rows import Rows, spans
from apcstan.model.tiers import Role, Tier, lies_within

# A tier with no more coefficients or nodes than these joins the core, where the sampler's change of variables
# follows its sds exactly. That matters when they are uncertain, as they are with few groups.
SMALL_TIER, FEW_NODES = 250, 8


def with_tiers(design: Design, penalised: bool = True) -> Design:
    """The design that engines fit, for one imputed set. Its core's effects end with the small tiers' entries."""
    if not design.tiers:
        return design
    layout, coefficients = design.layout, common_part(design, penalised).coefficients
    as_leaves = _leaves(design, penalised)
    dense = [place for place in range(len(design.tiers)) if place not in as_leaves]
    _check_size(design, coefficients, dense, penalised)

    rows, population = design.rows, design.rows.matrix()
    for place in dense:
        tier = design.tiers[place]
        part = _by_node(population[:, entries_of(tier, layout.size)], design.nodes[place], len(tier.nodes))
        coefficients = _adding(coefficients, tier, len(layout.predictors), layout.size, part.shape[1])
        sizes = {name: span.stop - span.start for name, span in rows.entries.items()}
        rows = Rows(spans(sizes | {tier.name: part.shape[1]}), rows.parts | {tier.name: part})
    forest = None
    if as_leaves:
        placed = [(design.tiers[place], design.nodes[place]) for place in as_leaves]
        forest = plant(rows.matrix(), len(layout.predictors), placed)
    gram = rows.gram(np.full(len(rows), 1 / len(rows))) if not penalised else design.gram
    return replace(design, rows=rows, gram=gram, coefficients=coefficients, population=design, forest=forest)


def common_part(design: Design, penalised: bool = True) -> Design:
    """Without the coefficients of which each separate group has its own."""
    if not design.spec.common:
        return design
    return replace(design, coefficients=common_and_own(design.assembler, design.sample, penalised)[0])


def entries_of(tier: Tier, size: int) -> np.ndarray:
    """Those of one predictor, among `size`, that a tier moves."""
    return np.flatnonzero(tier.basis.reshape(-1, size, tier.basis.shape[1]).any((0, 2)))


def split_effects(design: Design, effects: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """From the core's effects, shaped (draw, effect), to the layout's, and its tiers' coefficients by name.

    Those are shaped (node, coefficient, draw).
    """
    size, predictors = design.layout.size, len(design.layout.predictors)
    by_predictor, found = effects.reshape(len(effects), predictors, design.rows.size), {}
    for tier in design.tiers:
        if tier.name in design.rows.entries:
            own = _own_basis(tier, predictors, size)
            values = by_predictor[..., design.rows.entries[tier.name]]
            values = values.reshape(len(effects), predictors, len(tier.nodes), own.shape[1]).transpose(
                2, 1, 3, 0
            )
            inverse = np.linalg.pinv(own.reshape(-1, own.shape[-1]), 1e-13)
            found[tier.name] = inverse @ values.reshape(len(tier.nodes), inverse.shape[1], len(effects))
    return by_predictor[..., :size].reshape(len(effects), predictors * size), found


def _own_basis(tier: Tier, predictors: int, size: int) -> np.ndarray:
    """Shaped (predictor, entry that it moves, coefficient)."""
    return tier.basis.reshape(predictors, size, -1)[:, entries_of(tier, size)]


def _leaves(design: Design, penalised: bool) -> list[int]:
    """The places of the tiers that become leaves, from the outermost inwards.

    Tiers that cross would tie each other's nodes together, so of those only the one with most nodes can.
    Sandwich variances and maximum likelihood need every coefficient in the core.
    """
    if not penalised or design.spec.has_survey_design:
        return []
    chosen: list[int] = []
    for place in sorted(range(len(design.tiers)), key=lambda place: -len(design.tiers[place].nodes)):
        tier = design.tiers[place]
        is_large = tier.count > SMALL_TIER and len(tier.nodes) > FEW_NODES and tier.role != Role.SPATIAL
        if is_large and all(lies_within(design.nodes[inner], design.nodes[place]) for inner in chosen):
            chosen.insert(0, place)
    return chosen


def _check_size(design: Design, common: Coefficients, dense: list[int], penalised: bool) -> None:
    sizes = listed(f"{tier.name!r} ({tier.count:,})" for tier in design.tiers)
    in_core = common.count + sum(design.tiers[place].count for place in dense)
    if in_core > MOST_COEFFICIENTS:
        cause = "Crossed groups and neighbours are fitted as one block. Use fewer, or larger, groups."
        if not penalised:
            cause = "Maximum likelihood fits them as one block. Use fit(method='laplace')."
        elif design.spec.has_survey_design:
            cause = "A survey's sandwich variance needs them as one block. Use fewer groups, or no weights."
        raise ApcError(
            f"The groups have too many coefficients: {sizes}, where the limit is {MOST_COEFFICIENTS:,}. {cause}"
        )
    if sum(tier.count for tier in design.tiers) > MOST_IN_LEAVES:
        raise ApcError(
            f"The groups have too many coefficients: {sizes}, where the limit is {MOST_IN_LEAVES:,}. Use fewer "
            "groups, or wider ages, periods and cohorts."
        )


def _by_node(columns: sparse.csr_array, node_of: np.ndarray, nodes: int) -> sparse.csr_array:
    """Give each node its own copy of the columns."""
    width, found = columns.shape[1], columns.tocoo()
    rows, places = found.coords
    shape = (columns.shape[0], nodes * width)
    return sparse.csr_array((found.data, (rows, node_of[rows] * width + places)), shape=shape)


def _adding(core: Coefficients, tier: Tier, predictors: int, size: int, entries: int) -> Coefficients:
    """The tier's blocks go first, so that the common effects are drawn given them."""
    own, coefficients = _own_basis(tier, predictors, size), tier.coefficients
    over_nodes = np.eye(len(tier.nodes)) if tier.graph is None else tier.graph
    before = len(core.origin) // predictors

    def widened(old: np.ndarray) -> np.ndarray:
        by_predictor = old.reshape(predictors, before, old.shape[1])
        return np.pad(by_predictor, [(0, 0), (0, entries), (0, 0)]).reshape(-1, old.shape[1])

    def of_all_nodes(span: slice) -> np.ndarray:
        columns = np.array([np.kron(over_nodes, part) for part in own[..., span]])
        padded = np.pad(columns, [(0, 0), (before, 0), (0, 0)])
        return padded.reshape(predictors * (before + entries), columns.shape[2])

    blocks = [replace(one, size=one.size * over_nodes.shape[1], curves=()) for one in coefficients.blocks]
    unpenalised = of_all_nodes(slice(coefficients.penalised, None))
    return Coefficients(
        widened(core.origin[:, None])[:, 0],
        np.hstack([*map(of_all_nodes, coefficients.spans), widened(core.basis), unpenalised]),
        (*blocks, *core.blocks),
        np.r_[core.precision, np.ones(unpenalised.shape[1])],
    )
