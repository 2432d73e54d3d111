"""Separate groups: as fits of their own, and with terms in common."""

import formulaic
import numpy as np
import pandas as pd
import pytest
import scipy
import statsmodels.api as sm
import statsmodels.formula.api as smf
from populations import COUNTS, FREE_COUNTS, LAPLACE, areas, ragged, sexes, with_outcome
from truths import FACTORS

import apcstan as apc

VALUES = ["mean", "sd", "lower", "upper"]
STANDARD = {"30-44": 2, "45-64": 1}


def assert_same(ours, theirs, **options):
    assert ours[VALUES].to_numpy() == pytest.approx(theirs[VALUES].to_numpy(), nan_ok=True, **options)


def glm(formula, rows):
    """On independent columns, since statsmodels converges poorly on others."""
    y, x = formulaic.model_matrix(formula, rows.assign(born=rows.year - rows.age))
    kept = scipy.linalg.qr(x, pivoting=True)[2][: np.linalg.matrix_rank(x)]
    return sm.GLM(y, x.iloc[:, kept], family=sm.families.Poisson(), offset=np.log(rows.n)).fit(tol=1e-12)


@pytest.mark.parametrize("by", ["sex", apc.pooled("sex")], ids=["separate", "pooled"])
def test_one_group_is_the_model_without_groups(by):
    rows = sexes().query("sex == 'male'")
    alone, grouped = COUNTS.fit(rows, **LAPLACE), COUNTS.replace(by=by).fit(rows, **LAPLACE)
    assert_same(grouped.effects("cohort"), alone.effects("cohort"), abs=1e-12)
    assert_same(grouped.slopes(by="sex"), alone.slopes())
    assert_same(grouped.predict(rows), alone.predict(rows))
    with pytest.raises(apc.ApcError, match="never saw"):
        grouped.predict(rows.assign(sex="female"))


def test_groups_that_share_nothing_are_separate_fits_even_with_other_years():
    rows = ragged(sexes(), "sex", "male")
    model = FREE_COUNTS.replace(overdispersion=True)
    fit = model.replace(by="sex").mle(rows)
    each = {sex: model.mle(own) for sex, own in rows.groupby("sex")}
    assert (fit.deviance, fit.df) == pytest.approx(
        np.sum([(one.deviance, one.df) for one in each.values()], 0)
    )
    rising = apc.slope_between("age", low=0)
    results = [
        lambda one, **by: one.slopes(**by),
        lambda one, **by: one.effects("cohort", assume=apc.zero_slope("period"), **by),
        lambda one, **by: one.rate_panel(**by).local_drifts,
        lambda one, **by: one.standardised(STANDARD, **by).assign(sd=0, lower=0, upper=0),
    ]
    for sex, alone in each.items():
        for result in results:
            assert_same(result(fit, by="sex").query(f"sex == {sex!r}"), result(alone))
        ours = fit.bounds(rising, by="sex").slopes.query("sex == @sex")
        assert ours.most.tolist() == pytest.approx(alone.bounds(rising).slopes.most.tolist())
    shuffled = rows.sample(frac=1, random_state=0)
    theirs = pd.concat([one.fitted() for one in each.values()])[shuffled.index]
    assert fit.predict(shuffled)["mean"].to_numpy() == pytest.approx(theirs.to_numpy())
    assert fit.fitted().to_numpy() == pytest.approx(theirs.sort_index().to_numpy())


def test_a_groups_draws_are_those_of_its_own_fit_with_its_recorded_seed():
    rows = sexes()
    male = COUNTS.replace(by="sex").fit(rows, **LAPLACE).group("male")
    alone = COUNTS.fit(rows.query("sex == 'male'"), **LAPLACE | {"seed": male.provenance.seed})
    assert_same(male.summary(), alone.summary())


def test_the_whole_is_the_average_by_exposure_and_no_finding_where_a_group_lacks_a_level():
    rows = sexes()
    fit, shares = FREE_COUNTS.replace(by="sex").mle(rows), rows.groupby("sex").n.sum() / rows.n.sum()
    each = fit.effects("period", by="sex").pivot(index="level", columns="sex")
    assert fit.effects("period")["mean"].to_numpy() == pytest.approx(each["mean"] @ shares)
    assert fit.effects("period")["sd"].to_numpy() ** 2 == pytest.approx(each["sd"] ** 2 @ shares**2)
    late = FREE_COUNTS.replace(by="sex").mle(ragged(rows, "sex", "male")).effects("period")
    assert late["mean"].isna().tolist() == [True] * 2 + [False] * 5


