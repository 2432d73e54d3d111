"""The part of the format that holds the state of each term. See docs/format.md."""

from typing import Any

import numpy as np

from apcstan.data.axis import Levels, TimeAxis
from apcstan.io import toml
from apcstan.model.layout import Layout
from apcstan.model.mappers import (
    Constant,
    Covariates,
    CurveMapper,
    Mapper,
    OverFunctions,
    OverNames,
    OverNumbers,
    OverTime,
    Plane,
)
from apcstan.model.multipliers import Membership, Multiplier, Number
from apcstan.model.term import CurveTerm, Fold, Term

Json = dict[str, Any]
CURVES: dict[str, type[CurveMapper]] = {
    "time": OverTime,
    "numbers": OverNumbers,
    "names": OverNames,
    "functions": OverFunctions,
}


def describe_axes(layout: Layout) -> Json:
    return {
        time: {
            "levels": axis.labels,
            "weights": axis.weights,
            "width": axis.width,
            "open_ends": axis.open_ends,
            "grid_cells": axis.grid_cells,
            "phases": axis.phases,
            "offsets": axis.offsets,
            "margin": axis.margin,
        }
        for time, axis in layout.axes.items()
    }


def rebuild_axes(saved: Json) -> dict[str, TimeAxis]:
    return {
        time: TimeAxis(
            time,
            tuple(axis["levels"]),
            axis["weights"],
            axis["width"],
            tuple(axis["open_ends"]),
            axis["grid_cells"],
            axis["phases"].astype(int),
            axis["offsets"],
            axis["margin"],
        )
        for time, axis in saved.items()
    }


def describe_term(term: Term) -> Json:
    folds = {
        time: {"slope": fold.slope, "curve": fold.curve, "time_only": fold.time_only}
        for time, fold in term.folds.items()
    }
    return {
        "name": term.name,
        **_describe_main(term.main),
        "multiplier": term.multiplier and _describe_multiplier(term.multiplier),
        "is_fitted": term.is_fitted,
        "adds_to_times": folds,
    }


def rebuild_term(saved: Json, axes: dict[str, TimeAxis]) -> Term:
    folds = {
        time: Fold(fold["slope"], fold["curve"], fold["time_only"].astype(bool))
        for time, fold in saved["adds_to_times"].items()
    }
    main, multiplier = (
        _rebuild_main(saved, axes),
        saved["multiplier"] and _rebuild_multiplier(saved["multiplier"]),
    )
    if isinstance(main, CurveMapper):
        return CurveTerm(saved["name"], main, multiplier, saved["is_fitted"], folds)
    return Term(saved["name"], main, multiplier, saved["is_fitted"], folds)


def _describe_main(main: Mapper) -> Json:
    match main:
        case Covariates(names, centre, scale):
            return {"over": "covariates", "names": names, "centre": centre, "scale": scale}
        case Plane(centre, scale):
            return {"over": "plane", "centre": centre, "scale": scale}
        case CurveMapper(curve, levels, detrended, on_lattice):
            own: Json = (
                {} if isinstance(main, OverTime) else {"levels": levels.labels, "weights": levels.weights}
            )
            if isinstance(main, OverFunctions):
                own["support"] = main.support
            return {
                "over": next(name for name, kind in CURVES.items() if type(main) is kind),
                "of": levels.name,
                "curve": toml.as_table(curve),
                "detrended": detrended,
                "on_lattice": on_lattice,
                **own,
            }
    return {"over": "constant"}


def _rebuild_main(saved: Json, axes: dict[str, TimeAxis]) -> Mapper:
    match saved["over"]:
        case "constant":
            return Constant()
        case "covariates":
            return Covariates(tuple(saved["names"]), saved["centre"], saved["scale"])
        case "plane":
            return Plane(saved["centre"], saved["scale"])
    is_time = saved["over"] == "time"
    levels = (
        axes[saved["of"]] if is_time else Levels(saved["of"], hashable(saved["levels"]), saved["weights"])
    )
    curve = toml.made(toml.curve_makers(), saved["curve"], "a saved term")
    if saved["over"] == "functions":
        return OverFunctions(curve, levels, saved["detrended"], saved["on_lattice"], saved["support"])
    return CURVES[saved["over"]](curve, levels, saved["detrended"], saved["on_lattice"])


def _describe_multiplier(multiplier: Multiplier) -> Json:
    if isinstance(multiplier, Number):
        return {"column": multiplier.column, "centre": multiplier.centre, "scale": multiplier.scale}
    reference = multiplier.groups.index(multiplier.reference)
    return {
        "column": multiplier.column,
        "groups": multiplier.groups,
        "reference": reference,
        "shares": multiplier.shares,
    }


def _rebuild_multiplier(saved: Json) -> Multiplier:
    if "groups" not in saved:
        return Number(saved["column"], saved["centre"], saved["scale"])
    groups = hashable(saved["groups"])
    return Membership(saved["column"], groups, groups[saved["reference"]], np.asarray(saved["shares"]))


def hashable(saved: list[Any]) -> tuple[Any, ...]:
    """JSON holds a label that is a tuple as a list."""
    return tuple(tuple(label) if isinstance(label, list) else label for label in saved)
