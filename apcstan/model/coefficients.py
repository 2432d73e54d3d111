"""The coefficients behind the effects: effects = origin + basis @ theta."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from apcstan.model.directions import MANY
from apcstan.model.priors import ScaledPrior


@dataclass(frozen=True)
class Smoothed:
    """One curve that a smoothing sd governs."""

    term: str
    copy: int  # of a varying slope; otherwise 0
    predictor: int | None  # None if all predictors share it
    step_sd: float  # of the walk's unscaled steps, for sd = 1


@dataclass(frozen=True)
class Block:
    """Coefficients that are independent normal(0, sd), where the sd is a named hyperparameter.

    Attributes:
        name, level: The sd's row in a summary, such as "sd_party" and "Republican".
        design_scale: The design's value for an sd of 1 in the user's units.
        partner: For the spatial part of BYM2, the `level` of its exchangeable part. Their prior is on the total.
    """

    name: str
    level: str
    size: int
    prior: ScaledPrior
    design_scale: float
    curves: tuple[Smoothed, ...]
    partner: str | None = None


@dataclass(frozen=True)
class Coefficients:
    """theta holds the blocks in order, and then the unpenalised coefficients."""

    origin: np.ndarray
    basis: np.ndarray
    blocks: tuple[Block, ...]
    precision: np.ndarray  # of the unpenalised coefficients' normal priors; 0 is flat

    @property
    def count(self) -> int:
        return self.basis.shape[1]

    @property
    def penalised(self) -> int:
        return self.count - len(self.precision)

    @property
    def spans(self) -> list[slice]:
        ends = np.cumsum([block.size for block in self.blocks]).tolist()
        return [slice(end - block.size, end) for block, end in zip(self.blocks, ends, strict=True)]

    @cached_property
    def sparse_basis(self) -> sparse.csr_array | None:
        """The basis, if it is large and mostly zeros, as many curves make it."""
        is_sparse = self.count > MANY and np.count_nonzero(self.basis) < self.basis.size / 10
        return sparse.csr_array(self.basis) if is_sparse else None

    def effects(self, theta: np.ndarray) -> np.ndarray:
        if self.sparse_basis is None:
            return self.origin + theta @ self.basis.T
        return self.origin + (theta.reshape(-1, self.count) @ self.sparse_basis.T).reshape(
            *theta.shape[:-1], -1
        )

    def prior_precision(self, sds: np.ndarray) -> np.ndarray:
        """`sds` begin with those of these blocks."""
        sizes = [block.size for block in self.blocks]
        return np.r_[np.repeat(sds[: len(sizes)] ** -2.0, sizes), self.precision]

    def in_order(self, theta: np.ndarray, cutpoints: int) -> np.ndarray:
        """Draws with their cutpoints sorted. Those lead the unpenalised coefficients, with a minus sign."""
        own = slice(self.penalised, self.penalised + cutpoints)
        return np.hstack([theta[:, : own.start], -np.sort(-theta[:, own], axis=1), theta[:, own.stop :]])

    def unpenalised(self, columns: np.ndarray | slice = slice(None)) -> Coefficients:
        """These columns alone, with flat priors."""
        basis = self.basis[:, columns]
        return Coefficients(self.origin, basis, (), np.zeros(basis.shape[1]))


def partners(blocks: Sequence[Block]) -> list[tuple[int, int]]:
    """The places of the two parts of each BYM2 effect: the spatial, and then the exchangeable."""
    place_of = {(block.name, block.level): place for place, block in enumerate(blocks)}
    return [(place, place_of[one.name, one.partner]) for place, one in enumerate(blocks) if one.partner]
