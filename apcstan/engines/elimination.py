"""A normal likelihood for the state of a forest, with each tier of leaves integrated out in turn.

Arrays of draws have them along their last axis.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from apcstan.engines.newton import Expansion
from apcstan.families.base import Information
from apcstan.model.coefficients import Coefficients
from apcstan.model.leaves import Forest, Leaves


@dataclass(frozen=True)
class Conditional:
    """A tier's coefficients given the earlier state, with later tiers integrated out.

    Attributes:
        rows, shift: The tier's own rows of the state's information, and of its precision times mean.
        information: Of each node's coefficients, shaped (node, coefficient, coefficient).
        whitening: L⁻¹ for each node, where L L' is that information plus the `prior` precision.
        coupling, centre: Their mean is whitening' @ (centre - coupling @ the earlier state).
    """

    leaves: Leaves
    rows: sparse.csr_array
    shift: np.ndarray
    information: np.ndarray
    prior: np.ndarray
    whitening: np.ndarray
    coupling: sparse.csr_array
    centre: np.ndarray

    def given(self, state: np.ndarray) -> np.ndarray:
        """Their mean, shaped (node, coefficient, draw)."""
        whitened = (self.centre[:, None] - self.coupling @ state).reshape(*self.whitening.shape[:2], -1)
        return self.whitening.mT @ whitened


def block_diagonal(blocks: np.ndarray) -> sparse.csr_array:
    """From an array shaped (block, row, column)."""
    count, height, width = blocks.shape
    matrix = sparse.bsr_array(
        (blocks, np.arange(count), np.arange(count + 1)), (count * height, count * width)
    )
    result = matrix.tocsr()
    result.eliminate_zeros()
    return result


def state_likelihood(
    forest: Forest, eta: np.ndarray, score: np.ndarray, weights: Information
) -> tuple[sparse.csr_array, np.ndarray]:
    """The information and precision times mean of the state, from the likelihood's derivatives at `eta`."""
    pairs: list[list[sparse.dia_array | None]] = [[None] * len(eta) for _ in eta]
    for (j, k), weight in weights.items():
        pairs[j][k] = pairs[k][j] = sparse.diags_array(weight)
    by_cell, transposed = sparse.block_array(pairs, format="csr"), forest.matrix.T.tocsr()
    return transposed @ (by_cell @ forest.matrix), transposed @ (score.ravel() + by_cell @ eta.ravel())


def eliminate(
    forest: Forest, core: Coefficients, likelihood: tuple[sparse.csr_array, np.ndarray], sds: np.ndarray
) -> tuple[Expansion, list[Conditional]]:
    """The core's likelihood, expanded about zero, and each tier's conditional. `sds` are the leaves'."""
    (information, shift), conditionals = likelihood, list[Conditional]()
    for leaves, own in reversed(list(zip(forest.tiers, forest.by_tier(sds), strict=True))):
        inherit = leaves.inherit()
        found = _conditional(leaves, information[leaves.span], shift[leaves.span], own)
        transposed = found.coupling.T.tocsr()
        information = inherit.T.tocsr() @ information @ inherit - transposed @ found.coupling
        shift = inherit.T @ shift - transposed @ found.centre
        conditionals.insert(0, found)
    basis = sparse.csr_array(core.basis)
    of_core = basis.T @ (basis.T @ information.toarray()).T
    score = basis.T @ (shift - information @ core.origin)
    return Expansion(np.zeros(core.count), np.nan, score, (of_core + of_core.T) / 2), conditionals


def _conditional(leaves: Leaves, rows: sparse.csr_array, shift: np.ndarray, sds: np.ndarray) -> Conditional:
    basis, width = leaves.basis, len(leaves.basis)
    within = rows[:, leaves.span].tocoo()
    by_node = np.zeros((leaves.nodes * width, width))
    by_node[within.coords[0], within.coords[1] % width] = within.data
    information = basis.T @ by_node.reshape(leaves.nodes, width, width) @ basis
    prior = leaves.tier.coefficients.prior_precision(sds)
    whitening = np.linalg.inv(np.linalg.cholesky(information + np.diag(prior)))
    to_whitened = block_diagonal(whitening @ basis.T)
    coupling = to_whitened @ (rows @ leaves.inherit())
    return Conditional(leaves, rows, shift, information, prior, whitening, coupling, to_whitened @ shift)
