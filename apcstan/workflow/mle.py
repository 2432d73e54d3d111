"""Fit by maximum likelihood: each set's estimate, its errors, and what has no estimate."""

from dataclasses import replace

import numpy as np

from apcstan.engines.likelihood import Estimate, estimate
from apcstan.engines.survey import matrix_root, score_variance, variances_by_wave
from apcstan.errors import ApcError
from apcstan.estimands.context import Context
from apcstan.estimands.departures import with_departures
from apcstan.estimands.draws import Draws
from apcstan.estimands.findings import ChiSquared, Findings
from apcstan.estimands.goodness import Goodness
from apcstan.estimands.normal import Normal
from apcstan.estimands.wald import upper_tail, wald_test
from apcstan.families.gaussian import Gaussian
from apcstan.model.cells import Cells
from apcstan.model.design import Design, build
from apcstan.model.directions import orthonormal, steps_to_meet
from apcstan.model.equations import equations
from apcstan.model.grouped import split_effects, with_tiers
from apcstan.model.identification import Ambiguity
from apcstan.model.restrict import full_rank, unpenalised_null
from apcstan.model.surface import average_surface
from apcstan.spec.values import one_of
from apcstan.workflow.fits import MlFit
from apcstan.workflow.overdispersion import FEWEST_DF, for_likelihood
from apcstan.workflow.unbounded import names_of, unbounded_levels


def maximum_likelihood(cells: Cells, method: str, quasi: bool) -> MlFit:
    one_of("method", method, ("newton", "ipf", "gis"))
    design, identification = build(cells, penalised=False)
    if design.tiers and method != "newton":
        raise ApcError("Groups with common terms can't be scaled. Use method='newton'.")
    estimates = [estimate(of_full_rank(one), method) for one in design.by_set()]
    unbounded: dict[str, np.ndarray] = {}
    for best in [] if design.tiers else estimates:
        unbounded |= {name: at | unbounded.get(name, False) for name, at in unbounded_levels(best).items()}
    # One infinite level would spoil a curve's mean and slope, and with them every other level.
    weights = {
        term.name: term.main.levels.weights * ~unbounded[term.name]
        for term in cells.layout.curves
        if term.name in unbounded and not term.multiplier
    }
    if weights := {name: own for name, own in weights.items() if np.count_nonzero(own) > 1}:
        design, identification = build(cells.reweighted(weights), penalised=False)
        estimates = [estimate(one, method) for one in design.by_set()]

    infinite = orthonormal(np.hstack([best.maximum.infinite for best in estimates]))
    no_estimate, unsettled = None, None
    if design.tiers:
        design, unsettled = _with_unsettled_groups(design, estimates, infinite)
        no_estimate = dict[str, list[object]]() if infinite.size else None
    elif infinite.size:  # the findings explain it
        identification = identification.adding(Ambiguity("infinite estimates", (), "nothing", infinite, ""))
        no_estimate = names_of(design.layout, infinite, unbounded)
    parameters = {name: _parameter(estimates, name) for name in design.family.parameters}
    scale, dispersion = for_likelihood(estimates, quasi)
    findings = Findings(
        goodness=Goodness.averaged([Goodness.of(best, by_logit=not design.tiers) for best in estimates]),
        dispersion=scale,
        log_errors={name: error for name, (_, error) in parameters.items()},
        restriction_test=_test(design, estimates, identification.overidentifying, quasi),
        no_estimate=no_estimate,
    )
    normal = replace(
        _errors(estimates, scale), parameters={name: value for name, (value, _) in parameters.items()}
    )
    alone = estimates[0] if len(estimates) == 1 else None
    context = Context.of(design, identification, dispersion, unsettled)
    if design.tiers:
        common, departures = split_effects(estimates[0].design, normal.stacked())
        normal = with_departures(replace(normal.restacked(common), departures=departures), context)
    return MlFit(context, normal, findings, design.sample.frames(), estimate=alone)


def of_full_rank(design: Design) -> Design:
    """One imputed set's design, with the coefficients of any groups."""
    if not design.tiers:
        return design
    widened = with_tiers(design, penalised=False)
    return replace(widened, coefficients=full_rank(widened.coefficients.unpenalised(), widened.gram))


def _with_unsettled_groups(
    design: Design, estimates: list[Estimate], infinite: np.ndarray
) -> tuple[Design, Draws]:
    """A group has no estimate at a level that it lacks, or where its outcome never varies."""
    populations, directions = design.populations, [infinite]
    assert populations is not None
    seen = dict(populations.seen)
    for best in estimates:
        own = best.design
        assert own.population is not None
        whole = with_tiers(own.population, penalised=False)
        directions.append(unpenalised_null(whole.coefficients.unpenalised(), whole.gram))
        is_finite = ~best.unbounded_cells().any(0)
        for time in seen:
            found = np.zeros_like(seen[time])
            found[own.nodes[0][is_finite], own.rows.lookup(time).index[is_finite]] = True
            seen[time] = seen[time] & found
    effects, departures = split_effects(estimates[0].design, orthonormal(np.hstack(directions)).T)
    unsettled = Draws(effects, effects[:, :0], {}, departures=departures)
    return replace(design, populations=replace(populations, seen=seen)), unsettled