def test_totals_over_groups_add_independent_errors():
    rows = sexes()
    fit = FREE_COUNTS.replace(by="sex").mle(rows)
    each = fit.predict(rows, by=["year", "sex"]).groupby("year")["sd"].agg(np.linalg.norm)
    assert fit.predict(rows, by="year")["sd"].to_numpy() == pytest.approx(each.to_numpy(), rel=0.05)


@pytest.mark.parametrize(
    ("common", "own"),
    [
        (["age"], "C(sex):C(year) + C(sex):C(born)"),
        (["age", "period"], "C(year) + C(sex):C(born)"),
        (["age", "period", "cohort"], "C(year) + C(born) + C(sex)"),
    ],
)
@pytest.mark.parametrize("is_ragged", [False, True])
def test_common_terms_agree_with_statsmodels(common, own, is_ragged):
    rows = ragged(sexes(), "sex", "male") if is_ragged else sexes()
    fit, theirs = (
        FREE_COUNTS.replace(by=apc.separate("sex", common=common)).mle(rows),
        glm(f"y ~ C(age) + {own}", rows),
    )
    assert (fit.deviance, fit.df) == pytest.approx((theirs.deviance, theirs.df_resid))
    ours = fit.predict(rows, "link")
    assert ours["mean"].to_numpy() == pytest.approx(np.log(theirs.fittedvalues / rows.n))
    assert ours["sd"].to_numpy() == pytest.approx(theirs.get_prediction().linpred.se_mean, rel=1e-4)
    if is_ragged and "period" not in common:
        assert fit.predict(sexes().query("sex == 'male' and year == 1980 and age == 30"))["mean"].isna().all()
        male = fit.effects("period", by="sex").query("sex == 'male'")
        assert male["mean"].isna().tolist() == [True] * 2 + [False] * 5


def test_a_common_age_effect_identifies_the_differences_in_period_and_cohort():
    rows = sexes()
    model = FREE_COUNTS.replace(by=apc.separate("sex", common="age"))
    fit, theirs = model.mle(rows), glm("y ~ C(age) + C(sex):C(year) + C(sex):C(born)", rows)
    gap = fit.effects("period", by="sex", reference="female")
    logs = rows.assign(log=np.log(theirs.fittedvalues / rows.n)).pivot(
        index=["age", "year"], columns="sex", values="log"
    )
    cells = (logs.male - logs.female).reset_index(name="gap").eval("born = year - age")
    by_year = np.r_[0, smf.ols("gap ~ C(year) + C(born)", cells).fit().params.filter(like="C(year)")]
    assert gap["mean"].to_numpy() == pytest.approx(by_year - np.mean(by_year), abs=1e-7)
    assert gap.rests_on[0] == "assumption" and "share the whole age effect" in " ".join(gap.notes)
    assert "nonlinear parts alone" in " ".join(fit.effects("period", by="sex").notes)
    assert "identifies how they differ in period and cohort" in " ".join(model.identification(rows).sentences)
    apart = FREE_COUNTS.replace(by="sex").mle(rows).effects("period", by="sex", reference="female")
    assert np.polyfit(apart.level, apart["mean"], 1)[0] == pytest.approx(0, abs=1e-12)


def test_smoothed_groups_with_common_terms_are_close_to_the_likelihoods():
    rows, by = sexes(), apc.separate("sex", common="age")
    ours, theirs = COUNTS.replace(by=by).fit(rows, **LAPLACE), FREE_COUNTS.replace(by=by).mle(rows)
    for result in (lambda fit: fit.slopes(by="sex"), lambda fit: fit.gaps("period", reference="female")):
        assert np.abs((result(ours)["mean"] - result(theirs)["mean"]) / result(theirs)["sd"]).max() < 2


@pytest.mark.parametrize("over", ["age", "year", "born", None])
def test_gaps_are_geometric_means_of_fitted_rate_ratios(over):
    rows = sexes().eval("born = year - age")
    fit = FREE_COUNTS.replace(by="sex").mle(rows.drop(columns="born"))
    logs = rows.assign(log=np.log(fit.fitted() / rows.n)).pivot(
        index=["age", "year", "born"], columns="sex", values="log"
    )
    gap = logs.male - logs.female
    theirs = np.exp(gap.groupby(over).mean() if over else [gap.mean()])
    ours = fit.gaps({"year": "period", "born": "cohort"}.get(over, over), reference="female")
    assert ours["mean"].to_numpy() == pytest.approx(theirs) and set(ours.rests_on) == {"data"}


