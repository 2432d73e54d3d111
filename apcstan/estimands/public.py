"""A fit as it may be shared: with no respondent's id, effect or value.

Saved fits, reports, bundles and tables for publication are all written from `public(fit)`.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from apcstan.data.coarse import FEWEST_ALIKE, is_coarse, outer_ends
from apcstan.data.columns import is_categorical
from apcstan.errors import ApcError
from apcstan.estimands.context import Context
from apcstan.estimands.findings import Findings
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.normal import Normal
from apcstan.estimands.posterior import Posterior
from apcstan.estimands.provenance import Provenance
from apcstan.estimands.sampled import with_convergence
from apcstan.model import privacy
from apcstan.model.mappers import OverNames
from apcstan.model.withhold import identification_without, layout_without
from apcstan.spec.priors import as_priors


def to_write[AnyFit: FittedModel](fit: AnyFit, rows: bool) -> AnyFit:
    """What goes into a file: the whole fit if its `rows` were asked for, and otherwise the public one."""
    if rows:
        return fit
    for frame in fit.frames[:1]:
        _refuse_exact_times(fit.context, frame)
    return public(fit)


def _refuse_exact_times(context: Context, frame: pd.DataFrame) -> None:
    """A time's curve can't be withheld, and has a level for each of its values."""
    people, axes = privacy.respondents(context.spec, frame), context.times.place(frame)
    for time in dict.fromkeys(term.time for term in context.layout.curves if term.time):
        values = axes[time].grouped
        sizes = np.bincount(np.unique(values, return_inverse=True)[1], people)
        if (
            len(sizes) > privacy.MANY_LEVELS
            and np.median(sizes) < FEWEST_ALIKE
            and not is_coarse(values, people)
        ):
            raise ApcError(
                f"{context.times.columns.get(time, time)!r} has {len(sizes):,} levels, and most are the exact "
                f"{time} of one or a few respondents, which the file would list. Group them, as with width=1, "
                "or pass rows=True."
            )


def public[AnyFit: FittedModel](fit: AnyFit) -> AnyFit:
    """The fit without its private columns' levels and effects, or the extremes of its continuous columns.

    Any `frames` stay, for the caller to aggregate or leave out.
    """
    context = fit.context
    if not fit.frames:
        return without_columns(fit, _private_in_format_1(context))
    frame = fit.frames[0]
    columns = privacy.private_columns(context.spec, context.layout, context.coding, frame)
    return without_columns(replace(fit, context=_without_extremes(context, frame)), columns)


def without_columns[AnyFit: FittedModel](fit: AnyFit, columns: list[str]) -> AnyFit:
    """The fit with nothing left of these columns' terms but the sds that their levels share."""
    old = fit.context
    if not columns or old.layout.withheld:
        return fit
    dummies = {
        name: column
        for column in columns
        for frame in fit.frames[:1]
        for name in privacy.dummies(old.layout, old.coding, frame, column)
    }
    slopes = {term.name: column for column in columns for term in old.layout.varying(column)}
    curves = {term.name: str(privacy.column_of(term)) for term in old.layout.other_terms}
    column_of = dummies | slopes | {name: column for name, column in curves.items() if column in columns}
    _refuse_named_levels(old, column_of)
    layout, matrix = layout_without(old.layout, columns, list(dummies))
    recipes = {name: recipe for name, recipe in old.coding.recipes.items() if name not in dummies}
    context = replace(
        old,
        layout=layout,
        identification=identification_without(old.identification, matrix, dummies | slopes),
        coding=replace(old.coding, recipes=recipes, evaluate=None),
    )
    if isinstance(fit.distribution, Posterior) and isinstance(fit.method, Provenance):
        own_sds = [name for name in slopes if not old.layout.curve(name).main.curve.sd_name]
        posterior = _mapped_draws(fit.distribution, matrix, own_sds)
        posterior = _with_convergence_by_set(context, posterior, fit.method.is_approximate)
        return replace(fit, context=context, distribution=posterior, cells=())
    assert isinstance(fit.distribution, Normal) and isinstance(fit.method, Findings)
    findings = fit.method
    if missing := findings.no_estimate:
        missing = {column_of.get(name, name): [] if name in column_of else at for name, at in missing.items()}
        findings = replace(findings, no_estimate=missing)
    normal = _mapped_estimate(fit.distribution, matrix)
    return replace(fit, context=context, distribution=normal, method=findings, cells=())


