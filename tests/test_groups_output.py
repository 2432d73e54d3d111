"""Fits with groups are saved, reported, drawn and run from the command line."""

import io
import zipfile

import geopandas
import h5netcdf
import numpy as np
import pandas as pd
import pytest
import shapely
from commands import run
from matplotlib import pyplot
from populations import COUNTS, FREE_COUNTS, LAPLACE, areas, chain, panel, ragged

import apcstan as apc

ROWS = ragged(
    pd.concat(
        [areas(12, seed).assign(sex=sex) for seed, sex in enumerate(["female", "male"])], ignore_index=True
    ),
    "area",
    "a03",
)[["sex", "region", "area", "age", "year", "y", "n"]]
POLYGONS = geopandas.GeoDataFrame(
    {"area": [f"a{place:02}" for place in range(12)]},
    geometry=[shapely.box(place, 0, place + 1, 1) for place in range(12)],
    crs="EPSG:25832",
)
FITS = {
    "pooled": lambda: COUNTS.replace(
        by=["sex", apc.pooled("area", within="region", neighbours=chain(12))]
    ).fit(ROWS, **LAPLACE),
    "common": lambda: COUNTS.replace(by=[apc.separate("sex", common="age"), apc.pooled("area")]).fit(
        ROWS, **LAPLACE
    ),
    "mle": lambda: FREE_COUNTS.replace(by=["sex", apc.separate("area", common="age")]).mle(ROWS),
}


@pytest.fixture(scope="module", params=FITS)
def fit(request):
    yield FITS[request.param]()
    pyplot.close("all")


def results(fit):
    some = ROWS[::97]
    return [
        fit.summary(),
        fit.effects("cohort", by=["sex", "area"]),
        fit.slopes(by="sex", reference="female"),
        fit.standardised({"30-59": 1}, by="area"),
        fit.rate_panel(by="sex").longitudinal_age,
        fit.gaps("period", by="area"),
        fit.predict(some),
        fit.predict(some, by="year"),
    ]


def test_a_loaded_fit_gives_the_same_results(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = apc.load(tmp_path / "fit.nc")
    for ours, theirs in zip(results(loaded), results(fit), strict=True):
        pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, check_categorical=False)
        assert ours.notes == theirs.notes
    assert repr(loaded) == repr(fit)
    assert loaded.check("area", data=ROWS).observed.tolist() == fit.check("area").observed.tolist()
    with pytest.raises(apc.ApcError, match="not the data"):
        loaded.group(sex="male", area="a01").check(data=ROWS)


def test_a_bundle_reproduces_and_a_report_is_written(fit, tmp_path):
    apc.bundle(fit, tmp_path / "fit.zip")
    assert apc.reproduce(tmp_path / "fit.zip", ROWS, progress=False).agree
    fit.report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text("utf-8")
    assert "These are the first and last 6 of 24" in page and 'class="absent"' not in page


def test_separate_fits_compare_with_others_row_by_row():
    rows = ROWS.query("area == 'a00'").sample(frac=1, random_state=0)
    fits = {"apart": COUNTS.replace(by="sex").fit(rows, **LAPLACE), "one": COUNTS.fit(rows, **LAPLACE)}
    pointwise = fits["apart"].loo().pointwise
    assert pointwise.index.equals(rows.index)
    assert pointwise.elpd[rows.sex == "male"].sum() == pytest.approx(fits["apart"].group("male").loo().elpd)
    assert apc.compare(fits).index[0] == "apart"


def test_sweeps_and_backtests_take_groups():
    model = COUNTS.replace(by=["sex", apc.pooled("area")])
    sweep = apc.sensitivity(model, ROWS, priors=[apc.half_normal(0.5)], assumptions=[], **LAPLACE)
    assert sweep.variants.status.tolist() == ["ok", "ok"]
    scores = apc.backtest(model, ROWS, holdout=1, **LAPLACE)
    assert scores.ratio["all"] < 1


def test_plots_show_the_tables_values():
    fit = COUNTS.replace(by=apc.pooled("area")).fit(ROWS.query("sex == 'male'"), **LAPLACE)
    effects, gaps = fit.effects("age", by="area"), fit.gaps()
    ax = apc.plot_groups(effects, highlight="a05")
    assert len(ax.collections[0].get_segments()) == 11
    assert ax.lines[0].get_ydata() == pytest.approx(effects.query("area == 'a05'")["mean"].to_numpy())
    assert [text.get_text() for text in apc.plot_groups(effects, "grid").texts] == POLYGONS.area.index.map(
        "a{:02}".format
    ).tolist()
    ax = apc.plot_ranks(gaps)
    assert [label.get_text() for label in ax.get_yticklabels()] == gaps.sort_values("mean")[
        ::-1
    ].area.tolist()
    colours = apc.plot_map(gaps, POLYGONS[::-1]).collections[0].get_facecolors()
    assert ((colours[:, 0] > colours[:, 2]) == (gaps["mean"] > 1)).all()  # red is above the average
    assert len(apc.plot_map(fit.slopes(by="area"), POLYGONS).axes) == 6  # each slope has its own key
    with pytest.raises(apc.ApcError, match="no area 'a11'"):
        apc.plot_map(gaps, POLYGONS[:11])
    assert len(apc.plot_effects(fit, "age", by="area").axes) == 12


