"""Say which terms a free direction moves."""

from dataclasses import dataclass

import numpy as np

from apcstan.errors import in_words, listed
from apcstan.model.directions import NEGLIGIBLE, moves, normalised
from apcstan.model.layout import COVARIATES, SLOPES, Layout, plane_of
from apcstan.model.surface import average_surface
from apcstan.spec.terms import AXES


@dataclass(frozen=True)
class Direction:
    """One free direction, and the terms that it moves.

    Attributes:
        is_trend: Whether it is the age-period-cohort trend itself.
        gap_trend: If it is that trend within a varying slope, the slope's column.
        groups: For each varying slope in which only some gaps move, those groups.
    """

    vector: np.ndarray
    is_trend: bool
    gap_trend: str | None
    terms: tuple[str, ...]
    covariates: tuple[str, ...]
    groups: dict[str, tuple[object, ...]]

    @property
    def only_times(self) -> bool:
        return not self.covariates and not self.gap_trend and set(self.terms) <= set(AXES)

    def subject(self) -> str:
        if self.is_trend or self.gap_trend:
            return "linear trend" if self.is_trend else f"linear trend in {self.gap_trend!r}"
        names = [
            f"{name!r} ({listed(self.groups[name], 4)})" if name in self.groups else repr(name)
            for name in self.terms
        ]
        names += map(repr, self.covariates)
        return in_words([listed(names[:-1]), names[-1]] if names[1:] else names or ["the intercept"])


def name_directions(layout: Layout, directions: np.ndarray) -> list[Direction]:
    """Split a space of directions into ones that each involve few terms, and say which."""
    if not directions.size:
        return []
    average = average_surface(layout)
    slopes = layout.in_predictors(np.array([average.slope(time) for time in AXES]))
    bends = [average.nonlinear(time) for time in layout.times]
    bending = layout.in_predictors(np.vstack([np.zeros(layout.size), *bends]))
    vectors = _sparse_basis(layout, directions)
    is_bent = (np.abs(normalised(bending) @ vectors.T) > 10 * NEGLIGIBLE).any(0)
    return [_named(layout, vector, slopes, bends) for vector, bends in zip(vectors, is_bent, strict=True)]


def _sparse_basis(layout: Layout, directions: np.ndarray) -> np.ndarray:
    """By row reduction. With the cohort slopes first, each trend is left as a row of its own."""
    entries = np.arange(len(directions)).reshape(len(layout.predictors), -1)
    planes = [SLOPES, *map(plane_of, layout.multipliers)]
    first = [entries[:, layout.entries[name]][:, 2::3] for name in planes] + [
        entries[:, layout.entries[COVARIATES]]
    ]
    reduced, done = directions.T.copy(), 0
    for entry in np.concatenate([*(part.ravel() for part in first), entries.ravel()[::-1]]):
        if done < len(reduced) and np.abs(reduced[done:, entry]).max() > 1e-4:
            pivot = done + int(np.abs(reduced[done:, entry]).argmax())
            reduced[[done, pivot]] = reduced[[pivot, done]]
            row = reduced[done] / reduced[done, entry]
            reduced -= np.outer(reduced[:, entry], row)
            reduced[done] = row
            done += 1
    return normalised(reduced)


def _named(layout: Layout, vector: np.ndarray, slopes: np.ndarray, bends: bool) -> Direction:
    by_predictor = vector.reshape(len(layout.predictors), -1)
    moved = (np.abs(by_predictor) > 10 * NEGLIGIBLE).any(0)
    curves = [term for term in layout.curves if moved[layout.entries[term.name]].any()]
    covariates = tuple(np.array(layout.covariates.names, object)[moved[layout.entries[COVARIATES]]])
    groups: dict[str, tuple[object, ...]] = {}
    for term in curves:
        if term.multiplier:
            by_copy = by_predictor[:, layout.entries[term.name]].reshape(-1, term.copies, term.width)
            gaps = (np.abs(term.multiplier.contrasts @ by_copy) > 10 * NEGLIGIBLE).any((0, 2))
            if gaps.any() and not gaps.all():
                groups[term.name] = tuple(
                    g for g, yes in zip(term.multiplier.labels, gaps, strict=True) if yes
                )

    # Which slopes move is a matter of convention, so name them only where no time's curve does.
    names = [term.name for term in curves]
    if not any(term.time and not term.multiplier for term in curves):
        names = [time for time, yes in zip(AXES, moved[layout.entries[SLOPES]], strict=True) if yes] + names
    planes = [column for column in layout.multipliers if moved[layout.entries[plane_of(column)]].any()]
    only_slopes = not moved[~layout.of_time_alone].any() and not bends
    is_trend = only_slopes and bool(moves(vector[:, None], slopes).reshape(-1, 3).any(0).all())
    gap_trend = planes[0] if planes and not curves and not covariates else None
    return Direction(vector, is_trend, gap_trend, tuple(names), covariates, groups)