def test_a_gap_holds_covariates_equal():
    rows = with_outcome("gaussian", count=2, each=3000)
    model = apc.Model("y ~ x", "gaussian", **FACTORS, by="area")
    moved = rows.assign(x=rows.x + 2 * (rows.area == "a01"), y=rows.y + (rows.area == "a01"))
    before, after = (model.mle(own).gaps(reference="a00")["mean"].item() for own in (rows, moved))
    assert after == pytest.approx(before, abs=0.1)


def test_the_sharing_table_is_that_of_statsmodels():
    rows = sexes()
    table = apc.sharing_table(FREE_COUNTS.replace(by="sex"), rows)
    none = glm("y ~ C(sex) * (C(age) + C(year) + C(born))", rows)
    pair = glm("y ~ C(age) + C(born) + C(sex):C(year)", rows)
    assert table.lr["age and cohort"] == pytest.approx(pair.deviance - none.deviance)
    assert table.lr_df["age and cohort"] == pair.df_resid - none.df_resid
    assert table.lr_p["age and cohort"] > 0.01 > table.lr_p["all"]
    each = apc.deviance_table(FREE_COUNTS.replace(by="sex"), rows)
    assert each.deviance.xs("APC", level="model").sum() == pytest.approx(none.deviance)


def test_a_group_with_no_events_in_a_cohort_has_no_estimate_there():
    rows = sexes()
    rows.loc[(rows.sex == "male") & (rows.year - rows.age == 1980), "y"] = 0
    effects = FREE_COUNTS.replace(by=apc.separate("sex", common="age")).mle(rows).effects("cohort", by="sex")
    assert effects[effects["mean"].isna()][["sex", "level"]].to_numpy().tolist() == [["male", 1980]]


def test_a_total_is_a_group_like_any_other():
    rows = sexes()[["sex", "age", "year", "y", "n"]]
    both = rows.groupby(["age", "year"], as_index=False)[["y", "n"]].sum().assign(sex="both")
    fit = FREE_COUNTS.replace(by="sex").mle(pd.concat([rows, both], ignore_index=True))
    assert_same(fit.group("both").slopes(), FREE_COUNTS.mle(both).slopes())


def test_an_assumption_can_name_one_group():
    fit = FREE_COUNTS.replace(by="sex").mle(sexes())
    slopes = fit.trends(
        [apc.slope("period", 0.01, group="male"), apc.zero_slope("period", group="female")], by="sex"
    )
    assert slopes.query("level == 'period'")["mean"].tolist() == pytest.approx([0, 0.01])


def test_imputed_sets_may_move_people_between_groups():
    rows = with_outcome("gaussian", count=2, each=1500)
    rng = np.random.default_rng(0)
    sets = [rows.assign(area=rows.area.mask(rng.random(len(rows)) < 0.05, "a00")) for _ in range(3)]
    model = apc.Model("y ~ x", "gaussian", **FACTORS)
    theirs = np.mean([model.mle(one.query("area == 'a01'")).slopes()["mean"] for one in sets], axis=0)
    assert model.replace(by="area").mle(sets).group("a01").slopes()["mean"].to_numpy() == pytest.approx(
        theirs
    )


def test_weighted_groups_with_common_terms_have_sandwich_errors():
    rows = with_outcome("gaussian", count=2, each=1500).assign(study=1)
    rows["w"] = np.random.default_rng(0).lognormal(0, 0.5, len(rows))
    model = apc.Model("y ~ x", "gaussian", age=apc.factor("age"), weights="w", waves="study")
    ours = model.replace(by=apc.separate("area", common="age")).mle(rows).contrast({"x": 1}, by="area")
    theirs = smf.wls("y ~ C(age) + C(area) + C(area):x", rows, weights=rows.w).fit(cov_type="HC0")
    assert ours["mean"].to_numpy() == pytest.approx(theirs.params.filter(like=":x"))
    assert ours["sd"].to_numpy() == pytest.approx(theirs.bse.filter(like=":x"), rel=1e-3)


@pytest.mark.parametrize(
    ("by", "words"),
    [
        (apc.separate("area", common="agee"), "Did you mean 'age'"),
        (apc.pooled("area"), "no priors"),
        ("areas", "Did you mean 'area'"),
    ],
)
def test_mistakes_are_named(by, words):
    with pytest.raises(apc.ApcError, match=words):
        FREE_COUNTS.replace(by=by).mle(areas(3))


def test_a_covariate_that_is_constant_in_a_group_must_be_common():
    rows = with_outcome("gaussian", count=3)
    rows.loc[rows.area == "a02", "x"] = 1.0
    model = apc.Model("y ~ x", "gaussian", **FACTORS)
    with pytest.raises(apc.IdentificationError, match="'a02'.*the level and x"):
        model.replace(by=apc.separate("area", common="age")).mle(rows)
    assert not model.replace(by="area").identification(rows).ok
