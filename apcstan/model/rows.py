"""The design matrix Z, which takes one predictor's effects to its value in each row."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

MANY_GRAMS, MOST_PRODUCTS = 64, 20_000_000


@dataclass(frozen=True)
class Lookup:
    """Each row takes one of the term's entries, times its multiplier."""

    index: np.ndarray
    multiplier: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> Lookup:
        return Lookup(self.index[rows], self.multiplier[rows])

    def __len__(self) -> int:
        return len(self.index)


# A term's columns of Z: dense, shaped (row, entry); one entry for each row; or, for a tier, sparse.
type Part = np.ndarray | Lookup | sparse.csr_array


@dataclass(frozen=True)
class Rows:
    """Z, term by term. It is never formed whole.

    Attributes:
        entries: Where each term sits in the effects. A term with no part adds nothing to any row.
    """

    entries: dict[str, slice]
    parts: dict[str, Part]

    def __len__(self) -> int:
        return len(next(iter(self.parts.values())))

    @property
    def size(self) -> int:
        """The number of entries."""
        return max(span.stop for span in self.entries.values())

    def columns(self, name: str) -> np.ndarray:
        part = self.parts[name]
        assert isinstance(part, np.ndarray)
        return part

    def lookup(self, name: str) -> Lookup:
        part = self.parts[name]
        assert isinstance(part, Lookup)
        return part

    def take(self, rows: np.ndarray | slice) -> Rows:
        return replace(self, parts={name: part[rows] for name, part in self.parts.items()})

    def keys(self, *names: str) -> list[np.ndarray]:
        """Arrays that agree wherever two rows agree in these terms."""
        keys: list[np.ndarray] = []
        for part in (self.parts[name] for name in names):
            keys += [part.index, part.multiplier] if isinstance(part, Lookup) else list(part.T)
        return keys

    @cached_property
    def _split(self) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
        """The entries that have dense columns, those columns, and all the lookups."""
        count, entries = len(self), np.arange(self.size)
        dense = [name for name, part in self.parts.items() if isinstance(part, np.ndarray)]
        lookups = sparse.csr_array((count, len(entries)))
        for name, part in self.parts.items():
            if isinstance(part, Lookup):
                at = part.index + self.entries[name].start
                lookups += sparse.csr_array((part.multiplier, at, np.arange(count + 1)), shape=lookups.shape)
            elif not isinstance(part, np.ndarray):
                moved = (part.data, part.indices + self.entries[name].start, part.indptr)
                lookups += sparse.csr_array(moved, shape=lookups.shape)
        where = np.concatenate([entries[self.entries[name]] for name in dense])
        return where, np.hstack([self.columns(name) for name in dense]), lookups

    def predict(self, effects: np.ndarray) -> np.ndarray:
        """From effects shaped (..., entry) to predictors shaped (..., row)."""
        where, dense, lookups = self._split
        flat = effects.reshape(-1, effects.shape[-1])
        return (flat[:, where] @ dense.T + (lookups @ flat.T).T).reshape(*effects.shape[:-1], len(self))

    def gather(self, values: np.ndarray) -> np.ndarray:
        """The transpose of `predict`: from values shaped (predictor, row) to (predictor, entry)."""
        where, dense, lookups = self._split
        sums = (lookups.T @ values.T).T
        sums[:, where] += values @ dense
        return sums

    def gram(self, weight: np.ndarray) -> np.ndarray:
        """Z' diag(weight) Z."""
        where, dense, lookups = self._split
        weighted = dense * weight[:, None]
        product = (lookups.T @ (sparse.diags_array(weight) @ lookups)).toarray()
        cross = lookups.T @ weighted
        product[:, where] += cross
        product[where] += cross.T
        product[np.ix_(where, where)] += dense.T @ weighted
        return product

    def grams(self, weights: list[np.ndarray]) -> Iterable[np.ndarray]:
        """`gram` for each. With many, as for each pair of many logits, the rows' outer products are made once."""
        matrix = self.matrix() if len(weights) > MANY_GRAMS else None
        if matrix is None or np.sum(np.diff(matrix.indptr) ** 2.0) > MOST_PRODUCTS:
            return map(self.gram, weights)
        counts = np.diff(matrix.indptr)
        row = np.repeat(np.arange(len(self)), counts)
        with_each = matrix[row].tocoo()  # for each entry, all those of its row
        first, second = with_each.coords
        places = (matrix.indices[first].astype(np.int64) * self.size + second, row[first])
        products = sparse.csr_array((matrix.data[first] * with_each.data, places), (self.size**2, len(self)))
        batches = (
            np.transpose(weights[start : start + MANY_GRAMS]) for start in range(0, len(weights), MANY_GRAMS)
        )
        return (one.reshape(self.size, self.size) for batch in batches for one in (products @ batch).T)

    def predictor_bound(self, effects: np.ndarray) -> np.ndarray:
        """At least the size of any row's predictor, for effects shaped (..., entry)."""
        total = np.zeros(effects.shape[:-1])
        for name, part in self.parts.items():
            sizes = np.abs(effects[..., self.entries[name]])
            if isinstance(part, Lookup):
                total += sizes.max(-1) * np.abs(part.multiplier).max()
            else:
                total += sizes @ np.abs(part).max(0)
        return total

    def matrix(self) -> sparse.csr_array:
        where, dense, lookups = self._split
        spread = sparse.eye_array(self.size, format="csr")[where]
        return sparse.csr_array(sparse.csr_array(dense) @ spread + lookups)


def spans(sizes: dict[str, int]) -> dict[str, slice]:
    """Runs of these sizes, end to end."""
    ends = np.cumsum(list(sizes.values())).tolist()
    return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)}
