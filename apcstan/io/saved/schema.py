"""The format: a fit as plain values and arrays, and back. docs/format.md describes every key.

The keys are the format, and the classes are not: those can change, as long as these functions follow.
"""

from dataclasses import replace
from typing import Any

import pandas as pd

from apcstan.data.bands import Bands
from apcstan.data.coding import Coding, Factor, Recipe
from apcstan.data.columns import is_categorical
from apcstan.data.incomplete import Incomplete
from apcstan.data.times import Rounding, Times
from apcstan.estimands.context import Context
from apcstan.estimands.dispersion import Dispersion
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.population import Population, is_safe_to_keep, merged_rows
from apcstan.estimands.public import to_write
from apcstan.families import FAMILIES
from apcstan.io import toml
from apcstan.io.saved import estimates, groups, terms
from apcstan.io.saved.terms import Json, hashable
from apcstan.model.identification import Ambiguity, Identification
from apcstan.model.layout import Layout
from apcstan.spec.model import Specification
from apcstan.spec.terms import AXES


def describe(fit: FittedModel, rows: bool) -> Json:
    return _describe(to_write(fit, rows), rows)


def _describe(fit: FittedModel, rows: bool) -> Json:
    context, layout = fit.context, fit.context.layout
    by_term = zip(layout.terms, estimates.effects_by_term(fit), strict=True)
    cells, found = fit.cells, context.dispersion
    if fit.frames and all(is_safe_to_keep(context, frame) for frame in fit.frames):
        cells = tuple(merged_rows(context, frame) for frame in fit.frames)
    return {
        "model": toml.as_table(context.spec),
        "data": {
            "rows": context.rows,
            "dropped": context.dropped,
            "missing_by_column": context.incomplete.by_column,
            "lost_periods": context.incomplete.lost_periods,
            "columns": context.columns,
            "categories": context.categories,
            "last_period": context.last_period,
            "sha256": context.data_hashes,
            "outcome_sha256": context.outcome_hash,
            "dispersion": found and [found.scale, found.df, found.p, found.remedy],
        },
        "coding": _describe_coding(context.coding),
        "times": _describe_times(context.times),
        "axes": terms.describe_axes(layout),
        "predictors": layout.predictors,
        "terms": [terms.describe_term(term) | {"effects": effects} for term, effects in by_term],
        "withheld": layout.withheld,
        "identification": _describe_identification(context.identification),
        **estimates.describe_estimates(fit),
        "groups": groups.describe_groups(fit),
        "parts": [_describe(part, rows) for part in fit.parts],
        "cells": [] if rows else [_describe_frame(one.frame) | {"weight": one.weight} for one in cells],
        "rows": [_describe_frame(frame) for frame in fit.frames] if rows else [],
    }


def rebuild(saved: Json) -> FittedModel:
    spec, data = Specification(**toml.model_arguments(saved["model"], "a saved model")), saved["data"]
    axes = terms.rebuild_axes(saved["axes"])
    layout = Layout(
        terms=tuple(terms.rebuild_term(term, axes) for term in saved["terms"]),
        axes=axes,
        predictors=hashable(saved["predictors"]),
        has_cutpoints=FAMILIES[spec.family].has_cutpoints,
        withheld=tuple(saved["withheld"]),
    )
    of_groups, departures = groups.rebuild_groups(saved["groups"])
    context = Context(
        **of_groups,
        spec=spec,
        layout=layout,
        identification=_rebuild_identification(saved["identification"]),
        coding=_rebuild_coding(saved["coding"]),
        times=_rebuild_times(saved["times"], spec),
        rows=data["rows"],
        dropped=data["dropped"],
        incomplete=Incomplete(hashable(data["missing_by_column"]), tuple(data["lost_periods"])),
        categories=hashable(data["categories"]),
        last_period=data["last_period"],
        columns=tuple(data["columns"]),
        data_hashes=tuple(data["sha256"]),
        outcome_hash=data["outcome_sha256"],
        dispersion=data["dispersion"] and Dispersion(*data["dispersion"]),
    )
    distribution, method = estimates.rebuild_estimates(saved)
    cells = tuple(Population.of(_rebuild_frame(one), one["weight"]) for one in saved["cells"])
    frames, parts = tuple(map(_rebuild_frame, saved["rows"])), tuple(map(rebuild, saved["parts"]))
    return FittedModel(context, replace(distribution, departures=departures), method, frames, cells, parts)


