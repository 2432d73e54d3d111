"""Weights are normalised within waves, and tests and intervals allow for the design's degrees of freedom."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from truths import AGES, FACTORS, QUICK, WALKS, YEARS, survey

import apcstan as apc

pytestmark = pytest.mark.filterwarnings("ignore::apcstan.UnhealthyFitWarning")
MODEL = apc.Model("y ~ 1", "gaussian", **WALKS, weights="w", strata="stratum", psu="psu")


@pytest.fixture(scope="module")
def data():
    return survey(np.random.default_rng(0))


def test_the_scale_of_a_waves_weights_changes_nothing_but_totals(data):
    rescaled = data.assign(w=data.w * np.where(data.year >= 2005, 5000, 1))
    fits = [MODEL.fit(one, seed=1, **QUICK) for one in (data, rescaled)]
    pd.testing.assert_frame_equal(fits[0].summary(), fits[1].summary(), rtol=1e-4)
    before, after = (fits[0].predict(one, by="year")["mean"] for one in (data, rescaled))
    assert (after / before).tolist() == pytest.approx([1] * 5 + [5000] * 2)


def test_retrospective_periods_and_interview_dates_are_not_waves():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"w": rng.lognormal(0, 1, 300), "since": rng.integers(1990, 1998, 300), "study": 1})
    rows = people.merge(pd.DataFrame({"year": range(1990, 2000)}), how="cross").query("year >= since")
    rows = rows.assign(x=rng.normal(size=len(rows)), y=rng.normal(size=len(rows)) + rows.w)
    model = apc.Model("y ~ x", "gaussian", period=apc.linear("year"), weights="w")
    dated = rows.assign(year=2000 + rng.integers(365, size=len(rows)) / 365)
    named = rows.assign(w=rng.lognormal(rows.year - 1990, 1))
    for own, frame in ((model, rows), (model, dated), (model.replace(waves="study"), named)):
        theirs = smf.wls("y ~ x + year", frame, weights=frame.w).fit().params["x"]
        assert own.mle(frame).contrast({"x": 1})["mean"].item() == pytest.approx(theirs)


def noise(seed, strata, rows=2000):
    """Every PSU is seen in every year."""
    rng = np.random.default_rng(seed)
    psu = rng.integers(2 * strata, size=rows)
    data = pd.DataFrame({"age": rng.choice(AGES, rows), "year": rng.choice(YEARS, rows)})
    return data.assign(stratum=psu // 2, psu=psu % 2, w=rng.lognormal(0, 0.4, rows), y=rng.normal(size=rows))


def panel_tests(data):
    return MODEL.replace(**FACTORS).mle(data).rate_panel().tests.set_index("hypothesis")


def test_a_wald_test_is_hotellings_in_most_balanced_samples():
    tests, d, k = pd.concat([panel_tests(noise(seed, 30)) for seed in range(10)]), 30, 12
    whole = tests.loc["cohort deviations are zero"].query("df == @k")
    assert len(whole) > 5
    expected = stats.f.sf((d - k + 1) * whole.statistic / (d * k), k, d - k + 1)
    assert whole.p.to_numpy() == pytest.approx(expected)


def test_cohorts_of_two_respondents_do_not_decide_a_test(tmp_path):
    """Hotelling's test rejects nearly half of these."""
    found = []
    for seed in range(40):
        data = noise(seed, 300)
        cohort = data.year - data.age
        data = data[~cohort.isin([1915, 1980]) | (data.groupby(cohort).cumcount() < 2)]
        found.append(panel_tests(data).p["cohort deviations are zero"])
    assert stats.kstest(found, "uniform").pvalue > 0.01
    MODEL.replace(**FACTORS).mle(data).save(tmp_path / "fit.nc")
    assert apc.load(tmp_path / "fit.nc").rate_panel().tests.p.tolist() == pytest.approx(
        panel_tests(data).p.tolist()
    )


def test_a_hypothesis_with_more_df_than_the_design_is_still_tested():
    fit = MODEL.replace(**FACTORS).mle(survey(np.random.default_rng(0), size=1.5, strata=1, each=300))
    test = fit.rate_panel().tests.set_index("hypothesis").loc["cohort deviations are zero"]
    assert test["df"] < 7 and test["p"] < 0.05


def test_psus_that_are_numbered_within_strata_need_them(data):
    for fit in (MODEL.replace(strata=None).mle, lambda rows: MODEL.replace(strata=None).fit(rows, **QUICK)):
        with pytest.raises(apc.ApcError, match="2 PSUs.*strata="):
            fit(data)


def test_few_psus_give_draws_as_wide_as_students_t():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"psu": np.arange(3000) % 6, "x": rng.normal(size=3000)})
    rows["y"] = rng.normal(size=6)[rows.psu] * rows.x + rng.normal(size=3000)
    model = apc.Model("y ~ x", "gaussian", psu="psu")
    fits = model.mle(rows), model.fit(rows, seed=1, **QUICK | {"draws": 20_000})
    theirs, ours = (fit.contrast({"x": 1}).eval("upper - lower").item() for fit in fits)
    assert ours == pytest.approx(theirs, rel=0.04)


def test_unequal_weights_do_not_pass_for_variation_between_levels():
    """The truth has no period effects. Weights cut the effective sample to a fifth, and so should match that."""
    sds = {"weighted": [], "as large as its effective sample": []}
    for seed in range(25):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame({"year": np.arange(5000) % 25, "y": rng.normal(size=5000)})
        rows["w"] = np.where(rng.random(5000) < 0.2, 1, 1e-3)
        model = apc.Model("y ~ 1", "gaussian", period=apc.iid("year"))
        for found, fit in zip(
            sds.values(),
            (
                model.replace(weights="w").fit(rows, seed=1, **QUICK),
                model.fit(rows[rows.w == 1], seed=1, **QUICK),
            ),
            strict=True,
        ):
            found.append(fit.summary().set_index("term")["mean"]["sd_period"])
    weighted, plain = (np.mean(found) for found in sds.values())
    assert weighted == pytest.approx(plain, rel=0.15)


def test_a_result_that_rests_on_two_waves_has_their_df_alone(data, tmp_path):
    """The gap between two years' means is Welch's, on each wave's five differences between PSUs."""
    model = apc.Model("y ~ 1", "gaussian", period=apc.factor("year"), strata="stratum", psu="psu")
    model.mle(data).save(tmp_path / "fit.nc")
    gap = apc.load(tmp_path / "fit.nc").contrast({("period", 1985): 1, ("period", 1980): -1}).iloc[0]
    variances = []
    for _, wave in data[data.year <= 1985].groupby("year"):
        totals = ((wave.y - wave.y.mean()) / len(wave)).groupby([wave.stratum, wave.psu]).sum().unstack()
        variances.append(((totals[0] - totals[1]) ** 2).sum())
    df = 5 * sum(variances) ** 2 / np.sum(np.square(variances))
    assert gap.upper - gap["mean"] == pytest.approx(stats.t.ppf(0.95, df) * np.sqrt(sum(variances)))
