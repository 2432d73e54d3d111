"""What the report's equations and methods paragraph need to know of the model as it was fitted."""

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from apcstan.errors import in_words
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.posterior import Posterior
from apcstan.families.base import Family
from apcstan.model.coefficients import Block
from apcstan.model.layout import Layout
from apcstan.model.priors import WEAK_SD, scaled_sd_prior
from apcstan.model.term import CurveTerm
from apcstan.spec.priors import Priors, SdPrior, as_priors
from apcstan.spec.structure import Symbols, symbol
from apcstan.spec.terms import Curve


@dataclass(frozen=True)
class Effect:
    """One curve in the predictor.

    Attributes:
        letter, index: Its symbol: f for a time, g for a varying slope and h for another term, and a subscript.
        shape: Its structure in words, once maximum likelihood has dropped any penalty.
        equation: Of that structure, as HTML.
        has_constant: Whether it carries the mean of its varying slope.
        uneven: Whether its equation has steps of several lengths.
        unpenalised: Whether some of its coefficients take the prior on coefficients.
        prior: On its sd, with the scale settled, in the data's units.
        step_sd: Of its walk's steps, for an sd of 1; None if it has no walk.
    """

    term: CurveTerm
    letter: str
    index: str
    shape: str
    equation: Markup
    has_constant: bool
    uneven: bool
    unpenalised: bool
    prior: SdPrior | None
    step_sd: float | None


@dataclass(frozen=True)
class Description:
    family: Family
    title: str  # of the family or, where separate groups differ, of each
    tiered: list[Curve]  # the terms that are fitted as tiers
    likelihood: Markup
    covariates: tuple[str, ...]
    withheld: list[str]  # the private columns that are in the formula, or have a varying slope
    slopes: list[str]  # the times that have a slope of their own in the predictor
    effects: list[Effect]
    priors: Priors
    default_scale: float  # of the prior on a family's hyperparameter, as a multiple of its typical value
    large_effect: float | None  # of which default priors are multiples
    weak_sd: float = WEAK_SD


def describe(fit: FittedModel) -> Description:
    """Separate groups have one model, so the first stands for all."""
    titles = dict.fromkeys(own.context.family.title for own in fit.parts or [fit])
    fit = fit.parts[0] if fit.parts else fit
    context, spec, layout = fit.context, fit.context.spec, fit.context.layout
    priors, effects = as_priors(spec.priors), []
    blocks = fit.distribution.blocks if isinstance(fit.distribution, Posterior) else ()
    for letter, terms in (("f", layout.time_terms), ("g", layout.varying()), ("h", layout.other_terms)):
        for number, term in enumerate(terms, 1):
            structure = term.main.curve.structure
            is_in_the_plane = term.main.detrended and not (structure.penalised or structure.any_shape)
            if not (is_in_the_plane and structure.free_powers <= 2 and letter == "f"):
                effects.append(
                    _effect(layout, term, letter, term.name if letter == "f" else str(number), blocks, priors)
                )
    elsewhere = [*context.coding.inputs, *(slope.column for slope in spec.varying)]
    success = context.categories[-1] if context.categories else ""
    in_the_core = [term.main.curve for term in layout.other_terms]
    return Description(
        family=context.family,
        title=in_words(titles, "or"),
        tiered=[curve for curve in spec.terms if curve not in in_the_core],
        likelihood=Markup(context.family.equation(has_size=bool(spec.size_column))).format(success=success),
        covariates=layout.covariates.names,
        withheld=[name for name in layout.withheld if name in elsewhere],
        slopes=[] if spec.by_prior else list(spec.time_terms),
        effects=effects,
        priors=priors,
        default_scale=scaled_sd_prior(priors.scale, 1.0).scale,
        large_effect=blocks[0].prior.typical if blocks else None,
    )


def _effect(
    layout: Layout, term: CurveTerm, letter: str, index: str, blocks: tuple[Block, ...], priors: Priors
) -> Effect:
    curve, structure, multiplier = term.main.curve, term.main.curve.structure, term.multiplier
    own = [(block, one) for block in blocks for one in block.curves if one.term == term.name]
    prior, step_sd = None, None
    if own:
        (block, smoothed), prior = own[0], curve.prior or priors.sd
        step_sd = smoothed.step_sd if structure.ordered else None
        if prior.scale is None:
            prior = SdPrior(prior.kind, block.prior.scale / block.design_scale, prior.shape)
    is_walk = own and structure.ordered and structure.any_shape and curve.spacing == "real"
    gaps = np.diff(term.main.positions) if is_walk and term.size else np.ones(1)
    uneven = not np.allclose(gaps, gaps[0])
    index += "j" if multiplier and multiplier.reference is not None else ""
    has_constant = multiplier is not None and layout.varying(multiplier.column)[0] is term
    symbols = Symbols(letter, symbol("σ", index), symbol("τ", index) if own else None, uneven)
    return Effect(
        term=term,
        letter=letter,
        index=index,
        shape=str(structure) if own else structure.without_prior(),
        equation=Markup(structure.equation(symbols)),
        has_constant=has_constant,
        uneven=uneven,
        unpenalised=has_constant or not own or structure.free_powers > 1 + term.main.detrended,
        prior=prior,
        step_sd=step_sd,
    )
