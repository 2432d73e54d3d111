"""The HTML report and a fit's display in notebooks."""

import copy
import html
import json
import os
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from matplotlib import pyplot

import apcstan as apc
from apcstan.report.page import figures as page_figures

pytestmark = pytest.mark.filterwarnings("ignore::apcstan.UnhealthyFitWarning")

LABELS = ["<script>", "=1+1", "$x_1$", "a|b", "50% & up"]
QUICK = {"seed": 1, "chains": 2, "draws": 20, "engine": "stanli", "progress": False}
COARSE = {"age": apc.rw1("age", width=15), "period": apc.rw2("year"), "cohort": apc.iid(width=25)}


@pytest.fixture(scope="module")
def rows(truth):
    data, rng = truth.data[:1200].copy(), np.random.default_rng(1)
    return data.assign(
        k=data["y"] + rng.integers(0, 2, len(data)),
        n=rng.integers(2, 6, len(data)),
        label=rng.choice(["None", *LABELS], len(data)),
    )


@pytest.fixture(scope="module")
def labelled(rows):
    varying = [apc.varying("label", reference="None")]
    return apc.Model("y ~ x", "probit", **COARSE, varying=varying).fit(rows, **QUICK)


@pytest.fixture(scope="module")
def page(labelled, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    labelled.report(path)
    return path


@pytest.fixture
def words(monkeypatch, tmp_path):
    """A function that gives the text of a fit's report, without the time that figures take."""
    monkeypatch.setattr(page_figures, "picture", lambda title, plot: page_figures.Picture(title))

    def read(fit, **options):
        fit.report(tmp_path / "words.html", **options)
        return text_of((tmp_path / "words.html").read_text(encoding="utf-8"))

    return read


def text_of(source):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", source)).split())


def test_the_page_is_complete_and_holds_nothing_private(page, labelled, rows):
    source = page.read_text(encoding="utf-8")
    assert source.count("data:image/png") == 4
    assert labelled.provenance.stan_code in html.unescape(source)
    assert source.index("UNHEALTHY") < source.index("<h2>")
    assert all(note in text_of(source) for note in labelled.summary().notes)
    assert str(page.parent) not in source and sys.prefix not in source
    assert not re.search(r'(src|href)="(?!data:|#)|<script|url\(', source)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_chromium_shows_labels_as_text_and_every_figure(page, tmp_path):
    # The page allows no script, so a second page frames it and reads what the browser made of it.
    (tmp_path / "probe.html").write_text(
        f"""<iframe width="420" src="{page.as_uri()}" onload="const page = this.contentDocument;
        document.body.textContent = JSON.stringify({{
            text: page.body.innerText, scripts: page.scripts.length,
            images: [...page.images].map(image => image.naturalWidth),
            overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        }})"></iframe>"""
    )
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--dump-dom",
    ] + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "probe.html").as_uri(),
    ]
    seen = json.loads(
        text_of(subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120).stdout)
    )
    assert all(f"label[{label}]" in seen["text"] for label in LABELS)
    assert (seen["scripts"], seen["overflow"]) == (0, 0)
    assert len(seen["images"]) == 4 and min(seen["images"]) > 500


def test_a_report_leaves_pyplot_alone(rows, tmp_path):
    before = pyplot.get_fignums()
    apc.Model("k ~ 1", "multinomial", **COARSE).mle(rows).report(tmp_path / "report.html")
    assert pyplot.get_fignums() == before
    assert "left out" not in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("family", "outcome", "options", "equation"),
    [
        ("probit", "y", {}, "Pr(yi = 1) = Φ(ηi)"),
        ("logit", "k", {"trials": "n"}, "yi ~ Binomial(ni, logit⁻¹(ηi))"),
        ("gaussian", "k", {"counts": "n"}, "log L = Σi ri log p(yi | ηi)"),
        ("poisson", "k", {"exposure": "n"}, "yi ~ Poisson(Ei exp(ηi))"),
        ("negative_binomial", "k", {}, "mean λi = exp(ηi) and variance λi + (φ λi)²"),
        ("continuation_ratio", "k", {"shared": ["x"]}, "log [Pr(yi = m) / Pr(yi > m)] = ηim"),
        ("adjacent_category", "k", {"weights": "n"}, "log [Pr(yi = m) / Pr(yi = m + 1)] = ηim"),
        ("multinomial", "k", {}, "log [Pr(yi = m) / Pr(yi = M)] = ηim"),
        ("ordered_probit", "k", {}, "Pr(yi ≤ m) = Φ(κm − ηi)"),
        ("ordered_logit", "k", {}, "Pr(yi ≤ m) = logit⁻¹(κm − ηi)"),
    ],
)
def test_every_family_has_its_equation(words, rows, family, outcome, options, equation):
    model = apc.Model(f"{outcome} ~ x", family, **COARSE, **options)
    likelihood, bayesian = words(model.mle(rows)), words(model.fit(rows, seed=1, draws=50, method="laplace"))
    assert equation in likelihood and equation in bayesian
    assert "random walk" not in likelihood.partition("Curves")[2]  # maximum likelihood drops the penalties
    assert "Laplace approximation" in bayesian and "No-U-Turn" not in bayesian