def ratio_test(small: Estimate, large: Estimate, scale: float | None) -> ChiSquared:
    """Where the larger model has a Pearson `scale` or estimates a variance, p is from an F test."""
    statistic = max(2 * (large.maximum.log_likelihood - small.maximum.log_likelihood), 0.0)
    family, df = large.design.family, large.rank - small.rank
    scaled, error_df = statistic, np.inf
    if scale:
        scaled, error_df = statistic / scale, _scale_df(large, scale)
    elif isinstance(family, Gaussian) and large.df > 0:
        scaled, error_df = large.df * np.expm1(statistic / (large.df + large.rank)), large.df
    elif family.parameters and large.df > 0 and (inflation := large.misfit()[1] / large.df) > 1:
        # The likelihood's dispersion makes no allowance for the parameters that were fitted.
        scaled, error_df = statistic / inflation, large.df
    return ChiSquared(statistic, df, upper_tail(scaled, df, error_df))


def _scale_df(best: Estimate, scale: float) -> float:
    """The degrees of freedom of a Pearson scale: the cells', or the rows' if the cells leave too few."""
    if scale == 1:  # the floor, which is not an estimate
        return np.inf
    return best.df if best.df >= FEWEST_DF else max(best.design.sample.frequency.sum() - best.rank, best.df)


def unrestricted(cells: Cells) -> Design:
    return Design.of(cells, full_rank(cells.assembler.for_likelihood(), cells.gram))


def _unbiased(best: Estimate) -> float:
    """Least squares divides by df, where the likelihood divides by n."""
    if not isinstance(best.design.family, Gaussian):
        return 1.0
    return float(np.sqrt(1 + best.rank / best.df)) if best.df > 0 else np.nan


def _errors(estimates: list[Estimate], scale: float | None) -> Normal:
    each = []
    for best in estimates:
        design, root, working_root = best.design, best.maximum.error_root, None
        sources: tuple[tuple[np.ndarray, float], ...] = ()
        df = _scale_df(best, scale) if scale else best.df if isinstance(design.family, Gaussian) else np.inf
        if design.spec.has_survey_design:
            variance, df = score_variance(design, best.maximum.theta, best.parameters)
            working_root = design.coefficients.basis @ root
            sources = tuple(
                (working_root @ matrix_root(root.T @ part @ root), own_df)
                for part, own_df in variances_by_wave(design, best.maximum.theta, best.parameters)
            )
            root = root @ matrix_root(root.T @ variance @ root)
        else:
            root = root * (np.sqrt(scale) if scale else _unbiased(best))
        centre = design.coefficients.effects(best.maximum.theta)
        each.append(
            Normal(centre, design.coefficients.basis @ root, df, working_root=working_root, sources=sources)
        )
    return Normal.pooled(each)


def _parameter(estimates: list[Estimate], name: str) -> tuple[float, float]:
    """A hyperparameter and the standard error of its log, by Rubin's rules."""
    logs = np.log([best.parameters[name] * _unbiased(best) for best in estimates])
    within = np.mean([best.log_error(name) ** 2 for best in estimates])
    between = (1 + 1 / len(logs)) * logs.var(ddof=1) if len(logs) > 1 else 0
    return float(np.exp(logs.mean())), float(np.sqrt(within + between))


def _test(design: Design, estimates: list[Estimate], df: int, quasi: bool) -> ChiSquared | None:
    """Test the overidentifying restrictions. Weights and imputations have no likelihood ratio, so take Wald's."""
    if not df:
        return None
    larger = [estimate(one) for one in unrestricted(design).by_set()]
    scale = for_likelihood(larger, quasi)[0]
    if len(larger) == 1 and not design.spec.has_survey_design:
        return ratio_test(estimates[0], larger[0], scale)
    rows, values = equations(design.spec.restrictions, average_surface(design.layout))
    free = unpenalised_null(design.assembler.for_likelihood(), design.gram)
    # What moving along the free directions can't meet is what the data test.
    testable = np.eye(len(rows)) - rows @ steps_to_meet(free, rows).T
    statistic, count, p = wald_test(
        _errors(larger, scale), testable @ rows, testable @ values, design.spec.has_survey_design
    )
    return ChiSquared(statistic, count, p, "Wald statistic")
