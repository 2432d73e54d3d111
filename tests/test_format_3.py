"""Fits and bundles in format 3, with what they gave before they were saved. Never regenerate them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import apcstan as apc

FOLDER = Path(__file__).parent / "fixtures" / "format_3"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())

# The saved fits have 20 draws, to keep the files small.
pytestmark = pytest.mark.filterwarnings("ignore::apcstan.UnhealthyFitWarning")


def reported(fit, data, by):
    found = {"summary": fit.summary(), "slopes": fit.slopes(by=by)}
    if by:
        found |= {"effects": fit.effects("period", by=by), "gaps": fit.gaps(by=by)}
    found = {name: table[["mean", "sd"]] for name, table in found.items()}
    if "person" not in data:  # people were left out when their fit was saved
        found["seen"] = fit.predict(data[:: len(data) // 5], "link")["mean"]
        found["interval"] = fit.slopes().lower
    return found


@pytest.mark.parametrize("name", EXPECTED)
def test_a_saved_fit_reports_and_predicts_what_it_did(name):
    fit, then = apc.load(FOLDER / f"{name}.nc"), EXPECTED[name]
    assert fit.summary().term.tolist() == then["terms"]
    now = reported(fit, pd.read_csv(FOLDER / then["data"]), then["by"])
    for key, values in then["reported"].items():
        assert np.ravel(now[key]) == pytest.approx(np.array(values, float), rel=1e-7, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_saved_bundle_reproduces(name):
    data = pd.read_csv(FOLDER / EXPECTED[name]["data"])
    assert apc.reproduce(FOLDER / f"{name}.zip", data, progress=False).agree
