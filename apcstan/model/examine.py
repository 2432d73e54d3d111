"""The one identification check: find the free directions, and see what settles each."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space

from apcstan.errors import ApcError, IdentificationError
from apcstan.model import explain
from apcstan.model.ambiguities import Catalogue
from apcstan.model.between_groups import about_tiers
from apcstan.model.cells import Cells
from apcstan.model.coefficients import Coefficients
from apcstan.model.cycles import CycleRows
from apcstan.model.directions import NEGLIGIBLE, orthonormal, rank, shifted, steps_to_meet, unmoved_by
from apcstan.model.equations import equations
from apcstan.model.identification import TREND, Identification
from apcstan.model.layout import plane_of
from apcstan.model.naming import Direction, name_directions
from apcstan.model.restrict import full_rank, restricted, unpenalised_null
from apcstan.model.stand_ins import ExactTimes, stand_ins
from apcstan.model.surface import average_surface, trend_directions


@dataclass(frozen=True)
class Examination:
    """A model's identification, before it is accepted or refused.

    Attributes:
        coefficients: With no restriction yet.
        rows, values: The restrictions, as rows @ effects = values.
        refused: The directions that nothing settles, and that may not stay open.
    """

    cells: Cells
    coefficients: Coefficients
    rows: np.ndarray
    values: np.ndarray
    identification: Identification
    refused: list[Direction]

    def settled(self) -> Coefficients:
        """Coefficients to fit: they meet the restrictions, and any direction still free has a penalty.

        A restriction that can be met by moving along a free direction is met that way, after the fit. So
        every just-identifying assumption gives the same fit, under the same priors.
        """
        layout, gram, rows, values = self.cells.layout, self.cells.gram, self.rows, self.values
        coefficients = full_rank(self.coefficients, gram)
        if not len(rows):
            return coefficients
        movable = unpenalised_null(self.coefficients, gram)
        moved = np.where(np.abs(rows @ movable) > NEGLIGIBLE, rows @ movable, 0)
        binding = null_space(np.vstack([moved.T, np.zeros(len(rows))]), NEGLIGIBLE).T
        in_gaps = np.repeat(
            [term.multiplier is not None for term in layout.terms], [t.size for t in layout.terms]
        )
        coefficients = restricted(
            coefficients, binding @ rows, binding @ values, np.tile(in_gaps, len(layout.predictors))
        )
        origin = shifted(coefficients.origin, movable, rows, values)
        basis = shifted(coefficients.basis.T, movable, rows, 0 * values).T
        lengths = np.linalg.norm(basis, axis=0)
        if (np.abs(rows @ basis) > 1e-6 * lengths).any():
            raise IdentificationError(
                "These restrictions tie together curves that have different smoothing sds: "
                f"{explain.stated(self.cells.spec)}. Make one of those terms a factor, or use mle()."
            )
        return replace(coefficients, origin=origin, basis=np.where(np.abs(basis) > 1e-13 * lengths, basis, 0))


def examine(cells: Cells, penalised: bool) -> Examination:
    """Without penalties, as in maximum likelihood, more directions may stay open, with their results withheld."""
    spec, layout, assembler = cells.spec, cells.layout, cells.assembler
    if spec.by_prior and not penalised:
        raise ApcError(
            "Maximum likelihood has no priors, so it can't use by_prior(). Use model.replace(identify=None)."
        )
    average, plane = average_surface(layout), assembler.with_plane()
    declared = assembler.by_prior() if spec.by_prior else plane
    everything = plane.unpenalised() if penalised else assembler.for_likelihood()
    rows, values = equations(spec.restrictions, average)
    _check_consistent(cells, declared if penalised else everything, rows, values)
    two_sided = [cycle for cycle in cells.cycles if len(cycle.held_by) == 2]
    cycle_rows = CycleRows.of(two_sided, average) if two_sided else None

    def left_by_assumptions(space: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cycles that the restrictions leave free, and whatever else they do."""
        space = unmoved_by(space, rows)
        return cycle_rows.split(space) if cycle_rows else (space[:, :0], space)

    free, unpenalised = unpenalised_null(everything, cells.gram), unpenalised_null(declared, cells.gram)
    movable = unpenalised if penalised else free
    (cycles, unassumed), unsettled = left_by_assumptions(free), left_by_assumptions(movable)[1]
    catalogue = _catalogue(cells, penalised, free, cycles, unassumed, unsettled)

    spaces = [unpenalised]
    if spec.by_prior:  # binned cohorts would seem to settle the trend, so look at exact times first
        spaces = [
            unpenalised_null(assembler.by_prior_unbinned(), cells.gram),
            _unshrunk_gap_trends(cells),
            *spaces,
        ]
    candidates = [one for space in spaces for one in name_directions(layout, left_by_assumptions(space)[1])]
    candidates += [direction for direction in name_directions(layout, unsettled) if direction.only_times]

    def may_stay_open(direction: Direction) -> bool:
        if direction.gap_trend:
            return not spec.by_prior
        return spec.may_stay_open and (direction.is_trend or (direction.only_times and not penalised))

    convention = cycle_rows.convention if cycle_rows and cycles.size else rows[:0]
    of_times = [direction.vector for direction in name_directions(layout, movable) if direction.only_times]
    identification = Identification(
        trend=catalogue.trend,
        ambiguities=tuple(catalogue.ambiguities),
        movable=orthonormal(np.column_stack([trend_directions(layout, spec.shared)[0], *of_times])),
        overidentifying=rank(rows @ orthonormal(everything.basis)) - rank(rows @ free) if len(rows) else 0,
        cycle_sizes=convention,
        cycle_steps=steps_to_meet(cycles, convention),
    )
    identification = identification.adding(*about_tiers(cells, identification, everything))
    refused = [direction for direction in candidates if not may_stay_open(direction)]
    return Examination(cells, declared if penalised else everything, rows, values, identification, refused)


