"""With known truths and 1,000 replicates: default intervals cover, and every test has its size and some power."""

import numpy as np
import pandas as pd
import pytest
from truths import FACTORS, QUICK, WALKS, covered, predictor, suppressed, survey, table

import apcstan as apc

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::apcstan.UnhealthyFitWarning")]
REPLICATES, FOR_POWER = 1000, 100
COUNTS = apc.Model("y ~ 1", "poisson", exposure="n", **FACTORS)
SMOOTH_COUNTS, TRIALS = COUNTS.replace(**WALKS), apc.Model("y ~ 1", "logit", trials="n", **WALKS)
SURVEY = apc.Model("y ~ 1", "gaussian", **FACTORS, weights="w", strata="stratum", psu="psu")
NORMAL = apc.Model("y ~ 1", "gaussian", **FACTORS)


def replicated(work, count):
    return pd.DataFrame([work(np.random.default_rng([12, seed]), seed) for seed in range(count)])


DEFAULT_DRAWS = {"method": "laplace", "progress": False}  # fewer would narrow highest-density intervals
INTERVALS = {
    "negative binomial counts, fit": lambda rng, seed: SMOOTH_COUNTS.fit(
        table(rng, "negative binomial"), seed=seed, **DEFAULT_DRAWS
    ),
    "beta-binomial trials, fit": lambda rng, seed: TRIALS.fit(
        table(rng, "beta-binomial"), seed=seed, **DEFAULT_DRAWS
    ),
    "scaled counts, mle": lambda rng, _: COUNTS.mle(table(rng, "scaled")),
    "beta-binomial trials, mle": lambda rng, _: TRIALS.mle(table(rng, "beta-binomial")),
    "suppressed counts, mle": lambda rng, _: COUNTS.replace(suppressed=(1, 9)).mle(suppressed(rng)),
    "suppressed counts in ten regions, mle": lambda rng, _: COUNTS.replace(suppressed=(1, 9)).mle(
        suppressed(rng, regions=10)
    ),
    "suppressed counts, fit": lambda rng, seed: SMOOTH_COUNTS.replace(suppressed=(1, 9)).fit(
        suppressed(rng), seed=seed, **DEFAULT_DRAWS
    ),
    "clustered and weighted, mle": lambda rng, _: SURVEY.mle(survey(rng)),
    "clustered and weighted with 30 PSUs a wave, mle": lambda rng, _: SURVEY.mle(survey(rng, strata=15)),
    "clustered and weighted, fit": lambda rng, seed: SURVEY.replace(**WALKS).fit(
        survey(rng), seed=seed, **DEFAULT_DRAWS
    ),
}
SMOOTHING = "at one fixed truth, smoothing biases a slope and widens a curve's interval"
MISSES = {
    "beta-binomial trials, fit": SMOOTHING,
    "suppressed counts, fit": SMOOTHING,
    "clustered and weighted, fit": SMOOTHING,
    "suppressed counts, mle": "the end cohorts are one suppressed count each, whose range nearly always covers",
}


def marked(case):
    """docs/checks.md says by how much each of the known misses falls outside the range."""
    if case not in MISSES:
        return case
    return pytest.param(
        case, marks=pytest.mark.xfail(strict=True, raises=AssertionError, reason=MISSES[case])
    )


@pytest.mark.parametrize("case", [marked(case) for case in INTERVALS])
def test_default_intervals_cover(case):
    shares = replicated(lambda rng, seed: covered(INTERVALS[case](rng, seed)), REPLICATES).mean()
    print(f"\n{case}: {shares.round(3).to_dict()}")
    assert shares.between(0.86, 0.94).all()


def panel(fit):
    return fit.rate_panel().tests.set_index("hypothesis").p.to_dict()


def submodels(model, data):
    return apc.deviance_table(model, data).lr_p[["AP", "AC", "PC", "Ad"]].to_dict()


def restriction(model, data):
    """A line through the first four ages, whatever the trend."""
    straight = [
        apc.restriction({("age", age): 1, ("age", age + 5): -2, ("age", age + 10): 1}) for age in (30, 35)
    ]
    return {
        "restriction": model.replace(identify=[apc.no_assumption(), *straight]).mle(data).restriction_test.p
    }


def imputed(rng, seed, **truth):
    data = survey(rng, **truth)[["age", "year"]]
    x = rng.normal(size=len(data))
    data = data.assign(y=predictor(data, **truth) + x / 2 + rng.normal(size=len(data)))
    data["x"] = np.where(rng.random(len(data)) < 0.3, np.nan, x)
    model = NORMAL.replace(formula="y ~ x")
    return panel(model.mle(apc.impute(data, survey="year", model=model, m=5, seed=seed)))


def misfit(rng, expected, size):
    """Under the alternative, the model lacks the cohorts' curve."""
    fit = COUNTS.replace(cohort=None).mle(table(rng, "poisson", size=size, expected=expected))
    return {"goodness of fit": fit.p, "dispersion": fit.context.dispersion.p}


TESTS = {
    "counts, mle": lambda rng, _, **truth: panel(COUNTS.mle(table(rng, "poisson", **truth))),
    "scaled counts, mle": lambda rng, _, **truth: panel(COUNTS.mle(table(rng, "scaled", **truth))),
    "counts, fit": lambda rng, seed, **truth: panel(
        SMOOTH_COUNTS.fit(table(rng, "poisson", **truth), seed=seed, **QUICK)
    ),
    "survey, mle": lambda rng, _, **truth: (
        panel(SURVEY.mle(data := survey(rng, **truth))) | restriction(SURVEY, data)
    ),
    "survey, fit": lambda rng, seed, **truth: panel(
        SURVEY.replace(**WALKS).fit(survey(rng, **truth), seed=seed, **QUICK)
    ),
    "imputed sets, mle": imputed,
    "deviance table, scaled counts": lambda rng, _, **truth: submodels(COUNTS, table(rng, "scaled", **truth)),
    "likelihood ratio, normal": lambda rng, _, **truth: restriction(NORMAL, table(rng, "normal", **truth)),
    "likelihood ratio, negative binomial": lambda rng, _, **truth: restriction(
        COUNTS.replace(family="negative_binomial"), table(rng, "negative binomial", **truth)
    ),
    "fit of a dense table": lambda rng, _, size, drift: misfit(rng, 400, size),
    "fit of a sparse table": lambda rng, _, size, drift: misfit(rng, 1.5, size),
}


@pytest.mark.parametrize("case", TESTS)
def test_each_test_has_its_size_and_has_power(case):
    null = replicated(lambda rng, seed: TESTS[case](rng, seed, size=0, drift=0), REPLICATES)
    false = replicated(lambda rng, seed: TESTS[case](rng, seed, size=1.5, drift=0.03), FOR_POWER)
    size, power = (null < 0.05).mean(), (false < 0.05).mean()
    print(f"\n{case}: size {size.round(3).to_dict()}, least power {power.min():.2f}")
    assert null.notna().all(axis=None) and false.notna().all(axis=None)
    assert size.between(0.02, 0.09).all()
    assert power.min() > 0.2
