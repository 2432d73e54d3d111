"""The change of variables for leaves. It is that of the core's blocks, turned node by node.

A node's later blocks are integrated out at their typical sds. Over many nodes the small errors of that add up,
and would slow those sds' chains, so each block follows them to first order in their variances.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from apcstan.engines.elimination import Conditional, block_diagonal
from apcstan.model.leaves import Leaves

LEFT_OUT = (
    0.2  # the most that a block's squared shifts may add up to, in its coefficients' sds, and be ignored
)


@dataclass(frozen=True)
class LeafBlock:
    """One kind of coefficient in all of a tier's nodes. Given the state so far, they are independent.

    Attributes:
        sd: The place of their sd among the design's; None if they are standard normal.
        span: Where they lie among one node's coefficients.
        turn: From these coefficients to each node's own, shaped (node, coefficient, coefficient).
        coupling: What each entry of the state takes from their `precision_times_mean`.
        later, typical: The places of the later blocks' sds, and their typical values.
        widening, pushing: For each of those, how a relative rise in its square raises the variance of these
            coefficients' likelihood, and their precision times mean. Shaped (coefficient, later block).
    """

    sd: int | None
    span: slice
    turn: np.ndarray
    information: np.ndarray
    precision_times_mean: np.ndarray
    coupling: sparse.csr_array
    later: np.ndarray
    typical: np.ndarray
    widening: np.ndarray
    pushing: np.ndarray

    def draw(self, z: np.ndarray, state: np.ndarray, sds: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """As in templates/groups.stan.j2, with the draws along the last axis."""
        information, shift = (
            self.information[:, None],
            self.precision_times_mean[:, None] - self.coupling @ state,
        )
        if len(self.later):
            rises = (sds[self.later] / noise / self.typical[:, None]) ** 2 - 1
            width = 1 + self.widening @ rises
            information, shift = information / width, (shift + self.pushing @ rises) / width
        variance = 1 / (information + (noise / (1 if self.sd is None else sds[self.sd])) ** 2)
        return noise * np.sqrt(variance) * z + variance * shift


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
        state = np.ascontiguousarray(np.vstack([state, state[leaves.parents]]))
        theta = np.empty((leaves.nodes, leaves.basis.shape[1], z.shape[1]))
        entries = state[leaves.span].reshape(leaves.nodes, len(leaves.basis), -1)
        for block in self.blocks:
            turned = block.draw(z[start : start + len(block.information)], state, sds, noise)
            theta[:, block.span] = block.turn @ turned.reshape(*block.turn.shape[:2], -1)
            moved = np.flatnonzero(leaves.basis[:, block.span].any(1))
            entries[:, moved] += leaves.basis[moved, block.span] @ theta[:, block.span]
            start += len(block.information)
        return theta, state


def plan_leaves(
    conditionals: list[Conditional], means: list[np.ndarray], first_sd: int
) -> Iterator[LeafTransport]:
    """`means` are each tier's, shaped (node, coefficient, 1)."""
    for one, mean in zip(conditionals, means, strict=True):
        coefficients = one.leaves.tier.coefficients
        places = range(first_sd, first_sd + len(coefficients.blocks))
        spans: list[tuple[int | None, slice]] = list(zip(places, coefficients.spans, strict=True))
        if coefficients.penalised < coefficients.count:
            spans.append((None, slice(coefficients.penalised, coefficients.count)))
        blocks = []
        for place, (sd, span) in enumerate(spans):
            later = {other: own for other, own in spans[place + 1 :] if other is not None}
            blocks.append(_block(one, mean, sd, span, later))
        yield LeafTransport(one.leaves, blocks)
        first_sd = places.stop


def _block(
    one: Conditional, mean: np.ndarray, sd: int | None, own: slice, later: dict[int, slice]
) -> LeafBlock:
    information, basis, rest = one.information, one.leaves.basis, slice(own.stop, None)
    gains = np.zeros((len(information), own.stop - own.start, information.shape[1]))
    gains[..., rest] = np.linalg.solve(
        information[:, rest, rest] + np.diag(one.prior[rest]), information[:, rest, own]
    ).mT
    values, turn = np.linalg.eigh(information[:, own, own] - gains @ information[:, :, own])
    values, gains = values.clip(0), turn.mT @ gains
    reduce = block_diagonal((turn.mT @ basis[:, own].T) - gains @ basis.T)

    widening, pushing = np.zeros((2, *values.shape, len(later)))
    for place, span in enumerate(later.values()):
        lost = one.prior[span.start] * (gains[..., span] ** 2).sum(-1)
        widening[..., place] = np.divide(
            lost, values, out=0 * lost, where=values > 1e-12 * one.prior[own.start]
        )
        pushing[..., place] = -one.prior[span.start] * (gains[..., span] @ mean[:, span])[..., 0]
    widening /= np.maximum(widening.sum(-1, keepdims=True) / 0.999, 1)  # so that no variance can reach zero
    pushing += widening * one.prior[own.start] * (turn.mT @ mean[:, own])
    return LeafBlock(
        sd=sd,
        span=own,
        turn=turn,
        information=values.ravel(),
        precision_times_mean=reduce @ one.shift,
        coupling=reduce @ one.rows,
        later=np.array(list(later), int),
        typical=np.array([one.prior[span.start] ** -0.5 for span in later.values()]),
        widening=widening.reshape(values.size, len(later)),
        pushing=pushing.reshape(values.size, len(later)),
    )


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
