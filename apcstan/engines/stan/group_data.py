"""The data that templates/groups.stan.j2 reads. Its state is that of model/leaves.py, after a zero."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from apcstan.data.columns import distinct_rows
from apcstan.engines.elimination import block_diagonal
from apcstan.engines.leaf_transport import LeafBlock
from apcstan.engines.stan.program import stan_tiers
from apcstan.engines.transport import Transport
from apcstan.families.base import StanRows
from apcstan.model.coefficients import partners
from apcstan.model.design import Design
from apcstan.model.grouped import entries_of
from apcstan.model.layout import INTERCEPT, SLOPES
from apcstan.model.leaves import Forest, Leaves, plant
from apcstan.model.tiers import Role
from apcstan.spec.terms import AXES

FIRST = 2  # Stan counts from 1, and the zero comes first


def group_data(transport: Transport, rows: StanRows) -> dict[str, Any]:
    design, coefficients = transport.design, transport.design.coefficients
    forest = design.forest or plant(design.rows.matrix(), len(design.layout.predictors), [])
    is_common = forest.effect_of % design.rows.size < design.layout.size
    pairs = np.reshape(partners(design.blocks), (-1, 2))
    data = {
        "n_state": len(forest.effect_of) + 1,
        "n_core": len(coefficients.origin) + 1,
        "core_origin": np.r_[0, coefficients.origin],
        **_sparse("core", np.vstack([np.zeros(coefficients.count), coefficients.basis])),
        "common_of": np.r_[1, np.where(is_common, forest.effect_of + FIRST, 1)],
        **_sums(design, forest, rows),
        "n_dense": sum(not block.curves for block in coefficients.blocks),
        "L": transport.leaf_count,
        "n_sds": len(design.blocks),
        "n_pairs": len(pairs),
        "pairs": pairs + 1,
    }
    first = 1
    for tier, planned in zip(stan_tiers(design), transport.tiers, strict=True):
        leaves = planned.leaves
        data[f"n_{tier.name}"] = len(leaves.parents)
        data[f"{tier.name}_entries"] = np.arange(leaves.span.start, leaves.span.stop) + FIRST
        data[f"{tier.name}_parents"] = leaves.parents + FIRST
        for named, block in zip(tier.blocks, planned.blocks, strict=True):
            data |= _block(named.name, leaves, block) | {f"{named.name}_first": first}
            first += len(block.information)
    return data


def _block(name: str, leaves: Leaves, block: LeafBlock) -> dict[str, Any]:
    moved = np.flatnonzero(leaves.basis[:, block.span].any(1))
    entries = np.add.outer(np.arange(leaves.nodes) * len(leaves.basis), moved).ravel()
    data = {
        f"k_{name}": len(block.information),
        f"{name}_information": block.information,
        f"{name}_precision_times_mean": block.precision_times_mean,
        **_sparse(f"{name}_coupling", block.coupling, FIRST),
        f"n_{name}": len(entries),
        f"{name}_entries": leaves.span.start + entries + FIRST,
        **_sparse(f"{name}_basis", block_diagonal(leaves.basis[moved, block.span] @ block.turn)),
    }
    return data if block.sd is None else data | {f"{name}_sd": block.sd + 1}


def _sparse(name: str, matrix: Any, first_column: int = 1) -> dict[str, Any]:
    """In compressed rows. Stan takes no empty matrix, so one that is gets a zero."""
    rows = sparse.csr_array(matrix)
    if not rows.nnz:
        rows = sparse.csr_array(([0.0], ([0], [0])), shape=rows.shape)
    return {
        f"{name}_count": rows.nnz,
        f"{name}_values": rows.data,
        f"{name}_columns": rows.indices + first_column,
        f"{name}_starts": rows.indptr + 1,
    }


def _sums(design: Design, forest: Forest, rows: StanRows) -> dict[str, Any]:
    """Add up the departures once for each group and age, group and period, and so on, not once for each row."""
    matrix = forest.matrix[rows.predictor * len(design.rows) + rows.cell].tocsc()
    kind = np.full(matrix.shape[1], "", object)
    for columns, name in _kinds(design, forest):
        kind[columns] = name
    tables, lookups, start = [], [], 1
    for name in dict.fromkeys(kind[kind != ""]):
        part = (matrix @ sparse.diags_array(1.0 * (kind == name))).tocsr()
        part.eliminate_zeros()
        part.sort_indices()
        # Rows with the same entries have the same two random sums, and no others do.
        keys = part @ np.random.default_rng(0).normal(size=(part.shape[1], 2))
        number, example = distinct_rows(keys.T, len(keys))
        tables.append(part[example])
        lookups.append(start + number)
        start += len(example)
    return {
        "n_sums": start - 1,
        **_sparse("sums", sparse.vstack(tables), FIRST),
        "n_lookups": len(lookups),
        "sum_of": np.array(lookups),
    }


def _kinds(design: Design, forest: Forest) -> Iterator[tuple[np.ndarray, str]]:
    """Each tier's entries in the state, by what else than the node they depend on."""
    layout, predictors = design.layout, len(design.layout.predictors)
    depends_on = np.full(layout.size, "others", object)
    depends_on[layout.entries[SLOPES]] = AXES
    depends_on[layout.entries[INTERCEPT]] = next(iter(design.spec.time_terms), "others")
    for term in layout.time_terms:
        depends_on[layout.entries[term.name]] = term.name
    as_leaves = {leaves.tier.name: leaves.span for leaves in forest.tiers}
    for tier in design.tiers:
        if span := as_leaves.get(tier.name):
            columns = np.arange(span.start, span.stop)
            entries = forest.effect_of[columns] % design.rows.size
        else:
            span = design.rows.entries[tier.name]
            columns = np.add.outer(
                np.arange(predictors) * design.rows.size, np.arange(span.start, span.stop)
            ).ravel()
            entries = np.resize(entries_of(tier, layout.size), len(columns))
        for name in np.unique(depends_on[entries]):
            yield columns[depends_on[entries] == name], tier.name if tier.role == Role.TERM else name
