"""The data that templates/groups.stan.j2 reads. Its state is that of model/leaves.py."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from apcstan.data.columns import distinct_rows
from apcstan.data.lexis import SIGNS
from apcstan.engines.elimination import block_diagonal
from apcstan.engines.leaf_transport import LeafBlock
from apcstan.engines.stan.program import stan_tiers
from apcstan.engines.transport import Transport
from apcstan.families.base import StanRows
from apcstan.model.coefficients import Coefficients, partners
from apcstan.model.design import Design
from apcstan.model.grouped import entries_of
from apcstan.model.layout import INTERCEPT, SLOPES
from apcstan.model.leaves import Forest, Leaves, plant
from apcstan.model.tiers import Role
from apcstan.spec.terms import AXES

ELSEWHERE, ZERO = "elsewhere", "zero"  # kinds of entry


def group_data(transport: Transport, rows: StanRows) -> dict[str, Any]:
    design, coefficients = transport.design, _without_cohort_slope(transport.design)
    forest = design.forest or plant(design.rows.matrix(), len(design.layout.predictors), [])
    pairs = np.reshape(partners(design.blocks), (-1, 2))
    size = len(forest.effect_of)
    data = {
        "n_state": size,
        "core_origin": np.pad(coefficients.origin, (0, size - len(coefficients.origin))),
        **_sparse("core", _in_the_state(sparse.csr_array(coefficients.basis), 0, size)),
        **_sums(design, forest, rows, coefficients),
        "n_dense": sum(not block.curves for block in coefficients.blocks),
        "L": transport.leaf_count,
        "n_sds": len(design.blocks),
        "n_pairs": len(pairs),
        "pairs": pairs + 1,
    }
    first = 1
    for tier, planned in zip(stan_tiers(design), transport.tiers, strict=True):
        leaves = planned.leaves
        inherits = np.arange(1, size + 1)
        inherits[leaves.span] = leaves.parents + 1
        data[f"{tier.name}_inherits"] = inherits
        for named, block in zip(tier.blocks, planned.blocks, strict=True):
            data |= _block(named.name, leaves, block, size) | {f"{named.name}_first": first}
            first += len(block.information)
    return data


def _without_cohort_slope(design: Design) -> Coefficients:
    """The same predictors, with the plane in age and period alone. Exact cohorts would triple the sums."""
    layout, coefficients = design.layout, design.coefficients
    if len(design.sample.axes) < 3:
        return coefficients
    trend = np.array([SIGNS[time] for time in AXES]) * layout.plane.scale
    if np.abs(design.rows.columns(SLOPES) @ trend).max() > 1e-9 * np.abs(trend).max():
        return coefficients
    both = np.ascontiguousarray(np.column_stack([coefficients.origin, coefficients.basis]))
    slopes = both.reshape(len(layout.predictors), design.rows.size, -1)[:, layout.entries[SLOPES]]
    slopes -= (trend / trend[2])[:, None] * slopes[:, 2:]
    return replace(coefficients, origin=both[:, 0], basis=both[:, 1:])


def _block(name: str, leaves: Leaves, block: LeafBlock, size: int) -> dict[str, Any]:
    basis = block_diagonal(leaves.basis[:, block.span] @ block.turn)
    data = {
        f"k_{name}": len(block.information),
        f"{name}_information": block.information,
        f"{name}_precision_times_mean": block.precision_times_mean,
        **_sparse(f"{name}_coupling", block.coupling),
        **_sparse(f"{name}_basis", _in_the_state(basis, leaves.span.start, size)),
    }
    if len(block.later):
        data[f"{name}_later"] = block.later + 1
        data |= {f"{name}_{key}": getattr(block, key) for key in ("typical", "widening", "pushing")}
    return data if block.sd is None else data | {f"{name}_sd": block.sd + 1}


def _in_the_state(rows: sparse.csr_array, start: int, size: int) -> sparse.csr_array:
    """With empty rows for all other entries."""
    return sparse.eye_array(size, rows.shape[0], k=-start, format="csr") @ rows


def _sparse(name: str, matrix: sparse.csr_array) -> dict[str, Any]:
    """In compressed rows. Stan takes no empty matrix, so one that is gets a zero."""
    rows = matrix if matrix.nnz else sparse.csr_array(([0.0], ([0], [0])), shape=matrix.shape)
    return {
        f"{name}_count": rows.nnz,
        f"{name}_values": rows.data,
        f"{name}_columns": rows.indices + 1,
        f"{name}_starts": rows.indptr + 1,
    }


def _sums(design: Design, forest: Forest, rows: StanRows, core: Coefficients) -> dict[str, Any]:
    """Add up the state once for each group and age, group and period, and so on, not once for each row."""
    kind = _kinds(design, forest)
    # The program adds the common effects of covariates and other terms by itself.
    own = sparse.block_diag([design.rows.matrix()] * len(design.layout.predictors), format="csr")
    own.resize(forest.matrix.shape)
    matrix = (forest.matrix - own @ sparse.diags_array(1.0 * (kind == ELSEWHERE))).tocsr()
    kind[: len(core.origin)][
        (core.origin == 0) & ~core.basis.any(1) & (kind[: len(core.origin)] != ELSEWHERE)
    ] = ZERO
    matrix, tables, lookups = matrix[rows.predictor * len(design.rows) + rows.cell], [], []
    for name in np.unique(kind[kind != ZERO]):
        part = (matrix @ sparse.diags_array(1.0 * (kind == name))).tocsr()
        part.eliminate_zeros()
        part.sort_indices()
        if part.nnz:
            # Rows with the same entries have the same two random sums, and no others do.
            keys = part @ np.random.default_rng(0).normal(size=(part.shape[1], 2))
            number, example = distinct_rows(keys.T, len(keys))
            tables.append(part[example])
            lookups.append(sparse.eye_array(len(example), format="csr")[number])
    sums = sparse.vstack(tables, format="csr")
    return {
        "n_sums": sums.shape[0],
        **_sparse("sums", sums),
        **_sparse("sum_of", sparse.hstack(lookups, format="csr")),
    }


def _kinds(design: Design, forest: Forest) -> np.ndarray:
    """A name for each entry of the state, which it shares with those that are worth adding up together."""
    layout, width = design.layout, design.rows.size
    time_of = np.full(layout.size, "others", object)
    time_of[layout.entries[SLOPES]] = AXES
    time_of[layout.entries[INTERCEPT]] = next(iter(design.spec.time_terms), "age")
    for term in layout.time_terms:
        time_of[layout.entries[term.name]] = term.name
    in_core = np.full(width, ELSEWHERE, object)
    on_the_grid = np.flatnonzero(time_of != "others")
    in_core[on_the_grid] = time_of[on_the_grid] if design.spec.by else "grid"
    kinds = np.resize(in_core, len(forest.effect_of))
    as_leaves = {leaves.tier.name: leaves.span for leaves in forest.tiers}
    for tier in design.tiers:
        if span := as_leaves.get(tier.name):
            columns = np.arange(span.start, span.stop)
            entries = forest.effect_of[columns] % width
        else:
            span, starts = design.rows.entries[tier.name], np.arange(len(layout.predictors)) * width
            columns = np.add.outer(starts, np.arange(span.start, span.stop)).ravel()
            entries = np.resize(entries_of(tier, layout.size), len(columns))
        kinds[columns] = f"term {tier.name}" if tier.role == Role.TERM else time_of[entries]
    return kinds
