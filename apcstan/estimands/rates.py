"""The estimable functions of the US National Cancer Institute's APC tool.

The definitions are those of Rosenberg, Check and Anderson (2014).
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from apcstan.data.axis import TimeAxis
from apcstan.data.sample import Data
from apcstan.errors import ApcError
from apcstan.estimands.average import average, fitted_populations
from apcstan.estimands.by_group import Results, by_group, stacked
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.intervals import EQUAL_TAILED, VALUES, Interval, Transform
from apcstan.estimands.linear import Linear, linear_table, withheld, withheld_notes
from apcstan.estimands.population import Population, Shift, nearest_in_time
from apcstan.estimands.table import Table, noted, on_axes
from apcstan.estimands.wald import wald_tests
from apcstan.model.layout import Layout
from apcstan.model.surface import Surface, average_surface
from apcstan.spec.terms import AXES
from apcstan.spec.values import positive

BY_CELLS = "Convention: trends weigh each cell of the table once, so long cohorts count more."
NO_PERIOD_SLOPE = "Convention: the period slope is zero."
NO_COHORT_SLOPE = "Convention: the cohort slope is zero."
ON_AXES = {
    "net_drift": ("", "drift"),
    "local_drifts": ("age", "drift"),
    "longitudinal_age": ("age", "rate"),
    "cross_sectional_age": ("age", "rate"),
    "period_ratios": ("period", "ratio"),
    "cohort_ratios": ("cohort", "ratio"),
}


@dataclass(frozen=True, repr=False)
class RatePanel:
    """Tables from `fit.rate_panel`. Each one's notes say which convention it rests on."""

    net_drift: Table
    local_drifts: Table
    longitudinal_age: Table
    cross_sectional_age: Table
    period_ratios: Table
    cohort_ratios: Table
    tests: Table

    def __repr__(self) -> str:
        return "\n\n".join(f"{field.name}\n{getattr(self, field.name)!r}" for field in fields(self))


@dataclass(frozen=True)
class Functions:
    """The panel's linear functions, over one predictor's entries, about the cell that `reference` places."""

    surface: Surface
    reference: dict[str, int]

    @property
    def drift(self) -> np.ndarray:
        return self.surface.slope("period") + self.surface.slope("cohort")

    def label(self, time: str) -> Any:
        return self.surface.layout.axes[time].labels[self.reference[time]]

    def position(self, time: str) -> float:
        return self.surface.layout.axes[time].positions[self.reference[time]]

    def relative(self, time: str, slope: np.ndarray) -> np.ndarray:
        """A time's nonlinear part plus this slope, less its value at the reference."""
        curve = self.surface.nonlinear(time) + np.outer(self.surface.layout.axes[time].positions, slope)
        return curve - curve[self.reference[time]]

    def deviation(self, time: str) -> np.ndarray:
        return self.surface.nonlinear(time)[self.reference[time]]

    def cross_sectional(self) -> np.ndarray:
        """At each age in the reference period, without the cohorts' deviations."""
        at_reference = self.surface.at(np.array([self.position("age")]), np.array([self.position("period")]))
        slope = self.surface.slope("age") - self.surface.slope("cohort")
        return at_reference - self.deviation("cohort") + self.relative("age", slope)

    def to_longitudinal(self) -> np.ndarray:
        """What takes that to each age in the reference cohort, without the periods' deviations."""
        older = self.surface.layout.axes["age"].positions - self.position("age")
        return self.deviation("cohort") - self.deviation("period") + np.outer(older, self.drift)


def _of_all_groups(results: Results) -> RatePanel:
    return RatePanel(
        *(stacked([(key, getattr(own, one.name)) for key, own in results]) for one in fields(RatePanel))
    )