def _catalogue(
    cells: Cells,
    penalised: bool,
    free: np.ndarray,
    cycles: np.ndarray,
    unassumed: np.ndarray,
    unsettled: np.ndarray,
) -> Catalogue:
    """Each space lies within the one before: `free` in the data, `unassumed`, and `unsettled` by any prior."""
    layout, catalogue = cells.layout, Catalogue(cells.spec, cells.layout)
    times = ExactTimes(layout, {time: own[cells.examples] for time, own in cells.sample.axes.items()})
    exchangeable = [
        term.name
        for term in layout.other_terms
        if term.main.curve.structure.penalised
        and not term.main.curve.structure.ordered
        and not times.determining(cells.rows.keys(term.name))
    ]
    held = np.vstack([np.zeros((0, layout.size)), *map(layout.values, exchangeable)])

    if not penalised and cells.spec.conventions > 1:
        catalogue.add_levels_that_groups_lack(cells.rows, "nothing")
    catalogue.add_space(unsettled, "nothing")
    if penalised and cells.spec.conventions > 1:
        catalogue.add_levels_that_groups_lack(cells.rows, "prior")
    catalogue.add_space(unmoved_by(unassumed, layout.in_predictors(held)), "prior")
    catalogue.add_space(unassumed, "assumption", exchangeable)
    catalogue.add_cycles([cycle for cycle in cells.cycles if len(cycle.held_by) == 2], cycles)
    catalogue.add_space(free, "assumption")
    if len(layout.times) < 3:
        catalogue.add_omitted_trend()
    elif not any(one.subject == TREND for one in catalogue.ambiguities):
        catalogue.add_trend_that_shapes_settle()
    catalogue.add_gap_trends()
    for cycle in cells.cycles:
        if len(cycle.held_by) == 1:
            catalogue.add_one_sided_cycle(cycle)
    catalogue.ambiguities += stand_ins(times, cells.rows, free)
    return catalogue


def _unshrunk_gap_trends(cells: Cells) -> np.ndarray:
    """The trends of slopes that vary over all three times, with no plane and no penalty on any slope."""
    layout = cells.layout
    found = [np.zeros((layout.size * len(layout.predictors), 0))]
    for column in layout.multipliers:
        free_powers = [term.main.curve.structure.free_powers for term in layout.varying(column)]
        if len(free_powers) == 3 and min(free_powers) > 1 and not layout[plane_of(column)].is_fitted:
            found += list(trend_directions(layout, cells.spec.shared, column))
    return orthonormal(np.hstack(found))


def _check_consistent(cells: Cells, coefficients: Coefficients, rows: np.ndarray, values: np.ndarray) -> None:
    if not len(rows):
        return
    nearest = shifted(coefficients.origin, orthonormal(coefficients.basis), rows, values)
    if np.abs(rows @ nearest - values).max() > 1e-6 * np.abs([values, rows @ coefficients.origin]).max():
        raise IdentificationError(
            f"These restrictions contradict each other, or the model's terms: {explain.stated(cells.spec)}. Drop one."
        )