def test_print_outs_stay_short_with_many_groups():
    rows = areas(60)
    for fit in (
        FREE_COUNTS.replace(by="area", overdispersion=True).mle(rows),
        COUNTS.replace(by=apc.pooled("area")).fit(rows, **LAPLACE),
    ):
        assert len(repr(fit).splitlines()) < 75 and len(fit.slopes(by="area").notes) < 12


@pytest.mark.parametrize(
    "changes", [{"terms": [apc.iid("person")]}, {"by": apc.pooled("person")}], ids=["term", "by"]
)
def test_nothing_that_is_written_holds_a_person(changes, tmp_path):
    rows = panel(300).assign(person=lambda own: "id" + own.person.astype(str))
    fit = apc.Model("y ~ x", "gaussian", age=apc.linear("age"), **changes).fit(rows, **LAPLACE)
    for one in (fit, *([fit.group("id10007")] if "by" in changes else [])):
        one.save(tmp_path / "fit.nc")
        with h5netcdf.File(tmp_path / "fit.nc") as file:
            assert b"id10008" not in file["description"][...].tobytes()
            assert not any("departures" in name for name in file.variables)
    fit.report(tmp_path / "fit.html")
    apc.bundle(fit, tmp_path / "fit.zip")
    with zipfile.ZipFile(tmp_path / "fit.zip") as archive:
        texts = [(tmp_path / "fit.html").read_bytes(), *map(archive.read, archive.namelist())]
    assert not any(b"id10008" in text for text in texts)
    fit.save(tmp_path / "fit.nc")
    assert "sd_person" in apc.load(tmp_path / "fit.nc").summary().term.tolist()
    with pytest.raises(apc.ApcError, match="rows=True"):
        apc.load(tmp_path / "fit.nc").predict(rows)
    fit.save(tmp_path / "whole.nc", rows=True)
    assert np.array_equal(
        apc.load(tmp_path / "whole.nc").predict_draws(rows[:9]), fit.predict_draws(rows[:9])
    )


SPECIFICATION = """
formula = "y ~ 1"
family = "poisson"
exposure = "n"
overdispersion = false
age = {{ kind = "rw2", column = "age" }}
period = {{ kind = "rw2", column = "year" }}
cohort = "rw2"
by = ["sex", {{ kind = "pooled", column = "area", neighbours = "{neighbours}" }}]
data = {{ path = "rows.csv" }}
fit = {{ method = "laplace", seed = 1, chains = 2, draws = 300 }}
"""


@pytest.mark.parametrize("neighbours", ["edges.csv", "areas.geojson"])
def test_the_command_line_goes_from_files_to_a_map(neighbours, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("rows.csv", index=False)
    pd.DataFrame(chain(12), columns=["area", "neighbour"]).to_csv("edges.csv", index=False)
    POLYGONS.to_file("areas.geojson")
    (tmp_path / "model.toml").write_text(SPECIFICATION.format(neighbours=neighbours))
    (tmp_path / "standard.csv").write_text("age,people\n30-44,2\n45-59,1\n")
    assert "differences between groups" in run("check model.toml")
    run("fit model.toml -q")
    run("show model.nc gaps --by sex --by area --table gaps.csv --plot map.png --polygons areas.geojson")
    theirs = COUNTS.replace(by=["sex", apc.pooled("area", neighbours=chain(12))]).fit(ROWS, **LAPLACE)
    written = pd.read_csv(io.StringIO((tmp_path / "gaps.csv").read_text("utf-8-sig")), nrows=24)
    assert written["mean"].tolist() == pytest.approx(theirs.gaps()["mean"].tolist())
    assert (tmp_path / "map.png").stat().st_size > 10_000
    assert "less those of 'female'" in run(
        "show model.nc effects --over cohort --by sex --reference female --plot a.png"
    )
    assert "p_highest" in run("show model.nc ranks --by area --standard standard.csv --plot ranks.pdf")
    one_year = run(
        "show model.nc gaps --over period --by area --level 1995 --plot b.png --polygons areas.geojson"
    )
    assert one_year.count(" 1995 ") == 12 and " 1990 " not in one_year
    assert "a11" in run("show model.nc local_drifts --by area --plot grid.svg --grid")
    assert "age and period" in run("mle model.toml --sharing-table")
