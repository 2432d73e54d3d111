"""The variants of a model that a sensitivity sweep fits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from apcstan.errors import ApcError
from apcstan.spec import priors as prior
from apcstan.spec.assumptions import zero_slope
from apcstan.spec.groups import Pooled
from apcstan.spec.priors import as_priors
from apcstan.spec.terms import AXES
from apcstan.spec.values import as_tuple
from apcstan.workflow.model import Model

# Ours, and those of Stegmueller's section 2.4: his own, Besag's, a perturbation, and Gelman's on the sd.
DEFAULT_PRIORS = {
    "default": "default",
    "stegmueller": "stegmueller",
    "gamma(1, 0.005)": prior.gamma(1, 0.005),
    "gamma(0.1, 0.1)": prior.gamma(0.1, 0.1),
    "uniform sd": prior.uniform(),
    "half-t sd": prior.half_t(),
}


@dataclass(frozen=True)
class Variant:
    """One change to the model, or an assumption to try on the baseline's draws."""

    kind: str
    name: str
    changes: Mapping[str, Any]


def variants(model: Model, priors: Any, terms: Any, cohort_widths: Any, assumptions: Any) -> list[Variant]:
    found = [Variant("baseline", "baseline", {})]
    own_priors = any(getattr(one, "prior", None) for one in (*model.curves, *model.by))
    for name, value in _named(DEFAULT_PRIORS if priors is None else priors):
        if as_priors(value) != model.priors or own_priors:
            found.append(Variant("priors", name, _with_priors(model, value)))
    for name, changes in _named(terms):
        if not isinstance(changes, Mapping):
            raise ApcError(
                f"terms takes named changes, as in {{'iid periods': {{'period': apc.iid('year')}}}}, not {changes!r}."
            )
        found.append(Variant("terms", name, changes))
    for width in as_tuple(cohort_widths):
        if model.cohort is None:
            raise ApcError("cohort_widths needs a model with a cohort term.")
        derived = replace(
            model.cohort,
            column=None,
            width=width,
            pool=_aligned(model.cohort.pool, model.cohort.origin, width),
        )
        found.append(Variant("cohort width", f"cohorts of {width:g}", {"cohort": derived}))
    if assumptions is None:
        assumptions = [zero_slope(axis) for axis in AXES] if len(model.time_terms) == 3 else []
    found += [Variant("assumption", name, {"identify": value}) for name, value in _named(assumptions)]
    names = [variant.name for variant in found]
    for name in names:
        if names.count(name) > 1:
            raise ApcError(f"Two variants are called {name!r}. Name them, by passing a dict.")
    return found


def _named(values: Any) -> list[tuple[str, Any]]:
    if isinstance(values, Mapping):
        return [(str(name), value) for name, value in values.items()]

    def name(value: Any) -> str:
        if isinstance(value, Mapping):
            return "; ".join(f"{key}: {change}" for key, change in value.items())
        return "; ".join(map(str, as_tuple(value)))

    return [(name(value), value) for value in as_tuple(values)]


def _with_priors(model: Model, value: Any) -> dict[str, Any]:
    """A term's own prior would hide the change, so it goes too."""
    chosen = replace(as_priors(model.priors), sd=value) if isinstance(value, prior.SdPrior) else value
    changes: dict[str, Any] = {axis: replace(curve, prior=None) for axis, curve in model.time_terms.items()}
    changes["terms"] = [replace(curve, prior=None) for curve in model.terms]
    changes["varying"] = [replace(slope, curve=replace(slope.curve, prior=None)) for slope in model.varying]
    changes["by"] = [replace(one, prior=None) if isinstance(one, Pooled) else one for one in model.by]
    return changes | {"priors": chosen}


def _aligned(pool: tuple[float | None, float | None], origin: float, width: float) -> Any:
    return tuple(None if end is None else origin + (end - origin) // width * width for end in pool)