def _private_in_format_1(context: Context) -> list[str]:
    """A fit with no rows is public already, unless it came from format 1. Then a level's size is the average."""
    spec, found = context.spec, []
    if spec.conventions == 1 and not (spec.size_column or spec.counts):
        for term in context.layout.other_terms:
            count = len(term.main.levels)
            is_small = count and privacy.are_respondents(np.full(count, context.rows / count))
            if isinstance(term.main, OverNames) and is_small and term.main.curve.private is None:
                found.append(term.main.levels.name)
    return found


def _refuse_named_levels(context: Context, column_of: dict[str, str]) -> None:
    """The specification is written whole, so it must name no private level.

    Args:
        column_of: The private column behind each term or covariate that has one.
    """
    spec, covariates = context.spec, context.layout.covariates.names
    named = [name for name in (*as_priors(spec.priors).covariates, *spec.shared) if name in covariates]
    for one in spec.restrictions:
        named += [str(one.term)] if one.levels or one.group is not None else []
        named += [name for name, _, _ in one.weights]
    for slope in spec.varying:
        if slope.reference is not None:
            named += [term.name for term in context.layout.varying(slope.column)]
    if columns := [column_of[name] for name in named if name in column_of]:
        raise ApcError(
            f"The model names a level of {columns[0]!r} in a restriction, prior or reference, but that column "
            "is private. Take the level out of the model, give its term private=False, or pass rows=True."
        )


def _mapped_draws(posterior: Posterior, matrix: np.ndarray, own_sds: list[str]) -> Posterior:
    """Draws of matrix @ effects. `own_sds` are the private terms that have an sd for each level."""
    kept = [place for place, block in enumerate(posterior.blocks) if block.curves[0].term not in own_sds]
    blocks = tuple(posterior.blocks[place] for place in kept)
    smoothed = posterior.smoothed and _mapped_estimate(posterior.smoothed, matrix)
    effects, sds = posterior.effects @ matrix.T, posterior.sds[..., kept]
    return replace(posterior, effects=effects, sds=sds, blocks=blocks, smoothed=smoothed)


def _with_convergence_by_set(context: Context, posterior: Posterior, is_approximate: bool) -> Posterior:
    """R-hat and ESS of the summary's remaining rows."""
    each = []
    for chains in np.split(np.arange(len(posterior.effects)), context.sets):
        parameters = {name: draws[chains] for name, draws in posterior.parameters.items()}
        own = replace(
            posterior, effects=posterior.effects[chains], sds=posterior.sds[chains], parameters=parameters
        )
        each.append(with_convergence(context, own, is_approximate))
    return replace(posterior, convergence=Posterior.pooled(each).convergence)


def _mapped_estimate(normal: Normal, matrix: np.ndarray) -> Normal:
    """The estimate of matrix @ effects. Its root is made anew, since the old one has a column for each level."""
    between_sets = normal.sets if normal.sets > 1 else 0
    within, between = np.hsplit(matrix @ normal.root, [normal.root.shape[1] - between_sets])
    root = np.hstack([np.linalg.qr(within.T).R.T, between])
    working = None if normal.working_root is None else np.linalg.qr((matrix @ normal.working_root).T).R.T
    sources = tuple((np.linalg.qr((matrix @ own).T).R.T, df) for own, df in normal.sources)
    return replace(normal, centre=matrix @ normal.centre, root=root, working_root=working, sources=sources)


def _without_extremes(context: Context, frame: pd.DataFrame) -> Context:
    """Blur what the fit noted of exact times, and make statistics such as income.max() NaN."""
    times, coding, people = context.times, context.coding, privacy.respondents(context.spec, frame)
    for time in times.columns:
        if not is_coarse(values := times.numbers(time, frame), people):
            times = replace(times, first=times.first | {time: outer_ends(values)[0]})
            if times.cohort_offsets:
                low, high = times.cohort_offsets
                times = replace(times, cohort_offsets=(float(np.floor(low)), float(np.ceil(high))))
            if time == "cohort" and times.cohort_groups:  # one open group, which holds any birth
                times = replace(times, cohort_groups=(np.inf,))
    continuous = [
        name
        for name in coding.inputs
        if not is_categorical(frame[name]) and not is_coarse(frame[name].to_numpy(float), people)
    ]
    extremes = [
        call
        for call in coding.statistics
        if re.search(r"\b(min|max)\(", call)
        and any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", call) for name in continuous)
    ]
    statistics = coding.statistics | dict.fromkeys(extremes, np.nan)
    return replace(context, times=times, coding=replace(coding, statistics=statistics))
