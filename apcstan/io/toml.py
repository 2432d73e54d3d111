"""A model as TOML holds it. Each table is a call of the function that its `kind` names."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, fields
from typing import Any

from apcstan.errors import ApcError, suggestion
from apcstan.spec import assumptions, priors
from apcstan.spec.assumptions import SLOPE, Convention, Restriction
from apcstan.spec.groups import Pooled, Separate, pooled, separate
from apcstan.spec.model import Specification
from apcstan.spec.priors import NAMED_PRIORS, CoefficientPrior, Priors, SdPrior
from apcstan.spec.terms import AXES, Curve, CurveOptions, Varying, omit
from apcstan.terms import constructors
from apcstan.terms.varying import varying


def _equal(
    term: str, levels: list[Any] | None = None, group: Any = None, category: Any = None
) -> Restriction:
    return assumptions.equal(term, *(levels or ()), group=group, category=category)


def _restriction(
    weights: list[list[Any]], value: float = 0, group: Any = None, category: Any = None
) -> Restriction:
    """Each weight is [term, level, weight], or [covariate, weight]."""
    keyed = {tuple(entry[:-1]) if len(entry) > 2 else entry[0]: entry[-1] for entry in weights}
    return assumptions.restriction(keyed, value, group=group, category=category)


Makers = dict[str, Callable[..., Any]]
PRIORS: Makers = {kind: getattr(priors, kind) for kind in (*priors.SD_PRIOR_KINDS, "normal", "flat")}
ASSUMPTIONS: Makers = {
    **{
        kind: getattr(assumptions, kind)
        for kind in ("no_assumption", "by_prior", "zero_slope", "slope", "fixed")
    },
    "equal": _equal,
    "restriction": _restriction,
}
AFTER_FITTING: Makers = ASSUMPTIONS | {
    "slope_prior": assumptions.slope_prior,
    "minimum_norm": assumptions.minimum_norm,
}
GROUPINGS: Makers = {"separate": separate, "pooled": pooled}
MODEL_KEYS = [field.name for field in fields(Specification)]


def curve_makers() -> Makers:
    return constructors() | {"omit": omit}


def check_keys(table: Any, known: Iterable[str], where: str) -> None:
    if not isinstance(table, Mapping):
        raise ApcError(f"{where} must be a table of keys and values, not {table!r}.")
    for key in table:
        if key not in known:
            raise ApcError(f"Unknown key {key!r} in {where}. {suggestion(key, known)}")


def call(function: Callable[..., Any], table: Any, where: str, *first: Any) -> Any:
    """Call a function with a table's keys as its arguments."""
    parameters = list(inspect.signature(function).parameters.values())[len(first) :]
    known = [p.name for p in parameters if p.kind is not p.VAR_KEYWORD]
    if function in curve_makers().values():
        known += CurveOptions.__annotations__
    elif function is varying:  # it passes on the arguments of whichever kind it is
        known += [name for maker in constructors().values() for name in _own_arguments(maker)]
    check_keys(table, known, where)
    for p in parameters:
        if p.default is p.empty and p.kind is not p.VAR_KEYWORD and p.name not in table:
            raise ApcError(f"{where} needs the key {p.name!r}.")
    arguments = dict(table)
    if "prior" in arguments:
        arguments["prior"] = made(PRIORS, arguments["prior"], f"the prior in {where}")
    if isinstance(arguments.get("pool"), list):  # TOML has no None
        arguments["pool"] = [None if end in (math.inf, -math.inf) else end for end in arguments["pool"]]
    return function(*first, **arguments)


def _own_arguments(maker: Callable[..., Curve]) -> dict[str, Any]:
    """Those of one kind of curve, such as a spline's knots, with their defaults."""
    parameters = inspect.signature(maker).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is not p.VAR_KEYWORD and p.name != "column"}


def made(makers: Makers, value: Any, where: str) -> Any:
    """From a table with a `kind`, or from the kind alone."""
    table = dict(value) if isinstance(value, Mapping) else {"kind": value}
    if "kind" not in table:
        raise ApcError(f"{where} needs a kind: one of {', '.join(makers)}.")
    kind = table.pop("kind")
    if not isinstance(kind, str) or kind not in makers:
        raise ApcError(f"Unknown kind {kind!r} in {where}. {suggestion(kind, makers)}")
    try:
        return call(makers[kind], table, where)
    except (TypeError, IndexError, KeyError) as error:
        raise ApcError(f"A value in {where} has the wrong type: {error}.") from error


