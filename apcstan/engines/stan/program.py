"""Render a model's Stan program. It depends on the model's structure alone, and holds no user's text."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2

from apcstan.model.design import Design
from apcstan.model.layout import COVARIATES, INTERCEPT, SLOPES, plane_of
from apcstan.model.rows import Lookup

PACKAGE = Path(__file__).parents[2]
# A wheel has stan/ and templates/ inside the package; a checkout has them beside it.
RESOURCES = PACKAGE if (PACKAGE / "templates").is_dir() else PACKAGE.parent


@dataclass(frozen=True)
class StanTerm:
    name: str  # in the program
    term: str  # in the layout
    shape: str  # how templates/terms.stan.j2 writes it
    title: str = ""  # of a curve's structure
    time: str | None = None


@dataclass(frozen=True)
class StanBlock:
    name: str
    has_sd: bool
    later: int  # blocks with an sd


@dataclass(frozen=True)
class StanTier:
    name: str
    blocks: list[StanBlock]


def stan_tiers(design: Design) -> list[StanTier]:
    """Those that are leaves."""
    found = []
    for number, leaves in enumerate(design.forest.tiers if design.forest else (), 1):
        has_sds = [True] * len(leaves.blocks) + [False] * bool(len(leaves.tier.coefficients.precision))
        blocks = [
            StanBlock(f"tier{number}_block{place}", has_sd, sum(has_sds[place:]))
            for place, has_sd in enumerate(has_sds, 1)
        ]
        found.append(StanTier(f"tier{number}", blocks))
    return found


def stan_terms(design: Design) -> list[StanTerm]:
    layout = design.layout
    terms = [StanTerm("intercept", INTERCEPT, "intercept")]
    if layout[COVARIATES].size:
        terms.append(StanTerm("beta", COVARIATES, "covariates"))
    if design.spec.time_terms and not design.spec.by_prior:
        terms.append(StanTerm("slopes", SLOPES, "slopes"))
    curves = [(term.name, "time", term) for term in layout.time_terms]
    curves += [(f"varying{number}", "varying", term) for number, term in enumerate(layout.varying(), 1)]
    for number, term in enumerate(layout.other_terms, 1):
        is_lookup = isinstance(design.rows.parts[term.name], Lookup)
        curves.append((f"term{number}", "other" if is_lookup else "columns", term))
    terms += [
        StanTerm(name, term.name, shape, term.main.curve.structure.title, term.time)
        for name, shape, term in curves
    ]
    planes = [name for name in map(plane_of, layout.multipliers) if layout[name].is_fitted]
    return terms + [StanTerm(f"plane{number}", name, "columns") for number, name in enumerate(planes, 1)]


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader([RESOURCES / "templates", RESOURCES / "stan"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(design: Design) -> str:
    template = _templates().get_template("program.stan.j2")
    family = design.family
    return template.render(
        terms=stan_terms(design),
        groups=stan_tiers(design) if design.tiers else None,
        family_file=family.template,
        parameters=list(family.parameters),
        censored=bool(family.censored),
    )
