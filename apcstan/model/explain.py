"""The identification in force, in plain sentences."""

from collections.abc import Sequence

import numpy as np

from apcstan.errors import in_words, listed
from apcstan.model.cycles import Cycle
from apcstan.model.layout import Layout
from apcstan.model.naming import Direction
from apcstan.model.tiers import Tier
from apcstan.notes import Kind, Note
from apcstan.spec.model import Specification
from apcstan.spec.terms import AXES


def about_trend(spec: Specification, layout: Layout, trend: str) -> str:
    if trend == "open":
        return (
            "No assumption is made about the linear trend. The data identify only the slopes age - cohort and "
            "period + cohort (net drift), and their sum, so age, period and cohort effects show their nonlinear "
            "parts alone."
        )
    if trend == "assumption":
        return (
            "An assumption, not the data, divides the linear trend among age, period and cohort. "
            "Effects sum to zero."
        )
    if trend == "prior":
        on_times = [term for term in layout.curves if term.folds or (spec.by_prior and term.name in AXES)]
        shrunk = [term.name for term in on_times if term.main.curve.structure.free_powers == 1]
        return (
            "The priors, not the data, divide the linear trend among age, period and cohort"
            f"{' (by_prior)' if spec.by_prior else ''}. The penalty on {' and '.join(shrunk)} shrinks "
            f"{'those slopes' if shrunk[1:] else 'that slope'} towards zero, so a flat curve there is partly "
            "assumed. Any grouping of times pulls on the slopes too. Effects sum to zero."
        )
    if not layout.times:
        return "The model has no age, period or cohort term, so their effects are assumed zero."
    absent = " and ".join(time for time in AXES if time not in layout.times)
    return f"The model has no {absent} term, so the {absent} slope is assumed zero. Effects sum to zero."


def about_restrictions(spec: Specification, overidentifying: int) -> list[Note]:
    texts = []
    if spec.restrictions:
        kind = "just identifies the model: it changes no fitted value, and the data can't test it"
        if overidentifying:
            kind = f"overidentifies the model, by {overidentifying} df that the data can test"
        texts.append(f"Assumed: {stated(spec)}. This {kind}.")
    if len(spec.time_terms) == 3 and (shared := [time for time in AXES if time in spec.shared]):
        texts.append(
            f"The logits share their {' and '.join(shared)} slope by assumption, "
            "which settles how the other slopes differ between logits."
        )
    return [Note(text, Kind.ASSUMED) for text in texts]


def about_groups(spec: Specification, tiers: Sequence[Tier]) -> list[Note]:
    texts, has_three = [], len(spec.time_terms) == 3
    if common := [time for time in spec.time_terms if time in spec.common]:
        text = f"The groups are assumed to share the {in_words(common)} effect."
        if has_three and (others := [time for time in AXES if time not in common]):
            text += (
                f" That identifies how they differ in {in_words(others)}, trends included, which reference= gives. "
                "It settles no group's own trend."
            )
        texts.append(Note(text, Kind.ASSUMED))
    elif spec.by and has_three and spec.may_stay_open:
        text = "Each group has its own plane, so its trend is open too, and so is that of a difference between groups."
        texts.append(Note(text, Kind.IDENTIFICATION))
    for tier in tiers:
        if tier.graph is not None and (alone := np.count_nonzero(tier.graph, axis=0) == 1).any():
            islands = tier.nodes.iloc[tier.graph[:, alone].any(1), -1].unique()
            texts.append(
                Note(f"These areas have no neighbours, and are pooled as islands: {listed(islands)}.")
            )
    return texts


def stated(spec: Specification) -> str:
    return "; ".join(map(str, spec.restrictions))


def about_gap_trend(layout: Layout, column: str, settled_by: str) -> str:
    reference, own = layout.multipliers[column].reference, [term.time for term in layout.varying(column)]
    subject = f"slope of {column!r}" if reference is None else f"gap in {column!r} from {reference!r}"
    if len(own) < 3:
        others = [time for time in AXES if time not in own]
        return (
            f"A linear trend over {in_words(own, 'or')} in the {subject} assumes no "
            f"{in_words(others, 'or')} trend in it."
        )
    if settled_by == "left open":
        return (
            f"The linear trend in the {subject} is left open, so its curves show their nonlinear parts about its "
            f"mean. slopes(of={column!r}) gives what the data identify of it."
        )
    by = "The priors divide" if settled_by == "prior" else "An assumption divides"
    return f"{by} the linear trend in the {subject} among age, period and cohort. The data can't."


def about_cycle(cycle: Cycle) -> str:
    return (
        f"{cycle.spaced.capitalize()}s are spaced by {cycle.length:g}, so a cycle of that length (a saw-tooth) "
        f"could pass unseen between {in_words(cycle.between)}. By convention, the {cycle.without} effect has none."
    )


def about_direction(direction: Direction, settled_by: str) -> str:
    sentences = [f"The data can't fully tell apart the effects of {direction.subject()}."]
    if direction.only_times:
        sentences.append(
            "With groups of unequal width or missing cells, a saw-tooth can pass between them unseen."
        )
    endings = {
        "nothing": "Results that depend on that are NaN.",
        "prior": "The smoothing priors settle that, so it is no finding.",
        "assumption": "The restrictions settle that.",
    }
    return " ".join([*sentences, endings[settled_by]])


def about_exchangeable(direction: Direction, groups: list[str]) -> str:
    return (
        f"Telling apart the effects of {direction.subject()} rests on the usual assumption of random effects: "
        f"that those of {in_words(map(repr, groups))} are unrelated to the rest."
    )


def about_separation(subject: str) -> str:
    return (
        f"The effects of {subject} predict some outcomes perfectly, so only a weak prior keeps them finite, "
        "and their size is no finding. Smooth the term, or merge sparse levels."
    )


def refusal(spec: Specification, layout: Layout, direction: Direction) -> str:
    """Why a model with this direction is refused, and what would settle it."""
    if (direction.is_trend or direction.gap_trend) and spec.by_prior:
        return (
            f"Nothing settles the {direction.subject()}. Cohort = period - age, so the data can't, and by_prior() "
            "needs a penalty that shrinks a slope, which rw2, factor and linear terms lack. Use the default "
            "identification, assume something such as apc.zero_slope('period'), or make one term iid, rw1 "
            "or a spline of order 1."
        )
    if direction.is_trend:
        where = " in some logit" if layout.distinct_predictors > 1 else ""
        return (
            f"These restrictions leave the linear trend free{where}: {stated(spec)}. Add one such as "
            "apc.zero_slope('period') or apc.equal('cohort', a, b), or add apc.no_assumption() to report only "
            "what is identified."
        )
    if direction.only_times:
        return (
            f"Beyond the linear trend, nothing tells apart the effects of {direction.subject()}. That happens "
            "when groups have unequal widths, which leaves a saw-tooth free, or when cells are missing. Add a "
            "restriction such as apc.equal on two neighbouring levels, group a term more widely, or sample "
            "with a smooth term (rw2). With apc.no_assumption(), mle() reports what is estimable."
        )
    return (
        f"The effects of {direction.subject()} are collinear: they can change without changing any fitted "
        "value, and no penalty settles them. Take one out, merge sparse levels, or, if one is a factor, "
        "smooth it (iid, rw1 or rw2)."
    )