def _describe_coding(coding: Coding) -> Json:
    covariates = [
        {
            "name": name,
            "inputs": recipe.inputs,
            "factors": [
                {"expression": f.expression, "levels": f.levels, "codes": f.codes} for f in recipe.factors
            ],
            "needs_other_rows": recipe.needs_other_rows,
        }
        for name, recipe in coding.recipes.items()
    ]
    return {
        "outcome": coding.outcome,
        "outcome_inputs": coding.outcome_inputs,
        "inputs": coding.inputs,
        "covariates": covariates,
        "rescalings": list(coding.rescalings.items()),
        "statistics": list(coding.statistics.items()),
    }


def _rebuild_coding(saved: Json) -> Coding:
    recipes = {}
    for one in saved["covariates"]:
        factors = tuple(
            Factor(f["expression"], hashable(f["levels"]), tuple(f["codes"])) for f in one["factors"]
        )
        recipes[one["name"]] = Recipe(tuple(one["inputs"]), factors, one["needs_other_rows"])
    return Coding(
        outcome=saved["outcome"],
        outcome_inputs=tuple(saved["outcome_inputs"]),
        inputs=tuple(saved["inputs"]),
        recipes=recipes,
        rescalings={call: (centre, scale) for call, (centre, scale) in saved["rescalings"]},
        statistics=dict(saved["statistics"]),
    )


def _describe_times(times: Times) -> Json:
    names = ("columns", "first", "decimals", "cohort_groups", "cohorts_by_middle", "cohort_offsets", "dated")
    rounding = times.rounding
    return {name: getattr(times, name) for name in names} | {
        "bands": {time: [own.lower, own.widths, own.offsets] for time, own in times.bands.items()},
        "rounding": rounding and [rounding.origin, rounding.step, rounding.offset],
    }


def _rebuild_times(saved: Json, spec: Specification) -> Times:
    return Times(
        columns=saved["columns"],
        groupings={time: getattr(spec, time) for time in AXES},
        first=saved["first"],
        decimals=saved["decimals"],
        cohort_groups=tuple(saved["cohort_groups"]),
        cohorts_by_middle=saved["cohorts_by_middle"],
        cohort_offsets=saved["cohort_offsets"] and tuple(saved["cohort_offsets"]),
        dated=tuple(saved["dated"]),
        bands={time: Bands(*map(tuple, own)) for time, own in saved["bands"].items()},
        rounding=saved["rounding"] and Rounding(*saved["rounding"]),
    )


def _describe_identification(identification: Identification) -> Json:
    names = ("subject", "terms", "settled_by", "directions", "text", "is_exact")
    return {
        "trend": identification.trend,
        "ambiguities": [{name: getattr(one, name) for name in names} for one in identification.ambiguities],
        "movable": identification.movable,
        "overidentifying": identification.overidentifying,
        "cycle_sizes": identification.cycle_sizes,
        "cycle_steps": identification.cycle_steps,
    }


def _rebuild_identification(saved: Json) -> Identification:
    ambiguities = tuple(Ambiguity(**one | {"terms": tuple(one["terms"])}) for one in saved["ambiguities"])
    fields: Json = saved | {"ambiguities": ambiguities}
    return Identification(**fields)


def _describe_frame(frame: pd.DataFrame) -> Json:
    columns: list[Json] = []
    for name, column in frame.items():
        if is_categorical(column):
            labels = {"labels": column.cat.categories.tolist(), "ordered": column.cat.ordered}
            columns.append({"name": name, "values": column.cat.codes.to_numpy(), **labels})
        else:
            columns.append({"name": name, "values": column.to_numpy()})
    index = frame.index.to_numpy() if frame.index.dtype.kind in "iu" else frame.index.tolist()
    return {"index": index, "columns": columns}


def _rebuild_frame(saved: Json) -> pd.DataFrame:
    def values(column: Json) -> Any:
        if "labels" not in column:
            return column["values"]
        return pd.Categorical.from_codes(
            column["values"], list(hashable(column["labels"])), column["ordered"]
        )

    index = list(hashable(saved["index"])) if isinstance(saved["index"], list) else saved["index"]
    return pd.DataFrame(
        {column["name"]: values(column) for column in saved["columns"]}, index=pd.Index(index)
    )
