"""The data that a rendered program reads.

The program is built without range checks, so every index here comes from NumPy's own numbering of the
array that it points into.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from apcstan.data.columns import distinct_rows
from apcstan.engines.stan.group_data import group_data
from apcstan.engines.stan.program import StanTerm, stan_terms
from apcstan.engines.transport import Transport
from apcstan.families.base import StanRows
from apcstan.model.design import Design
from apcstan.model.layout import COVARIATES

ON_THE_GRID = ("intercept", "slopes", "time")
COLUMNS_PER_LOOKUP = 6  # multiplying by this many columns costs about as much as one lookup


def stan_data(transport: Transport, write_effects: bool) -> dict[str, Any]:
    design = transport.design
    coefficients, terms = design.coefficients, stan_terms(design)
    order = _shuffled(len(design.rows))
    rows = design.family.stan_rows(design.outcome.take(order), transport.typical_predictors[:, order])
    rows = replace(rows, cell=order[rows.cell])
    priors = [block.prior for block in design.blocks]
    data: dict[str, Any] = {
        "N": len(rows.cell),
        **rows.data,
        "P": coefficients.count,
        "B": len(coefficients.blocks),
        "block_size": [block.size for block in coefficients.blocks],
        "sd_priors": [prior.as_stan() for prior in priors],
        "fixed_precision": coefficients.precision,
        "write_effects": int(write_effects),
        "sd_curves": transport.curves[: len(priors)],
        "information": transport.information,
        "precision_times_mean": transport.precision_times_mean,
        "coupling": transport.coupling,
        "fixed_root": transport.root,
    }
    for place, (name, prior) in enumerate(design.parameter_priors.items(), len(priors)):
        data |= {f"{name}_prior": prior.as_stan(), f"{name}_curve": transport.curves[place]}
    if design.family.parameters:
        data |= {
            "noise_floor": design.family.noise_floor(design.outcome),
            "typical_noise": transport.typical_noise,
        }
    if design.tiers:
        data |= group_data(transport, rows)
    if design.family.has_far_tail and design.tiers:  # no cheap bound holds, so the program looks at each row
        data |= {"origin_bound": 1e6, "coefficient_bounds": np.zeros(coefficients.count)}
    elif design.family.has_far_tail:
        effects = np.vstack([coefficients.origin, coefficients.basis.T])
        bounds = design.rows.predictor_bound(effects.reshape(len(effects), -1, design.layout.size)).max(1)
        data |= {"origin_bound": bounds[0], "coefficient_bounds": bounds[1:]}
    for term in terms:
        data |= _basis(design, term)
    data |= _table("grid", design, rows, [term for term in terms if term.shape in ON_THE_GRID])
    if others := [term for term in terms if term.shape not in ON_THE_GRID]:
        data |= _table("profile", design, rows, others)
    return data


def _shuffled(count: int) -> np.ndarray:
    """A fixed random order. In sorted order, neighbours' gradients queue to be added to the same level."""
    return np.random.default_rng(0).permutation(count)


def _basis(design: Design, term: StanTerm) -> dict[str, Any]:
    """A term's effects, predictor after predictor, from the coefficients that they involve."""
    coefficients, layout = design.coefficients, design.layout
    by_predictor = np.arange(len(coefficients.origin)).reshape(len(layout.predictors), -1)
    entries = by_predictor[:, layout.entries[term.term]].ravel()
    if layout.has_cutpoints and term.shape != "intercept":
        entries = entries[: layout[term.term].size]
    basis = coefficients.basis[entries]
    used = np.flatnonzero(basis.any(0))
    used = used if len(used) else np.zeros(1, int)  # Stan multiplies no empty matrices
    name = term.name
    data = {
        f"n_{name}": len(entries),
        f"k_{name}": len(used),
        f"{name}_origin": coefficients.origin[entries],
        f"{name}_basis": basis[:, used],
        f"{name}_coefs": used + 1,
    }
    if term.title:  # a block that several terms share takes its prior in the first
        owners = [block.curves and block.curves[0].term for block in coefficients.blocks]
        blocks = [number for number, owner in enumerate(owners, 1) if owner == term.term]
        data |= {f"b_{name}": len(blocks), f"{name}_blocks": blocks}
    return data


def _table(table: str, design: Design, rows: StanRows, terms: list[StanTerm]) -> dict[str, Any]:
    """Add up some terms once for each distinct combination of their values, not once for each row."""
    cells, predictors = design.rows, design.layout.distinct_predictors
    own_predictor = np.minimum(
        rows.predictor, predictors - 1
    )  # with cutpoints, only the intercepts differ by predictor
    keys = cells.keys(*(term.term for term in terms if term.shape != "covariates"))
    number, _ = distinct_rows(
        [rows.predictor if table == "grid" else own_predictor, *(key[rows.cell] for key in keys)],
        len(rows.cell),
    )
    data: dict[str, Any] = {}
    if any(term.shape == "covariates" for term in terms):
        columns = cells.columns(COVARIATES)[rows.cell]
        wider, folded = _fold(number, columns)
        if keys or folded.sum() * predictors >= COLUMNS_PER_LOOKUP:
            number = wider
        else:
            folded[:] = False
        data |= _covariates("X", columns, ~folded, own_predictor, predictors)
    number, example = distinct_rows([_shuffled(number.max() + 1)[number]], len(number))
    predictor, cell = own_predictor[example], rows.cell[example]
    for term in terms:
        if term.shape == "covariates":
            data |= _covariates("D", columns[example], folded, predictor, predictors)
        elif term.shape in ("slopes", "columns"):
            data[f"{term.name}_columns"] = _by_predictor(
                cells.columns(term.term)[cell], predictor, predictors
            )
        elif term.shape == "intercept":
            data["intercept_columns"] = np.eye(len(design.layout.predictors))[rows.predictor[example]]
        else:
            lookup = cells.lookup(term.term)[cell]
            data[f"{term.name}_of"] = predictor * design.layout[term.term].size + lookup.index + 1
            if term.shape == "varying":
                data[f"{term.name}_covariate"] = lookup.multiplier
    return data | {f"n_{table}": len(example), f"{table}_of": number + 1}


def _fold(number: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move covariates into the table, those with fewest values first, while that saves arithmetic."""
    folded = np.zeros(columns.shape[1], bool)
    for place in np.argsort([len(np.unique(column)) for column in columns.T], kind="stable"):
        wider, example = distinct_rows([number, columns[:, place]], len(number))
        if len(example) > max(len(number) / 4, number.max() + 1):
            break
        number, folded[place] = wider, True
    return number, folded


def _covariates(
    name: str, columns: np.ndarray, chosen: np.ndarray, predictor: np.ndarray, predictors: int
) -> dict[str, Any]:
    places = np.flatnonzero(np.tile(chosen, predictors))
    matrix = _by_predictor(columns[:, chosen], predictor, predictors)
    return {f"k_{name}": len(places), name: matrix, f"{name}_beta": places + 1}


def _by_predictor(columns: np.ndarray, predictor: np.ndarray, predictors: int) -> np.ndarray:
    """Give each predictor its own copy of the columns."""
    return (np.eye(predictors)[predictor][:, :, None] * columns[:, None, :]).reshape(
        len(columns), predictors * columns.shape[1]
    )