def test_equations_follow_the_identification(words, rows):
    model = apc.Model("y ~ 1", "probit", **COARSE)
    assert "μ + (sage − scohort) ai + (speriod + scohort) pi + fage(ai)" in words(model.mle(rows))
    assumed = words(model.replace(identify=apc.zero_slope("period")).mle(rows))
    assert "μ + sage ai + speriod pi + scohort ci" in assumed and "We imposed this restriction" in assumed
    line = words(model.replace(age=apc.linear("age"), cohort=None).mle(rows))
    assert "μ + sage ai + speriod pi + fperiod(pi) ai" in line and "We assumed no effect of cohort" in line


def test_priors_are_those_that_were_fitted(words, rows):
    model = apc.Model("y ~ 1", "probit", **COARSE, priors="stegmueller", identify=apc.by_prior())
    text = words(model.fit([rows[:400], rows[400:800]], **QUICK))
    assert "μ + fage(ai) + fperiod(pi) + fcohort(ci)" in text
    assert "1 / τage² ~ Gamma(0.001, 0.001)" in text and "coefficients had flat priors" in text
    assert "20 draws from each of 2 chains in each of 2 imputed data sets (Rubin 1987)" in text

    model = apc.Model(
        "k ~ 1", "gaussian", age=apc.rw2("age"), period=apc.iid("year", prior=apc.half_normal(7))
    )
    text = words(model.fit(rows.assign(k=100 * rows["k"]), seed=1, draws=50, method="laplace"))
    assert f"Pr(σage > {100 * rows['k'].std(ddof=0):.3g}) = 0.01" in text
    assert "σperiod ~ Half-normal(scale 7)" in text


def test_the_references_are_the_works_cited(page):
    source = page.read_text(encoding="utf-8")
    paragraph, references = re.search(r'id="methods">(.*?)<div(.*?)</div>', source, re.DOTALL).groups()
    cited = set(re.findall(r"(?:\(|; )(\w+)[^();]* (\d{4})(?=[;)])", paragraph))
    assert cited == set(re.findall(r"<p>(\w+),.*?\((\d{4})\)", references))
    assert ("Stegmueller", "2014") in cited and "Eilers" not in references


def test_a_fit_without_rows_leaves_out_what_needs_them(words, labelled, rows, tmp_path):
    loaded = copy.copy(labelled)
    loaded.frames = ()
    assert words(loaded).count("saved without its rows") == 2
    assert words(loaded, data=rows) == words(labelled)
    with pytest.raises(apc.ApcError, match="not the data"):
        loaded.report(tmp_path / "other.html", data=rows[1:])
    with pytest.raises(apc.ApcError, match=r"end in \.html"):
        loaded.report(tmp_path / "other.pdf")
    assert "DIC" not in apc.side_by_side({"loaded": loaded}).index
    assert "DIC" in apc.side_by_side({"loaded": loaded}, data=rows).index


def test_the_data_are_described_by_frequency(words, rows):
    text = words(apc.Model("y ~ 1", "logit", age=apc.linear("age"), counts="n").mle(rows))
    assert f"y1{100 * np.average(rows['y'], weights=rows['n']):.1f}" in text
    assert f"age{np.average(rows['age'], weights=rows['n']):.1f}" in text


def test_the_notebook_display_escapes_labels_and_needs_no_matplotlib(labelled):
    # ArviZ imports the bare package; it is Matplotlib's figures that take time.
    code = "import pickle, sys; pickle.load(sys.stdin.buffer)._repr_html_(); print('matplotlib.figure' in sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(labelled), capture_output=True)
    assert run.stdout.strip() == b"False"
    fragment = labelled._repr_html_()
    assert "<script>" not in fragment and "label[<script>]" in text_of(fragment)
    assert all(note in text_of(fragment) for note in labelled.summary().notes)


def test_no_name_reaches_the_page_as_markup(words, rows, tmp_path):
    data = rows.rename(columns={"y": "<u>y", "x": "<u>x", "n": "<u>n", "year": "<u>t", "label": "<u>l"})
    data["<u>y"] = data["<u>y"].map({0: "<u>no", 1: "<u>yes"})
    model = apc.Model(
        "`<u>y` ~ `<u>x`",
        "logit",
        period=apc.rw1("<u>t"),
        varying=[apc.varying("<u>l", reference="<script>")],
        categories=["<u>no", "<u>yes"],
        weights="<u>n",
    )
    text = words(model.fit(data, seed=1, draws=50, method="laplace"))
    assert "Pr(yi = <u>yes)" in text and "The effect of <u>l, against <script>, varied" in text
    assert not re.search("<u>|<script|&amp;lt;", (tmp_path / "words.html").read_text(encoding="utf-8"))
