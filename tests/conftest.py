from pathlib import Path

import matplotlib
import pandas as pd
import pytest
import scipy.linalg  # noqa: F401  so that its BLAS is loaded, and limited too
from hypothesis import settings
from threadpoolctl import threadpool_limits

import apcstan as apc

matplotlib.use("agg")
threadpool_limits(1, "blas")  # workers that each spin a thread on every core slow each other many times over
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """A function that gives the path of reference data that may not be redistributed."""

    def path(name):
        if not (SHARED / name).exists():
            pytest.skip(f"needs ../shared/{name}")
        return SHARED / name

    return path


@pytest.fixture(scope="session")
def dataset(shared):
    return lambda name: pd.read_csv(shared(f"data/{name}"))


@pytest.fixture(scope="session")
def truth():
    return apc.simulate(4000, seed=1)


@pytest.fixture
def survey(truth):
    return truth.data.copy()


@pytest.fixture(scope="session")
def model():
    return apc.Model(
        "y ~ x",
        "probit",
        age=apc.spline("age"),
        period=apc.rw2("year"),
        cohort=apc.rw2(width=5),
        varying=[apc.varying("group")],
    )


@pytest.fixture(scope="session")
def fit(model, truth):
    return model.fit(truth.data, seed=1, engine="stanli", progress=False)
