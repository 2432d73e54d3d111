"""A fit as it may be shared: with no respondent's id, effect or value.

Saved fits, reports, bundles and tables for publication are all written from `public(fit)`.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from apcstan.data.coarse import FEWEST_ALIKE, is_coarse, outer_ends
from apcstan.data.columns import is_categorical
from apcstan.errors import ApcError, in_words
from apcstan.estimands.context import Context
from apcstan.estimands.findings import Findings
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.normal import Normal
from apcstan.estimands.posterior import Posterior
from apcstan.estimands.provenance import Provenance
from apcstan.estimands.sampled import with_convergence_by_set
from apcstan.model import privacy
from apcstan.model.mappers import OverNames
from apcstan.model.tiers import Role, Tier
from apcstan.model.withhold import identification_without, layout_without
from apcstan.spec.groups import Separate
from apcstan.spec.priors import as_priors


def to_write[AnyFit: FittedModel](fit: AnyFit, rows: bool) -> AnyFit:
    """What goes into a file: the whole fit if its `rows` were asked for, and otherwise the public one."""
    if rows:
        return fit
    for frame in fit.frames[:1]:
        _refuse_exact_times(fit.context, frame)
        _refuse_respondents_as_groups(fit, frame)
    return public(fit)


def _refuse_respondents_as_groups(fit: FittedModel, frame: pd.DataFrame) -> None:
    """Separate groups can't be withheld, since nothing would be left."""
    spec = fit.context.spec
    columns = [one.column for one in spec.by if isinstance(one, Separate)]
    if columns and privacy.are_respondents(privacy.sizes_of_groups(spec, frame, columns)):
        raise ApcError(
            f"Most groups of {in_words(map(repr, columns))} have only a few respondents, whose effects the file "
            "would list. Pool the groups, or pass rows=True."
        )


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
    if fit.parts:
        context = _without_extremes(context, fit.frames[0]) if fit.frames else context
        return _with_parts(replace(fit, context=context), [public(part) for part in fit.parts])
    if not fit.frames:
        return without_columns(fit, _private_in_format_1(context))
    frame = fit.frames[0]
    columns = privacy.private_columns(context.spec, context.layout, context.coding, frame)
    columns = list(
        dict.fromkeys([*columns, *context.private, *(tier.name for tier in context.tiers if tier.private)])
    )
    return without_columns(replace(fit, context=_without_extremes(context, frame)), columns)


def _with_parts[AnyFit: FittedModel](fit: AnyFit, parts: list[FittedModel]) -> AnyFit:
    """A column that is private in one separate group is so in all."""
    withheld = list(dict.fromkeys(name for part in parts for name in part.context.layout.withheld))
    layout = replace(fit.context.layout, withheld=tuple(withheld))
    parts = [without_columns(part, withheld) for part in parts]
    cells = () if withheld else fit.cells
    return replace(fit, context=replace(fit.context, layout=layout), parts=tuple(parts), cells=cells)


def _without_tiers[AnyFit: FittedModel](fit: AnyFit, names: list[str]) -> AnyFit:
    """If pooled groups are private, the groups that they lie within go too."""
    context = fit.context
    if not any(tier.name in names for tier in context.tiers):
        return fit
    if any(getattr(one, "neighbours", None) and one.column in names for one in context.spec.by):
        raise ApcError(
            "The neighbours name groups that are private. Give them private=False, or pass rows=True."
        )
    keeps_groups = not set(names) & set(context.spec.group_columns)
    tiers = tuple(t for t in context.tiers if t.name not in names and (keeps_groups or t.role == Role.TERM))
    context = replace(context, tiers=tiers, populations=context.populations if keeps_groups else None)
    departures = {tier.name: fit.distribution.departures[tier.name] for tier in tiers}
    return replace(fit, context=context, distribution=replace(fit.distribution, departures=departures))


def without_columns[AnyFit: FittedModel](fit: AnyFit, columns: list[str]) -> AnyFit:
    """The fit with nothing left of these columns' terms but the sds that their levels share."""
    if not columns or fit.context.layout.withheld:
        return fit
    if fit.parts:
        return _with_parts(fit, [without_columns(part, columns) for part in fit.parts])
    fit = _without_tiers(fit, columns)
    old = fit.context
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
    if old.tiers and layout.size < old.layout.size:
        if old.spec.common:
            raise ApcError(
                f"The private {in_words(map(repr, columns))} can't be left out of groups with common terms. Give "
                "it private=False, or pass rows=True."
            )
        old = replace(old, tiers=tuple(_mapped_tier(tier, matrix) for tier in old.tiers))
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
        posterior = with_convergence_by_set(context, posterior, fit.method.is_approximate)
        return replace(fit, context=context, distribution=posterior, cells=())
    assert isinstance(fit.distribution, Normal) and isinstance(fit.method, Findings)
    findings = fit.method
    if missing := findings.no_estimate:
        missing = {column_of.get(name, name): [] if name in column_of else at for name, at in missing.items()}
        findings = replace(findings, no_estimate=missing)
    normal = _mapped_estimate(fit.distribution, matrix)
    return replace(fit, context=context, distribution=normal, method=findings, cells=())


def _mapped_tier(tier: Tier, matrix: np.ndarray) -> Tier:
    coefficients = replace(tier.coefficients, origin=np.zeros(len(matrix)), basis=matrix @ tier.basis)
    return replace(tier, coefficients=coefficients)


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
    kept = [
        place
        for place, block in enumerate(posterior.blocks)
        if not (block.curves and block.curves[0].term in own_sds)
    ]
    blocks = tuple(posterior.blocks[place] for place in kept)
    smoothed = posterior.smoothed and _mapped_estimate(posterior.smoothed, matrix)
    effects, sds = posterior.effects @ matrix.T, posterior.sds[..., kept]
    return replace(posterior, effects=effects, sds=sds, blocks=blocks, smoothed=smoothed)


def _mapped_estimate(normal: Normal, matrix: np.ndarray) -> Normal:
    """The estimate of matrix @ effects. Its root is made anew, since the old one has a column for each level."""
    if normal.departures:  # whose columns must stay those of the root
        return normal.restacked(normal.stacked() @ matrix.T)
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