@by_group(_of_all_groups)
def rate_panel(
    fit: FittedModel,
    prob: float = 0.9,
    *,
    interval: str = EQUAL_TAILED,
    age: Any = None,
    period: Any = None,
    per: float = 100_000,
    allow_prior: bool = False,
    data: Data | None = None,
) -> RatePanel:
    """Net and local drifts, age curves, period and cohort rate ratios, and their tests.

    Count families give percentages, rates and ratios. Others give slopes, levels and differences on
    the link scale.

    Args:
        age, period: The reference cell, which also fixes the reference cohort; by default the middle.
        per: The exposure that rates refer to.
        data: The fitted rows again, for a loaded fit with covariates that it could not keep.
        by: Columns of the model's groups, for each group's panel.
    """
    context, chosen, per = fit.context, Interval(prob, interval), positive("per", per)
    functions = _functions(context.layout, age, period)
    layout, drift = functions.surface.layout, functions.drift
    kinds: dict[str, tuple[Transform, str]] = {
        "drift": (lambda x: 100 * np.expm1(x), "Percentage change for each unit of time"),
        "rate": (lambda x: per * np.exp(x), f"Rates per {per:,g}"),
        "ratio": (np.exp, "Rate ratios"),
    }

    def table(rows: np.ndarray, levels: Any, kind: str, what: str, *remarks: str) -> Table:
        linear = Linear.in_each_predictor(layout, rows, {"level": levels})
        transform, scale = kinds[kind] if context.family.has_rates else (None, "On the link scale")
        values = withheld(linear_table(fit, linear, chosen, transform), allow_prior)
        notes = [*fit.notes(chosen), f"{scale}, {what}.", *remarks, *context.caveats(linear.weights)]
        return noted(values, [*notes, *withheld_notes(values)])

    def by_age(added: np.ndarray, what: str, convention: str) -> Table:
        result = table(
            functions.cross_sectional() + added, layout.axes["age"].labels, "rate", what, convention, BY_CELLS
        )
        return _of_real_rows(fit, result, functions, added, per, chosen, data)

    local, local_ages = _local_drifts(functions.surface)
    ratios = {time: functions.relative(time, drift) for time in ("period", "cohort")}
    finite = {time: axis.weights > 0 for time, axis in layout.axes.items()}
    hypotheses = {
        "net drift is zero": drift[None],
        **{f"{time} deviations are zero": functions.surface.nonlinear(time)[finite[time]] for time in AXES},
        **{f"{time} ratios are 1": rows[finite[time]] for time, rows in ratios.items()},
        "local drifts equal net drift": local - drift,
    }
    tests = wald_tests(fit, hypotheses, allow_prior)
    period_ratios, cohort_ratios = (
        table(
            ratios[time],
            layout.axes[time].labels,
            "ratio",
            f"against {functions.label(time)}",
            other,
            BY_CELLS,
        )
        for time, other in (("period", NO_COHORT_SLOPE), ("cohort", NO_PERIOD_SLOPE))
    )
    to_cohort = functions.to_longitudinal()
    panel = RatePanel(
        table(drift[None], "all ages", "drift", "over periods at a fixed age", BY_CELLS),
        table(local, local_ages, "drift", "over periods at each age", "These rest on no convention."),
        by_age(to_cohort, f"in the cohort of {functions.label('cohort')}", NO_PERIOD_SLOPE),
        by_age(0 * to_cohort, f"in the period {functions.label('period')}", NO_COHORT_SLOPE),
        period_ratios,
        cohort_ratios,
        noted(tests, [*tests.notes, BY_CELLS, *fit.cautions()]),
    )
    for name, (x, kind) in ON_AXES.items():
        y = kinds[kind][1].lower() if context.family.has_rates else name.replace("_", " ")
        on_axes(getattr(panel, name), x, y, kind == "ratio" and context.family.has_rates)
    return panel


def _functions(layout: Layout, age: Any, period: Any) -> Functions:
    if len(layout.times) < 3:
        raise ApcError(
            "The panel needs an age, a period and a cohort term. Use apc.linear for one with no curve."
        )
    # A level with no estimate keeps its weight of zero.
    layout = layout.reweighted(
        {time: axis.grid_cells * (axis.weights > 0) for time, axis in layout.axes.items()}
    )
    ages, periods, cohorts = (layout.axes[time] for time in AXES)
    i, j = (_middle(axis) if at is None else axis.find(at) for axis, at in ((ages, age), (periods, period)))
    k = int(cohorts.places(periods.positions[[j]] - ages.positions[[i]])[0])
    return Functions(average_surface(layout), {"age": i, "period": j, "cohort": k})


