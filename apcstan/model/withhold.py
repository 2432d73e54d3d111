"""Take private columns out of a layout and its identification, and leave every time's effect as it was."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from apcstan.data.axis import Levels
from apcstan.errors import in_words
from apcstan.model.explain import about_separation
from apcstan.model.identification import TREND, Ambiguity, Identification
from apcstan.model.layout import COVARIATES, INTERCEPT, SLOPES, Layout
from apcstan.model.mappers import Covariates, OverNames
from apcstan.model.privacy import column_of
from apcstan.model.surface import average_surface
from apcstan.model.term import CurveTerm, Fold, Term

ROUNDING = 1e-6  # what is left of a direction of length 1 that moved only private effects


def layout_without(layout: Layout, columns: list[str], covariates: list[str]) -> tuple[Layout, np.ndarray]:
    """A layout with no entry for these columns' terms, or for these covariates.

    A curve stays with no levels, so that its form and its sd can be reported. What the missing entries added
    to the sample's average goes into the intercept, the slopes and the time curves. Those would otherwise be
    the reference level's, which is one respondent's.

    Returns:
        The layout, and the matrix that takes the old effects to the new, shaped (new effect, old effect).
    """
    terms, rows, entries = [], {}, np.eye(layout.size)
    for term in layout.terms:
        own = entries[layout.entries[term.name]]
        if term.name == COVARIATES:
            kept = ~np.isin(layout.covariates.names, covariates)
            term, own = _some_covariates(layout, kept), own[kept]
        elif column_of(term) in columns:
            if term.multiplier or not isinstance(term, CurveTerm):
                continue
            no_levels = Levels(term.main.levels.name, (), np.zeros(0))
            term, own = CurveTerm(term.name, OverNames(term.main.curve, no_levels)), own[:0]
        terms.append(term)
        rows[term.name] = own.copy()

    is_missing, average = ~np.vstack(list(rows.values())).any(0), average_surface(layout)
    rows[SLOPES] += layout.plane.scale[:, None] * average.plane * is_missing
    for time, values in average.values.items():
        mean = layout.axes[time].mean @ values * is_missing
        curve = values * is_missing - mean
        rows[INTERCEPT] += mean
        if time in [term.name for term in layout.time_terms]:
            rows[time] += curve
        elif curve.any() or average.slope(time)[is_missing].any():
            terms.append(_part_of_a_time(layout, f"{in_words(columns)} by {time}", time))
            rows[terms[-1].name] = curve
    smaller = replace(layout, terms=tuple(terms), withheld=tuple(columns))
    return smaller, layout.in_predictors(np.vstack(list(rows.values())))


def _some_covariates(layout: Layout, kept: np.ndarray) -> Term:
    term, main = layout[COVARIATES], layout.covariates
    names = tuple(name for name, yes in zip(main.names, kept, strict=True) if yes)
    folds = {
        time: Fold(fold.slope[kept], fold.curve[:, kept], fold.time_only[kept])
        for time, fold in term.folds.items()
    }
    return replace(term, main=Covariates(names, main.centre[kept], main.scale[kept]), folds=folds)


def _part_of_a_time(layout: Layout, name: str, time: str) -> Term:
    """A term whose entries add to the levels of a time that has no curve of its own."""
    levels = len(layout.axes[time])
    main = Covariates(tuple(map(str, range(levels))), np.zeros(levels), np.ones(levels))
    fold = Fold(np.zeros(levels), np.eye(levels), np.full(levels, time in layout.times))
    return Term(name, main, is_fitted=False, folds={time: fold})


def identification_without(
    identification: Identification, matrix: np.ndarray, renamed: Mapping[str, str]
) -> Identification:
    """The identification of matrix @ effects. A direction among private effects can hold each one's covariates.

    Args:
        renamed: The private column behind each covariate or varying slope whose description names its levels.
    """
    ambiguities = []
    for one in identification.ambiguities:
        directions = image(matrix, one.directions)
        if directions.size or not one.directions.size:
            ambiguities.append(_reworded(replace(one, directions=directions), renamed))
    return replace(
        identification,
        ambiguities=tuple(ambiguities),
        movable=image(matrix, identification.movable),
        cycle_sizes=np.linalg.solve(matrix @ matrix.T, matrix @ identification.cycle_sizes.T).T,
        cycle_steps=identification.cycle_steps @ matrix.T,
    )


def image(matrix: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Orthonormal columns that span matrix @ directions."""
    left, sizes, _ = np.linalg.svd(matrix @ directions, full_matrices=False)
    return left[:, sizes > ROUNDING]


def _reworded(one: Ambiguity, renamed: Mapping[str, str]) -> Ambiguity:
    named = [name for name in renamed if name in one.terms or repr(name) in one.subject]
    if not named or one.subject == TREND:
        return one
    terms = tuple(dict.fromkeys(renamed.get(name, name) for name in (*one.terms, *named)))
    subject = in_words(map(repr, terms))
    text = f"The data leave part of the effects of {subject} free. Results say what they rest on."
    is_separation = one.text == about_separation(one.subject)
    return replace(
        one, subject=subject, terms=terms, text=about_separation(subject) if is_separation else text
    )
