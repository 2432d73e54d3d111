"""Pooled groups, neighbours and panels."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
import statsmodels.formula.api as smf
from populations import COUNTS, LAPLACE, areas, chain, panel, ragged, sexes, with_outcome
from truths import WALKS

import apcstan as apc
from apcstan.families import FAMILIES
from apcstan.model import grouped
from apcstan.model.graph import graph_root

POOLED = COUNTS.replace(by=apc.pooled("area"))
NESTED = COUNTS.replace(by=apc.pooled("area", within="region"))
PANEL = apc.Model("y ~ x + school", "gaussian", age=apc.linear("age"), terms=[apc.iid("person")])
MANY = LAPLACE | {"draws": 2000}


def gaps_in_sds(ours, theirs):
    return np.abs((ours["mean"] - theirs["mean"]) / theirs["sd"]), np.abs(np.log(ours["sd"] / theirs["sd"]))


@pytest.fixture(scope="module")
def rows():
    return areas(30)


@pytest.fixture(scope="module")
def fit(rows):
    return NESTED.fit(rows, **LAPLACE)


def test_each_groups_drift_and_rates_are_recovered(fit, rows):
    drifts = fit.slopes(by="area").query("level == 'period + cohort'").set_index("area")
    truth = 0.01 + rows.groupby("area").drift.first()
    assert truth.between(drifts.lower, drifts.upper).mean() >= 0.75
    assert np.corrcoef(truth, drifts["mean"])[0, 1] > 0.95
    predicted = fit.predict(rows, "link")
    assert 0.85 < rows.eta.between(predicted.lower, predicted.upper).mean() < 0.99


def test_larger_groups_and_the_whole_are_averages_by_exposure(fit, rows):
    each = fit.effects("period", by=["region", "area"]).merge(rows.groupby("area", as_index=False).n.sum())
    for by, keys in ((None, ["level"]), ("region", ["region", "level"])):
        sums = each.assign(total=each["mean"] * each.n).groupby(keys)[["total", "n"]].sum()
        assert fit.effects("period", by=by)["mean"].to_numpy() == pytest.approx(sums.total / sums.n, abs=1e-9)


def test_standardised_rates_and_checks_are_of_each_groups_own_rows(fit, rows):
    standard = dict.fromkeys(rows.age.unique(), 1)
    ours = fit.standardised(standard, by="area").set_index(["area", "level"])["mean"]
    rates = rows.assign(rate=1e5 * fit.predict_draws(rows).mean(0) / rows.n)
    assert ours.to_numpy() == pytest.approx(rates.groupby(["area", "year"]).rate.mean().to_numpy())
    check, sums = fit.check(["region", "age"]), rows.groupby(["region", "age"])[["y", "n"]].sum()
    assert check.observed.to_numpy() == pytest.approx(sums.y / sums.n)
    assert check.observed.between(check.lower, check.upper).mean() > 0.8


def test_ranks_are_those_of_the_draws(fit, rows):
    table = fit.ranks().set_index("area").sort_index()
    levels = pd.DataFrame(fit.predict_draws(rows, "link").T).groupby(rows.area).mean()
    places = levels.rank(ascending=False)
    assert table.p_highest.to_numpy() == pytest.approx((places == 1).mean(axis=1))
    assert table.rank_upper.tolist() == np.quantile(places, 0.95, axis=1, method="nearest").tolist()
    by_rate = fit.ranks({"30-69": 1}, period=1995).set_index("area").sort_index()
    assert by_rate["rank"].corr(table["rank"]) > 0.95


def test_a_new_group_is_drawn_from_the_prior_about_its_region(fit, rows):
    middle = rows.query("area == 'a00' and age == 50 and year == 1995")
    new = pd.concat(
        [
            middle,
            middle.assign(area="new"),
            middle.assign(area="new"),
            middle.assign(area="far", region="r99"),
        ]
    )
    draws = fit.predict_draws(new, "link")
    assert draws[:, 1].tolist() == draws[:, 2].tolist()
    level_sd = fit.summary().set_index(["term", "level"])["mean"]["sd_area", "level"]
    assert draws[:, 0].std() < 0.3 * level_sd < level_sd < draws[:, 1].std() < draws[:, 3].std()
    with pytest.raises(apc.ApcError, match="lies in another 'region'"):
        fit.predict(middle.assign(region="r5"))


def test_forecasts_continue_each_groups_own_drift(fit):
    drifts = fit.slopes(by="area").query("level == 'period + cohort'").set_index("area")["mean"]
    undamped, damped = (fit.forecast([2020], "link", damping=one, by="area") for one in (1, 0.5))
    removed = (undamped["mean"] - damped["mean"]).groupby(undamped.area).mean()
    assert removed.to_numpy() == pytest.approx(drifts.to_numpy() * (10 - (1 - 0.5**10)))
    with pytest.raises(apc.ApcError, match="future sizes"):
        fit.forecast([2020], by="region")


def test_a_restriction_holds_in_every_group(rows):
    fit = POOLED.replace(identify=apc.zero_slope("cohort")).fit(rows, **LAPLACE)
    theirs = POOLED.fit(rows, **LAPLACE).effects("age", by="area", assume=apc.zero_slope("cohort"))
    assert fit.effects("age", by="area")["mean"].to_numpy() == pytest.approx(
        theirs["mean"].to_numpy(), abs=1e-3
    )


def test_a_group_with_fewer_years_has_slopes_over_its_own(rows):
    some = ragged(rows, "area", "a03")
    fit = POOLED.fit(some, **LAPLACE)
    period = fit.effects("period", by="area")
    assert period[period.rests_on == "prior"][["area", "level"]].to_numpy().tolist() == [
        ["a03", 1980],
        ["a03", 1985],
    ]
    assert set(fit.slopes(by="area").rests_on) == {"data"}
    assert fit.standardised({"30-59": 1}, by="area").query("area == 'a03'").level.min() == 1990
    assert "levels of period, in a03" in POOLED.identification(some).directions.direction.tolist()


@pytest.mark.filterwarnings("ignore::apcstan.UnhealthyFitWarning")
@pytest.mark.parametrize("family", FAMILIES)
def test_leaves_and_the_core_give_one_posterior_in_every_family(family, monkeypatch):
    rows = with_outcome(family, each=300).assign(x=lambda own: own.x.round())
    options = {"trials": "n"} if family.startswith("beta") else {}
    model = apc.Model("y ~ x", family, **WALKS, by=apc.pooled("area"), overdispersion=False, **options)
    found = []
    for small in (0, 10_000):
        monkeypatch.setattr(grouped, "SMALL_TIER", small)
        found.append(model.fit(rows, **LAPLACE | {"draws": 1000}).predict(rows[:100], "link"))
    means, sds = gaps_in_sds(*found)
    assert means.max() < 0.3 and sds.max() < 0.15


def test_stan_agrees_with_the_approximation(monkeypatch):
    """One program has every kind of tier: with common terms, nested, spatial and crossed; as leaves and in the core."""
    monkeypatch.setattr(grouped, "SMALL_TIER", 0)
    rows = with_outcome("gaussian", count=15, each=300).assign(
        sex=lambda own: own.index % 2, job=lambda own: own.index % 7
    )
    by = [apc.separate("sex", common=["age", "x"]), apc.pooled("area", within="region", neighbours=chain(15))]
    model = apc.Model(
        "y ~ x",
        "gaussian",
        age=apc.rw2("age"),
        period=apc.linear("year"),
        by=by,
        terms=[apc.iid("job", slope="x")],
    )
    exact = model.fit(rows, seed=1, progress=False)
    means, sds = gaps_in_sds(*(fit.predict(rows[:200]) for fit in (model.fit(rows, **MANY), exact)))
    assert exact.diagnostics.ok and means.max() < 0.25 and sds.max() < 0.15


def test_sexes_each_pool_their_own_areas():
    rows = pd.concat([areas(10, seed).assign(sex=sex) for seed, sex in enumerate("fm")], ignore_index=True)
    fit = COUNTS.replace(by=["sex", apc.pooled("area")]).fit(rows, **LAPLACE)
    alone = POOLED.fit(rows.query("sex == 'm'"), **LAPLACE | {"seed": fit.group(sex="m").provenance.seed})
    each = fit.slopes(by=["sex", "area"])
    assert each.query("sex == 'm'")["mean"].tolist() == pytest.approx(
        alone.slopes(by="area")["mean"].tolist()
    )
    sizes = rows.query("area == 'a04'").groupby("sex").n.sum()
    both = (
        each.query("area == 'a04'").pivot(index="level", columns="sex", values="mean") @ sizes / sizes.sum()
    )
    one = fit.group(area="a04")
    assert one.slopes().set_index("level")["mean"][both.index].to_numpy() == pytest.approx(both.to_numpy())
    own = rows.query("area == 'a04' and year == 1980")
    theirs = fit.predict(own, by="year", combine="mean")["mean"].item()
    assert one.standardised({"30-69": 1}, per=1)["mean"][0] == pytest.approx(theirs)
    assert len(fit.gaps(by=["sex", "area"], reference=("f", "a00"))) == 19


def test_the_graphs_prior_is_the_scaled_autoregression_within_each_part():
    linked = np.zeros((7, 7), bool)
    linked[[0, 1, 2, 4], [1, 2, 3, 5]] = True
    linked |= linked.T
    root = graph_root(linked)
    theirs = np.eye(7)
    for part in (slice(4), slice(4, 6)):
        own = np.linalg.pinv(np.diag(linked[part, part].sum(1)) - linked[part, part])
        theirs[part, part] = own / np.exp(np.log(np.diag(own)).mean())
    assert root @ root.T == pytest.approx(theirs, abs=1e-12)


def test_an_area_with_no_data_is_predicted_from_its_neighbours():
    rows = areas(30, levels=np.sin(np.arange(30) / 4))
    seen, unseen = rows.query("area != 'a06'"), rows.query("area == 'a06'")
    spatial = COUNTS.replace(by=apc.pooled("area", neighbours=chain(30), unobserved=["a06"])).fit(
        seen, **LAPLACE
    )
    errors = [
        (fit.predict(unseen, "link")["mean"] - unseen.eta).mean()
        for fit in (spatial, POOLED.fit(seen, **LAPLACE))
    ]
    assert abs(errors[0]) < 0.15 and abs(errors[1]) > 0.6
    assert spatial.summary().set_index(["term", "level"])["mean"]["spatial_share_area", "level"] > 0.8


@pytest.mark.filterwarnings("ignore::apcstan.UnhealthyFitWarning")
def test_polygons_pairs_and_dicts_give_the_same_neighbours():
    boxes = [shapely.box(place, 0, place + 1, 1) for place in (0, 1, 2, 5, 6, 9)]
    polygons = geopandas.GeoDataFrame({"area": [f"a{place:02}" for place in range(6)]}, geometry=boxes)
    pairs = [("a00", "a01"), ("a02", "a01"), ("a03", "a04")]
    forms = [
        polygons,
        pairs,
        pd.DataFrame([*pairs, ("a05", None)]),
        {"a01": ["a00", "a02"], "a04": ["a03"], "a05": []},
    ]
    fits = [COUNTS.replace(by=apc.pooled("area", neighbours=one)).fit(areas(6), **LAPLACE) for one in forms]
    for fit in fits:
        assert fit.gaps()["mean"].tolist() == fits[0].gaps()["mean"].tolist()
    assert "pooled as islands: a05." in " ".join(fits[0].summary().notes)


@pytest.mark.parametrize(
    ("by", "words"),
    [
        (
            apc.pooled("area", neighbours=[*chain(5), ("a04", "Atlantis")]),
            "name 'Atlantis'.*'a05' are not among",
        ),
        (apc.pooled("area", neighbours=[*chain(5), ("a04", "A05")]), "'A05'.*knows 'a05'"),
        (apc.pooled("region", within="area"), "must lie within one 'area'"),
    ],
)
def test_names_that_do_not_match_are_listed(by, words):
    with pytest.raises(apc.ApcError, match=words):
        COUNTS.replace(by=by).identification(areas(6))


def test_an_edge_list_with_no_header_is_refused():
    with pytest.raises(apc.ApcError, match="a00, a01, names an area"):
        apc.pooled("area", neighbours=pd.DataFrame(chain(5)[1:], columns=chain(5)[0]))
    assert len(apc.pooled("area", neighbours=pd.DataFrame([(0, 1), (1, 2)])).neighbours) == 2


def test_a_panel_agrees_with_a_linear_mixed_model():
    rows = panel()
    fit, theirs = PANEL.fit(rows, **MANY), smf.mixedlm("y ~ x + school + age", rows, groups="person").fit()
    ours = fit.summary().set_index("term")
    for name, term in (("x", "x"), ("school", "school"), ("age", "slope")):
        assert ours["mean"][term] == pytest.approx(theirs.params[name], abs=0.1 * theirs.bse[name])
        assert ours["sd"][term] == pytest.approx(theirs.bse[name], rel=0.05)
    assert ours["mean"]["sd_person"] == pytest.approx(np.sqrt(theirs.cov_re.iloc[0, 0]), rel=0.02)
    assert ours["mean"]["sigma"] == pytest.approx(np.sqrt(theirs.scale), rel=0.01)
    assert ours.rests_on[["x", "school"]].tolist() == ["data", "assumption"]
    people = np.ravel(list(theirs.random_effects.values()))
    assert fit.effects("person")["mean"].to_numpy() == pytest.approx(people, abs=0.03)


def test_slopes_that_vary_over_people_agree_with_a_linear_mixed_model():
    rows = panel(slope_sd=0.4)
    rows["x"] -= rows.x.mean()
    fit = PANEL.replace(terms=[apc.iid("person"), apc.iid("person", slope="x")]).fit(rows, **MANY)
    theirs = smf.mixedlm(
        "y ~ x + school + age", rows, groups="person", re_formula="1", vc_formula={"x": "0 + x"}
    ).fit()
    ours = fit.summary().set_index("term")
    assert ours["mean"]["sd_person:x"] == pytest.approx(np.sqrt(theirs.vcomp[0]), rel=0.03)
    assert ours["sd"]["x"] == pytest.approx(theirs.bse["x"], rel=0.05)
    assert fit.marginal_effects("x")["mean"].item() == pytest.approx(theirs.params["x"], abs=0.01)


def test_combinations_are_the_same_as_one_column_that_names_them():
    rows = with_outcome("gaussian").assign(both=lambda own: own.area + own.year.astype(str))
    rows["y"] += np.random.default_rng(0).normal(0, 0.3, 70)[pd.factorize(rows.both)[0]]
    model = apc.Model("y ~ x", "gaussian", **WALKS)
    ours = model.replace(terms=[apc.iid(["area", "year"])]).fit(rows, **MANY).effects("area:year")
    theirs = model.replace(terms=[apc.iid("both")]).fit(rows, **MANY).effects("both")
    means, sds = gaps_in_sds(ours, theirs)
    assert list(ours)[:2] == ["area", "year"] and means.max() < 0.15 and sds.max() < 0.1


def test_weights_widen_pooled_intervals_as_they_do_others():
    rows = with_outcome("gaussian")
    rows["w"] = np.random.default_rng(0).lognormal(0, 1, len(rows))
    model = apc.Model("y ~ x", "gaussian", **WALKS, weights="w")
    ours = model.replace(by=apc.pooled("area")).fit(rows, **MANY).contrast({"x": 1})
    theirs = model.replace(formula="y ~ x + area").mle(rows).contrast({"x": 1})
    assert ours["sd"].item() == pytest.approx(theirs["sd"].item(), rel=0.1)


def test_imputed_sets_pool_each_groups_draws(rows):
    sets = [rows.assign(y=rows.y * np.where(rows.area == "a01", factor, 1)) for factor in (1, 4)]
    gaps = POOLED.fit(sets, **LAPLACE).gaps(reference="a00").set_index("area")
    assert gaps.upper["a01"] / gaps.lower["a01"] == pytest.approx(4, rel=0.15)
    assert gaps.upper["a02"] / gaps.lower["a02"] < 1.2


def test_the_imputer_keeps_each_groups_own_trend():
    rows = with_outcome("gaussian", count=2, each=2500)[["area", "age", "year", "x", "y"]]
    rows["y"] += 0.05 * (rows.year - 1995) * (rows.area == "a01")
    model = apc.Model("y ~ x", "gaussian", **WALKS, by="area")
    gappy = rows.assign(y=rows.y.mask(np.random.default_rng(0).random(len(rows)) < 0.4))
    whole, imputed = (
        model.mle(data).slopes(by="area", reference="a00")["mean"][1]
        for data in (rows, apc.impute(gappy, survey="year", model=model, m=3, seed=1))
    )
    assert imputed == pytest.approx(whole, rel=0.2)


def test_prior_checks_include_the_groups_spread():
    tight = apc.Priors(
        sd=apc.half_normal(0.001), coefficients=apc.normal(0, 0.001), intercept=apc.normal(-7, 0.001)
    )
    model = COUNTS.replace(priors=tight)
    widths = [
        own.prior_check(sexes()).eval("upper - lower").mean()
        for own in (model, model.replace(by=apc.pooled("sex", prior=apc.half_normal(0.3))))
    ]
    assert widths[1] > 3 * widths[0]


def test_too_many_people_are_refused():
    rows = pd.DataFrame({"person": np.arange(200_001), "age": np.arange(200_001) % 50 + 20.0})
    rows["y"] = np.random.default_rng(0).normal(size=len(rows))
    with pytest.raises(apc.ApcError, match="200,001 groups, and the limit is 200,000"):
        PANEL.replace(formula="y ~ 1").fit(rows)


def test_the_approximation_fails_its_check_where_many_small_errors_add_up():
    """With few binary outcomes a person, it puts a large sd several of its own sds too low."""
    rows = panel(2000)
    chance = 1 / (1 + np.exp(-4 * rows.own))
    rows["y"] = np.random.default_rng(0).binomial(1, chance)
    with pytest.warns(apc.UnhealthyFitWarning, match="sample instead"):
        PANEL.replace(family="logit").fit(rows, **LAPLACE)
    assert PANEL.fit(panel(2000), **LAPLACE).diagnostics.ok
