"""Leaves: tiers whose nodes are independent given the core, and so cost time in proportion to their number.

The *state* holds the core's effects, and then each tier's entries node by node. A node's entries are totals:
its parent's values plus its own departure. A row reads each entry from the innermost node that has it, so a
node is tied only to its parent and to what its own rows read.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from apcstan.model.coefficients import Block
from apcstan.model.tiers import Tier


@dataclass(frozen=True)
class Leaves:
    """One tier in the state.

    Attributes:
        basis: From a node's coefficients to its departure, shaped (its entry, coefficient).
        parents: For each of the tier's entries, the earlier one that it departs from.
        node_of: Each cell's node.
    """

    tier: Tier
    basis: np.ndarray
    span: slice
    parents: np.ndarray
    node_of: np.ndarray

    @property
    def nodes(self) -> int:
        return len(self.tier.nodes)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.tier.coefficients.blocks

    def inherit(self) -> sparse.csr_array:
        """The matrix that extends the earlier state by this tier, with no departures."""
        sources = np.r_[np.arange(self.span.start), self.parents]
        ones = np.ones(len(sources))
        return sparse.csr_array(
            (ones, sources, np.arange(len(sources) + 1)), shape=(len(ones), self.span.start)
        )

    def extended(self, state: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """The earlier state, shaped (entry, draw), and this tier's for theta shaped (node, coefficient, draw)."""
        departures = (self.basis @ theta).reshape(len(self.parents), -1)
        return np.vstack([state, state[self.parents] + departures])


@dataclass(frozen=True)
class Forest:
    """Tiers of leaves, from the outermost inwards. Each lies within the one before.

    Attributes:
        matrix: From the state to every cell's first predictor, then to every cell's second, and so on.
        effect_of: For each entry of the state, the core's effect that it stands for.
    """

    tiers: tuple[Leaves, ...]
    matrix: sparse.csr_array
    effect_of: np.ndarray

    @property
    def blocks(self) -> tuple[Block, ...]:
        return tuple(block for leaves in self.tiers for block in leaves.blocks)

    def by_tier(self, sds: np.ndarray) -> list[np.ndarray]:
        """Values for `blocks`, along the first axis, as those of each tier."""
        return np.split(sds, np.cumsum([len(leaves.blocks) for leaves in self.tiers])[:-1])


def plant(core: sparse.csr_array, predictors: int, tiers: list[tuple[Tier, np.ndarray]]) -> Forest:
    """From the core's design for one predictor, and each tier with its cells' nodes."""
    cells, size = core.shape
    matrix = sparse.block_diag([core] * predictors, format="coo")
    rows, effects = matrix.coords
    columns, effect_of, planted = effects.astype(np.int64), np.arange(predictors * size), list[Leaves]()
    latest: dict[int, tuple[Leaves, int]] = {}  # the innermost tier so far with each effect, and its place
    for tier, node_of in tiers:
        used = np.flatnonzero(tier.basis.any(1))
        predictor, entry = np.divmod(used, len(tier.basis) // predictors)
        own, count, start = predictor * size + entry, len(tier.nodes), len(effect_of)
        cell = np.zeros(count, int)  # one in each node; a node with none has no use for its parent
        cell[node_of] = np.arange(cells)
        parents = np.tile(own, (count, 1))
        for place, effect in enumerate(own.tolist()):
            if effect in latest:
                outer, at = latest[effect]
                parents[:, place] = outer.span.start + outer.node_of[cell] * len(outer.basis) + at
        leaves = Leaves(tier, tier.basis[used], slice(start, start + parents.size), parents.ravel(), node_of)
        latest |= {effect: (leaves, place) for place, effect in enumerate(own.tolist())}
        moved = np.isin(effects, own)
        columns[moved] = (
            start + node_of[rows[moved] % cells] * len(own) + np.searchsorted(own, effects[moved])
        )
        effect_of = np.r_[effect_of, np.tile(own, count)]
        planted.append(leaves)
    shape = (predictors * cells, len(effect_of))
    return Forest(tuple(planted), sparse.csr_array((matrix.data, (rows, columns)), shape=shape), effect_of)
