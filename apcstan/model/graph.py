"""The prior of effects that are alike in neighbouring areas: the spatial part of BYM2 (Riebler et al. 2016)."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from apcstan.data.limits import MOST_LEVELS
from apcstan.data.matching import UNSEEN, match_labels
from apcstan.errors import ApcError, listed
from apcstan.spec.groups import Pooled


def adjacency(grouping: Pooled, observed: list[Any]) -> tuple[list[Any], np.ndarray]:
    """The observed areas followed by the unobserved, and which of them are neighbours."""
    column, declared = grouping.column, pd.Series(grouping.unobserved, name="unobserved", dtype=object)
    areas = [*observed, *declared[match_labels(declared, observed) == UNSEEN]]
    if len(areas) > MOST_LEVELS:
        raise ApcError(
            f"{column!r} has {len(areas):,} areas, and neighbours= takes {MOST_LEVELS:,}. Use larger areas, or "
            "pool them within those, with within=."
        )
    names = pd.Series([name for edge in grouping.neighbours for name in edge], name=column, dtype=object)
    places = match_labels(names, areas)
    if (places == UNSEEN).any():
        unlinked = [areas[place] for place in np.setdiff1d(np.arange(len(areas)), places)]
        hint = (
            f" The data's {listed(map(repr, unlinked), 20)} are not among the neighbours." if unlinked else ""
        )
        raise ApcError(
            f"The neighbours name {listed(map(repr, names[places == UNSEEN].unique()), 20)}, which column "
            f"{column!r} does not hold.{hint} Spell them as the data do or, if they are areas with no data, "
            "list them in unobserved=."
        )
    linked = np.zeros((len(areas), len(areas)), bool)
    linked[places[::2], places[1::2]] = True
    np.fill_diagonal(linked, False)
    return areas, linked | linked.T


def graph_root(linked: np.ndarray) -> np.ndarray:
    """R, where R R' is the intrinsic autoregression's covariance, shaped (area, coefficient).

    Each connected part sums to zero and has unit generalised variance. An island has no neighbours to be
    like, and so is standard normal (Freni-Sterrantino, Ventrucci and Rue 2018).
    """
    count, part_of = connected_components(sparse.csr_array(linked), directed=False)
    columns = []
    for part in range(count):
        inside = np.flatnonzero(part_of == part)
        own = np.ones((1, 1))
        if len(inside) > 1:
            links = linked[np.ix_(inside, inside)]
            values, vectors = np.linalg.eigh(np.diag(links.sum(1)) - links)
            own = vectors[:, 1:] / np.sqrt(values[1:])
            variances = (own**2).sum(1)
            own /= np.exp(np.log(variances).mean() / 2)
        columns.append(np.zeros((len(linked), own.shape[1])))
        columns[-1][inside] = own
    return np.hstack(columns)
