"""The change of variables for leaves. It is that of the core's blocks, turned node by node."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from apcstan.engines.elimination import Conditional, block_diagonal
from apcstan.model.leaves import Leaves

LEFT_OUT = (
    0.05  # the most that a block's squared shifts may add up to, in its coefficients' sds, and be ignored
)


@dataclass(frozen=True)
class LeafBlock:
    """One kind of coefficient in all of a tier's nodes. Given the state so far, they are independent.

    Attributes:
        sd: The place of their sd among the design's; None if they are standard normal.
        span: Where they lie among one node's coefficients.
        turn: From these coefficients to each node's own, shaped (node, coefficient, coefficient).
        coupling: What each entry of the state takes from their `precision_times_mean`.
    """

    sd: int | None
    span: slice
    turn: np.ndarray
    information: np.ndarray
    precision_times_mean: np.ndarray
    coupling: sparse.csr_array

    def draw(self, z: np.ndarray, state: np.ndarray, sds: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """As `departures` in stan/leaves.stan, with the draws along the last axis."""
        variance = 1 / (self.information[:, None] + (noise / (1 if self.sd is None else sds[self.sd])) ** 2)
        return noise * np.sqrt(variance) * z + variance * (
            self.precision_times_mean[:, None] - self.coupling @ state
        )


@dataclass(frozen=True)
class LeafTransport:
    leaves: Leaves
    blocks: list[LeafBlock]

    def draw(
        self, z: np.ndarray, state: np.ndarray, sds: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The tier's coefficients, shaped (node, coefficient, draw), and the state extended by them.

        Args:
            z: Standard normals, block after block, shaped (coefficient, draw).
        """
        leaves, start = self.leaves, 0
        state = np.vstack([state, state[leaves.parents]])
        theta = np.empty((leaves.nodes, leaves.basis.shape[1], z.shape[1]))
        entries = state[leaves.span].reshape(leaves.nodes, len(leaves.basis), -1)
        for block in self.blocks:
            turned = block.draw(z[start : start + len(block.information)], state, sds, noise)
            theta[:, block.span] = block.turn @ turned.reshape(*block.turn.shape[:2], -1)
            moved = np.flatnonzero(leaves.basis[:, block.span].any(1))
            entries[:, moved] += leaves.basis[moved, block.span] @ theta[:, block.span]
            start += len(block.information)
        return theta, state


def plan_leaves(conditionals: list[Conditional], first_sd: int) -> Iterator[LeafTransport]:
    for one in conditionals:
        coefficients = one.leaves.tier.coefficients
        blocks = [_block(one, span, first_sd + place) for place, span in enumerate(coefficients.spans)]
        if coefficients.penalised < coefficients.count:
            blocks.append(_block(one, slice(coefficients.penalised, coefficients.count), None))
        yield LeafTransport(one.leaves, blocks)
        first_sd += len(coefficients.blocks)


def _block(one: Conditional, own: slice, sd: int | None) -> LeafBlock:
    """With the node's later blocks integrated out, at their typical sds."""
    information, basis, later = one.information, one.leaves.basis, slice(own.stop, None)
    gains = np.linalg.solve(
        information[:, later, later] + np.diag(one.prior[later]), information[:, later, own]
    ).mT
    values, turn = np.linalg.eigh(information[:, own, own] - gains @ information[:, later, own])
    reduce = block_diagonal(turn.mT @ (basis[:, own].T - gains @ basis[:, later].T))
    return LeafBlock(sd, own, turn, values.ravel().clip(0), reduce @ one.shift, reduce @ one.rows)


def pruned(block: LeafBlock, states: np.ndarray, sd: float) -> LeafBlock:
    """Without the couplings that hardly move a coefficient, which are most of those that the prior holds.

    Args:
        states: Draws of the state before this block.
        sd: A high value of theirs.
    """
    pulls = block.coupling @ states
    shifts = pulls.var(1) / (block.information + sd**-2)
    order = np.argsort(shifts)
    is_kept = np.ones(len(shifts), bool)
    is_kept[order[np.cumsum(shifts[order]) < LEFT_OUT]] = False
    coupling = sparse.diags_array(1.0 * is_kept) @ block.coupling
    coupling.eliminate_zeros()
    shift = block.precision_times_mean - ~is_kept * pulls.mean(1)
    return replace(block, coupling=coupling, precision_times_mean=shift)