def _middle(axis: TimeAxis) -> int:
    """If it has no weight, as where a group lacks it, the middle of the levels that have some."""
    middle, weighted = (len(axis) - 1) // 2, np.flatnonzero(axis.weights)
    return middle if middle in weighted else int(weighted[(len(weighted) - 1) // 2])


def _of_real_rows(
    fit: FittedModel,
    table: Table,
    functions: Functions,
    added: np.ndarray,
    per: float,
    interval: Interval,
    data: Any,
) -> Table:
    """Replace rates at the average predictor by the average of real rows' rates, where those differ."""
    context, ages = fit.context, functions.surface.layout.axes["age"]
    is_one_group = context.populations is not None and len(context.populations.labels) == 1 and not fit.parts
    fixed = [*context.times.columns.values(), *(context.spec.group_columns if is_one_group else ())]
    has_covariates = bool(set(context.predictor_columns) - set(fixed))
    is_grouped = any(curve and curve.is_grouped for curve in (context.spec.age, context.spec.period))
    if not context.family.has_rates:
        return noted(table, [*table.notes, "Covariates are at their means."]) if has_covariates else table
    if not has_covariates and not is_grouped:
        return table
    if context.layout.withheld:
        table[VALUES] = np.nan
        return noted(table, [*table.notes, "Rates need the private effects. Save the fit with rows=True."])
    if not (fit.frames or fit.cells or data is not None):
        table[VALUES] = np.nan
        return noted(
            table, [*table.notes, "Rates average over the fitted rows, which this fit lacks. Pass data=."]
        )
    populations = [
        _in_reference_period(fit, cells, functions, added, per) for cells in fitted_populations(fit, data)
    ]
    values = average(fit, populations, len(ages)).table(fit, pd.DataFrame(index=range(len(ages))), interval)
    has_rows = np.all([np.isin(np.arange(len(ages)), one.group) for one in populations], axis=0)
    table[VALUES] = values[VALUES].where(table["mean"].notna() & has_rows, axis=0)
    return noted(table, [*table.notes, "They average over the reference period's rows, by their exposure."])


def _in_reference_period(
    fit: FittedModel, cells: Population, functions: Functions, added: np.ndarray, per: float
) -> Population:
    """Each age's cells in the reference period, or else in the nearest, shifted to take out their deviations."""
    axes, times = functions.surface.layout.axes, fit.context.times.place(cells.frame)
    level = {time: axes[time].places_of_labels(times[time].grouped) for time in AXES}
    periods, kept = axes["period"].positions[level["period"]], np.zeros(len(cells.frame), bool)
    for age in np.unique(level["age"]):
        own = level["age"] == age
        kept[own] = nearest_in_time(periods[own], functions.position("period"))
    shifts = {
        "age": added,
        "period": -functions.relative("period", functions.drift),
        "cohort": -functions.surface.nonlinear("cohort"),
    }
    amounts = np.hstack([np.eye(len(axes[time]))[level[time][kept]] for time in shifts])
    population = cells.take(np.flatnonzero(kept)).grouped(level["age"][kept])
    return replace(
        population, weight=per * population.weight, shift=Shift(np.vstack(list(shifts.values())), amounts)
    )


def _local_drifts(surface: Surface) -> tuple[np.ndarray, list[Any]]:
    """The slope of each age's fitted predictors, over the periods whose cohorts have estimates."""
    ages, periods, cohorts = (surface.layout.axes[time] for time in AXES)
    rows, levels = [], []
    for place in np.flatnonzero(ages.weights):
        age = ages.positions[place]
        seen = periods.positions[cohorts.covers(periods.positions - age) & (periods.weights > 0)]
        seen = seen[cohorts.weights[cohorts.places(seen - age)] > 0]
        if len(seen) > 1:
            centred = seen - seen.mean()
            rows.append(centred @ surface.at(np.full(len(seen), age), seen) / (centred @ centred))
            levels.append(ages.labels[place])
    return np.reshape(rows, (-1, surface.layout.size)), levels
