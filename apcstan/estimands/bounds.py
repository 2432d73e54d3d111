"""Bounds on the linear trend from assumptions of sign, range or monotonicity (Fosse and Winship 2019)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from apcstan.errors import ApcError, IdentificationError
from apcstan.estimands.by_group import Results, by_group
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.intervals import EQUAL_TAILED, Interval
from apcstan.estimands.linear import linear_draws
from apcstan.estimands.table import Table, noted
from apcstan.estimands.views import View, views_to_assume_in
from apcstan.model.directions import without_rounding
from apcstan.model.equations import chosen_predictors, inequalities
from apcstan.notes import Kind, Note, of_each_group
from apcstan.spec.inequalities import Inequality
from apcstan.spec.terms import AXES
from apcstan.spec.values import as_tuple


@dataclass(frozen=True)
class Segment:
    """The stretch of one solution line that meets the inequalities, as cohort slopes, draw by draw.

    The first entry of `low`, `high` and `holds` belongs to the point estimate, if the fit has one.
    """

    fit: FittedModel
    view: View
    direction: np.ndarray
    low: np.ndarray
    high: np.ndarray
    holds: np.ndarray

    @classmethod
    def of(cls, fit: FittedModel, view: View, direction: np.ndarray, stated: list[Inequality]) -> Segment:
        line = cls(fit, view, direction, np.empty(0), np.empty(0), np.empty(0))
        rows, least = [np.zeros((0, len(direction)))], [np.zeros(0)]
        for one in stated:
            predictors = [
                m for m in chosen_predictors(fit.context.layout, one.category) if m in line.predictors
            ]
            own, value = inequalities(one, view.surface)
            rows.append(fit.context.layout.in_predictors(own, predictors))
            least.append(np.tile(value, len(predictors)))
        values, gain, estimable = line.along(np.vstack(rows))
        if not estimable.all():
            raise IdentificationError(
                f"More than the linear trend is free in: {'; '.join(map(str, stated))}. Leave out levels with "
                "no estimate, or settle the other directions with identify=[apc.no_assumption(), ...]."
            )
        # Each inequality, values + gain * slope >= least, cuts the line once.
        needed = (np.concatenate(least) - values) / gain
        low, high = needed[:, gain > 0].max(1, initial=-np.inf), needed[:, gain < 0].min(1, initial=np.inf)
        return replace(line, low=low, high=high, holds=low <= high + 1e-12 * np.abs(needed).max(1, initial=0))

    @property
    def predictors(self) -> list[int]:
        layout = self.fit.context.layout
        return [
            m
            for m in range(layout.distinct_predictors)
            if self.direction[m * layout.size : (m + 1) * layout.size].any()
        ]

    @property
    def sampled(self) -> slice:
        """The entries that are draws."""
        return slice(int(self.fit.distribution.has_estimate), None)

    def on_the_line(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights of linear functions where the cohort slope is zero, and their gain for each unit of it."""
        gain = rows @ self.direction
        slope = self.fit.context.layout.in_predictors(self.view.surface.slope("cohort"), self.predictors[:1])
        return without_rounding(rows - np.outer(gain, slope), rows), gain

    def along(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The draws and gains of `on_the_line`, and which functions exist."""
        weights, gain = self.on_the_line(rows)
        return (
            linear_draws(self.fit, weights),
            gain,
            self.fit.context.identification.rests_on(weights) != "nothing",
        )

    def ranges(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and most that each linear function can be, by draw."""
        values, gain, estimable = self.along(rows)
        still = np.abs(gain) <= 1e-9 * np.abs(gain).max()
        with np.errstate(invalid="ignore"):
            ends = [values + np.where(still, 0, np.outer(slope, gain)) for slope in (self.low, self.high)]
        ends = [np.where(np.abs(end) < 1e-12 * np.abs(values), 0, end) for end in ends]  # a bound of zero
        least, most = np.where(estimable, [np.minimum(*ends), np.maximum(*ends)], np.nan)
        return least, most

    def labelled(self, rows: np.ndarray, levels: Any) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
        """For each logit on this line, labels and the rows over the view's effects."""
        layout = self.fit.context.layout
        for m in self.predictors:
            labels = {"category": layout.predictors[m]} if layout.by_category else {}
            labels |= self.view.labels
            yield pd.DataFrame({**labels, "level": levels}), layout.in_predictors(rows, [m])

    def slope_rows(self) -> np.ndarray:
        return np.array([self.view.surface.slope(axis) for axis in AXES])


class Bounds:
    """The identified set under some inequalities, from `fit.bounds`.

    In its tables, `least` and `most` are the ends of the set: their posterior medians, or their values at
    the maximum-likelihood estimate. `lower` and `upper` enclose the whole set with the stated probability.

    Attributes:
        slopes: The set of each slope, with the share of draws that contradict the assumptions.
        contradicted: The largest of those shares.
    """

    def __init__(self, segments: list[Segment], interval: Interval, notes: list[Note]) -> None:
        self.segments, self.interval, self.notes = segments, interval, notes
        parts = [
            self._table(segment, segment.slope_rows(), AXES).assign(
                contradicted=1 - segment.holds[segment.sampled].mean()
            )
            for segment in segments
        ]
        self.contradicted = float(max(part["contradicted"].max() for part in parts))
        text = (
            f"least and most are the ends of the identified set, and lower and upper enclose it with "
            f"{interval.percent} probability. {self.contradicted:.1%} of draws contradict the "
            "assumptions, and are left out."
        )
        self.notes.append(Note(text, Kind.INTERVAL))
        self.slopes = noted(pd.concat(parts, ignore_index=True), self.notes)

    def effects(self, term: str) -> Table:
        """The set of the "age", "period" or "cohort" curve, level by level."""
        parts = [
            self._table(s, s.view.curve(term), s.fit.context.layout.axis(term).labels) for s in self.segments
        ]
        return noted(pd.concat(parts, ignore_index=True), self.notes)

    def _table(self, segment: Segment, rows: np.ndarray, levels: Any) -> pd.DataFrame:
        parts = []
        for labels, own in segment.labelled(rows, levels):
            ends = segment.ranges(own)
            kept = [end[segment.sampled][segment.holds[segment.sampled]] for end in ends]
            middles, limits = np.full((2, 2, len(labels)), np.nan)
            if len(kept[0]):
                middles = np.quantile(kept, 0.5, axis=1, method="nearest")
                limits = np.array(_enclosing(kept[0], kept[1], self.interval))
            if segment.fit.distribution.has_estimate:
                middles = np.where(segment.holds[0], np.array(ends)[:, 0], np.nan)
            parts.append(labels.assign(least=middles[0], most=middles[1], lower=limits[0], upper=limits[1]))
        return pd.concat(parts)

    def __repr__(self) -> str:
        return repr(self.slopes)


def _of_all_groups(results: Results) -> Bounds:
    segments = [
        replace(one, view=replace(one.view, labels=labels | one.view.labels))
        for labels, own in results
        for one in own.segments
    ]
    return Bounds(
        segments, results[0][1].interval, of_each_group([(labels, own.notes[:-1]) for labels, own in results])
    )


@by_group(_of_all_groups, differences=True)
def bounds(
    fit: FittedModel,
    assumptions: Any,
    prob: float = 0.9,
    *,
    interval: str = EQUAL_TAILED,
    of: str | None = None,
    by: str | None = None,
) -> Bounds:
    """The slopes and curves that some inequalities allow, for each draw.

    Args:
        assumptions: One or more of `apc.increasing`, `apc.decreasing` and `apc.slope_between`.
        interval: "equal-tailed" leaves equal shares of the sets beyond `lower` and `upper`. "hdi" gives the
            shortest interval that leaves the same share in all.
        of: A varying slope, to bound its trends, group by group, instead of the outcome's.
        by: Columns of groups, or one with a varying slope, to bound each group's trends and not their average.
    """
    segments = _segments(fit, assumptions, of, by)
    assumed = Note(f"Assumed: {_text(assumptions, of)}.", Kind.ASSUMED)
    return Bounds(segments, Interval(prob, interval), [assumed, *_line_notes(fit, segments)])


@by_group(differences=True)
def holds(fit: FittedModel, conclusion: Any, prob: float = 0.9, *, of: str | None = None) -> Table:
    """The reverse question: for which slopes does a conclusion hold with probability `prob`?

    Each row gives the range of one slope that, if assumed, would support the conclusion, and the
    highest probability that any value gives it. The range is NaN if that is below `prob`.
    """
    interval, segments, parts = Interval(prob), _segments(fit, conclusion, of, None), []
    for segment in segments:
        possible = segment.holds[segment.sampled]
        for labels, rows in segment.labelled(segment.slope_rows(), AXES):
            least, most = (ends[segment.sampled][possible] for ends in segment.ranges(rows))
            supported = [_supported(*ends, len(possible), prob) for ends in zip(least.T, most.T, strict=True)]
            parts.append(labels.join(pd.DataFrame(supported, columns=["lower", "upper", "best"])))
    note = f"Slopes under which, with at least {interval.percent} probability, {_text(conclusion, of)}."
    return noted(pd.concat(parts, ignore_index=True), [note, *_line_notes(fit, segments)])


def _line_notes(fit: FittedModel, segments: list[Segment]) -> list[Note]:
    context, rows = fit.context, [np.zeros((0, len(fit.context.identification.movable)))]
    for segment in segments:
        curves = np.vstack([segment.view.surface.curve(time) for time in context.layout.axes])
        rows.append(segment.on_the_line(context.layout.in_predictors(curves, segment.predictors))[0])
    averaged = not any(segment.view.labels for segment in segments)
    return [*fit.cautions(), *context.about_time_effects(averaged), *context.caveats(np.vstack(rows))]


def _segments(fit: FittedModel, statements: Any, of: str | None, by: str | None) -> list[Segment]:
    stated = as_tuple(statements)
    if not stated or not all(isinstance(one, Inequality) for one in stated):
        raise ApcError(
            f"Give apc.increasing, apc.decreasing or apc.slope_between, or a list of them, not {statements!r}."
        )
    segments = [
        Segment.of(fit, view, direction, view.relevant(stated))
        for view in views_to_assume_in(fit.context, of, by, stated)
        for direction in view.trends.T
    ]
    # A group or logit that nothing was said about has no answer.
    return [one for one in segments if np.isfinite(one.low).any() or np.isfinite(one.high).any()]


def _enclosing(least: np.ndarray, most: np.ndarray, interval: Interval) -> tuple[np.ndarray, np.ndarray]:
    """For sets shaped (draw, quantity), limits that leave a share 1 - prob of their ends outside."""
    outside = 1 - interval.probability
    below = np.array([outside / 2]) if interval.kind == EQUAL_TAILED else np.linspace(0, outside, 41)
    lower = np.quantile(least, below, axis=0, method="nearest")
    upper = np.quantile(most, (1 - outside + below).clip(max=1), axis=0, method="nearest")
    widths = np.where(np.isfinite(upper), upper, 0) - np.where(np.isfinite(lower), lower, 0)
    best, each = widths.argmin(0), np.arange(least.shape[1])
    return lower[best, each], upper[best, each]


def _text(statements: Any, of: str | None) -> str:
    return "; ".join(map(str, as_tuple(statements))) + (f", within the slope of {of!r}" if of else "")


def _supported(low: np.ndarray, high: np.ndarray, total: int, prob: float) -> tuple[float, float, float]:
    """The range of points that a share `prob` of all intervals cover, and the largest share at any point."""
    low, high = np.sort(low), np.sort(high)
    points = np.concatenate([low, high])
    share = (np.searchsorted(low, points, "right") - np.searchsorted(high, points, "left")) / total
    enough = points[share >= prob]
    return (*((enough.min(), enough.max()) if len(enough) else (np.nan, np.nan)), share.max(initial=0))