def many(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def priors_from(value: Any) -> Any:
    if isinstance(value, str) and value not in PRIORS:
        return value
    if not isinstance(value, Mapping) or "kind" in value:
        return made(PRIORS, value, "[priors]")
    check_keys(value, [field.name for field in fields(Priors)], "[priors]")
    own = {key: made(PRIORS, item, f"priors.{key}") for key, item in value.items() if key != "covariates"}
    covariates = value.get("covariates", {})
    check_keys(covariates, covariates, "priors.covariates")
    return Priors(
        **own,
        covariates={name: made(PRIORS, item, f"the prior for {name!r}") for name, item in covariates.items()},
    )


def model_arguments(table: Mapping[str, Any], where: str) -> dict[str, Any]:
    """The arguments of `Model` that a table gives."""
    check_keys(table, MODEL_KEYS, where)
    readers: Makers = {
        **{
            axis: lambda value, axis=axis: (
                None if value == "none" else made(curve_makers(), value, f"[{axis}]")
            )
            for axis in AXES
        },
        "varying": lambda value: [call(varying, item, "[[varying]]") for item in many(value)],
        "terms": lambda value: [made(curve_makers(), item, "[[terms]]") for item in many(value)],
        "by": lambda value: [
            one if isinstance(one, str) else made(GROUPINGS, one, "[[by]]") for one in many(value)
        ],
        "identify": lambda value: [made(ASSUMPTIONS, item, "identify") for item in many(value)],
        "priors": priors_from,
    }
    return {key: readers[key](value) if key in readers else value for key, value in table.items()}


def as_table(value: Any) -> Any:
    """The reverse of `model_arguments`, leaving out whatever has its default."""
    match value:
        case SdPrior(kind, scale, shape):
            names = list(inspect.signature(PRIORS[kind]).parameters)
            given = dict(zip(reversed(names), (scale, shape), strict=False))
            return {"kind": kind} | {name: given[name] for name in names if given[name] is not None}
        case CoefficientPrior(sd, mean):
            return "flat" if sd == math.inf else {"kind": "normal", "mean": mean} | ({"sd": sd} if sd else {})
        case Priors() if value in NAMED_PRIORS.values():
            return next(name for name, named in NAMED_PRIORS.items() if named == value)
        case Convention(kind):
            return kind
        case Restriction():
            scope = {
                name: as_table(x)
                for name, x in (("group", value.group), ("category", value.category))
                if x is not None
            }
            if not value.weights:
                return {"kind": "equal", "term": value.term, "levels": as_table(value.levels)} | scope
            if len(value.weights) == 1 and value.weights[0][1:] == (SLOPE, 1):
                return {"kind": "slope", "term": value.weights[0][0], "value": value.value} | scope
            weights = [[as_table(part) for part in entry if part is not None] for entry in value.weights]
            return {"kind": "restriction", "weights": weights, "value": value.value} | scope
        case Curve():
            return _curve_table(value)
        case Varying():
            curve = {
                name: item
                for name, item in _curve_table(value.curve).items()
                if (name, item) != ("kind", "rw2")
            }
            over = {} if value.over == "period" else {"over": value.over}
            reference = {} if value.reference is None else {"reference": as_table(value.reference)}
            return {"column": value.column} | over | curve | reference
        case Separate():
            return {"kind": "separate"} | _changed_fields(value)
        case Pooled():
            return {"kind": "pooled"} | _changed_fields(value)
        case Specification() | Priors():
            return _changed_fields(value)
        case tuple() | list():
            return [as_table(item) for item in value]
        case dict():
            return {key: as_table(item) for key, item in value.items()}
    value = value.item() if hasattr(value, "item") else value
    return value if isinstance(value, str | float | int | None) else str(value)


def _changed_fields(value: Any) -> dict[str, Any]:
    changed = [f.name for f in fields(value) if f.default is MISSING or getattr(value, f.name) != f.default]
    return {name: as_table(getattr(value, name)) for name in changed}


def _curve_table(curve: Curve) -> dict[str, Any]:
    table = {"kind": curve.kind} | {
        name: item for name, item in _changed_fields(curve).items() if name != "structure"
    }
    for name, default in _own_arguments(curve_makers()[curve.kind]).items():
        if getattr(curve.structure, name) != default:
            table[name] = as_table(getattr(curve.structure, name))
    if "pool" in table:  # TOML has no None
        table["pool"] = [
            sign * math.inf if end is None else end for sign, end in zip((-1, 1), table["pool"], strict=True)
        ]
    return table
