"""Human Mortality Database, CDC WONDER and NCI files."""

import pandas as pd
import pytest
from source_files import DEATHS, EXPOSURES, NCI, WONDER

import apcstan as apc


@pytest.fixture
def saved(tmp_path):
    def save(text, name="data.txt"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def test_hmd_deaths_join_their_exposures(saved):
    deaths, exposures = saved(DEATHS), saved(EXPOSURES, "exposures.txt")
    table = apc.read_hmd(deaths, exposures)
    assert list(table) == ["year", "age", "sex", "deaths", "exposure"] and len(table) == 8
    assert table.iloc[0].tolist() == [2000, 0, "female", 10.5, 900.5]
    assert table[table.deaths.isna()][["age", "sex"]].to_numpy().tolist() == [[110, "male"]]
    pd.testing.assert_frame_equal(apc.read(deaths, exposures=str(exposures)), table)
    assert apc.read(deaths, sex="Total").deaths.tolist() == [12.5, 0.25, 11, 1]


def test_an_hmd_cohort_file_gives_cohorts(saved):
    assert list(apc.read(saved(DEATHS.replace("period", "cohort")))) == ["cohort", "age", "sex", "deaths"]


@pytest.mark.parametrize(
    ("deaths", "exposures", "message"),
    [
        (EXPOSURES, DEATHS, "deaths file first"),
        (DEATHS, DEATHS, "not exposures"),
        (DEATHS, EXPOSURES.replace("Utopia", "Erewhon"), "for Erewhon.*for Utopia"),
        (DEATHS, EXPOSURES.replace("2001", "2002"), "covers 2001, 2002"),
        (DEATHS[: DEATHS.rindex("2001")], EXPOSURES, "2001 lacks.*cut short"),
        (NCI, EXPOSURES, "not a Human Mortality Database file"),
    ],
)
def test_hmd_files_that_do_not_match_are_refused(saved, deaths, exposures, message):
    with pytest.raises(apc.ApcError, match=message):
        apc.read_hmd(saved(deaths), saved(exposures, "exposures.txt"))


@pytest.mark.parametrize("separator", "\t,")
def test_wonder_drops_totals_and_never_reads_suppressed_as_zero(saved, separator):
    assert apc.read(saved(WONDER.replace("\t", separator))).astype(object).fillna("-").to_dict("list") == {
        "Ten-Year Age Groups": ["< 1 year", "1-4 years", "-"],
        "Year": [2022, 2023, 2022],
        "Deaths": ["-", 12, 0],
        "Population": [1000, 4000, "-"],
        "Crude Rate": ["-", 300, "-"],
    }


def test_wonder_warns_of_rows_left_out(saved):
    with pytest.warns(UserWarning, match="Show Suppressed"):
        apc.read_wonder(saved(WONDER.replace("True", "False")))


@pytest.mark.parametrize("separator", ",;")
def test_nci_pairs_become_rows(saved, separator):
    assert apc.read(saved(NCI.replace(",", separator))).to_numpy().tolist() == [
        [50, 1990, 1940, 1, 100],
        [50, 1995, 1945, 2, 200],
        [55, 1990, 1935, 3, 300],
        [55, 1995, 1940, 4, 400],
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("Age: 50", "Age:", "Start Age"), (",4,400,", "", "Line 6 has 2 cells"), ("3,300", "\n3,300", None)],
)
def test_a_damaged_nci_file_is_refused(saved, old, new, message):
    with pytest.raises(apc.ApcError, match=message or "Line 6 is empty"):
        apc.read_nci(saved(NCI.replace(old, new) + "5,500,6,600\n"))


def test_real_downloads(shared):
    folder = shared("data/as_downloaded")
    holford = apc.read(folder / "nci_Holford1983Biometrics.csv")
    pd.testing.assert_frame_equal(holford, apc.read(folder / "nci_Holford1983Biometrics.xlsx"))
    assert holford.iloc[-1].tolist() == [80, 1965, 1885, 1374, 66000]
    assert len(apc.read(folder / "nci_brcamort.csv")) == 30 * 10

    uk = apc.read(folder / "hmd_uk_Deaths_1x1.txt", exposures=folder / "hmd_uk_Exposures_1x1.txt")
    assert len(uk) == 73 * 111 * 2 and uk.iloc[0].tolist() == [1950, 0, "female", 10782.11, 402457.34]

    drugs = apc.read(folder / "cdc_wonder_drug_deaths_1999_2019.txt")
    assert len(drugs) == 21 * 102
    terms = {"age": apc.factor("Single-Year Ages"), "period": apc.factor("Year"), "cohort": None}
    fit = apc.Model("Deaths ~ 1", "poisson", exposure="Population", **terms).mle(drugs, missing="drop")
    assert fit.df == (85 - 1) * (21 - 1)
