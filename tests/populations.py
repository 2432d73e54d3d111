"""Simulated tables of several populations, with known departures from common curves."""

import numpy as np
import pandas as pd
from scipy import special
from truths import AGES, FACTORS, WALKS, YEARS, predictor

import apcstan as apc

COUNTS = apc.Model("y ~ 1", "poisson", exposure="n", overdispersion=False, **WALKS)
FREE_COUNTS = COUNTS.replace(**FACTORS)
LAPLACE = {"method": "laplace", "seed": 1, "chains": 2, "draws": 300, "progress": False}


def areas(count=12, seed=0, level_sd=0.3, drift_sd=0.01, expected=60, levels=None, drifts=None):
    """Areas a00, a01 and so on, three to a region. `eta` is the truth, and `drift` each area's departure in it."""
    rng = np.random.default_rng(seed)
    groups = pd.DataFrame(
        {
            "area": [f"a{place:02}" for place in range(count)],
            "region": [f"r{place // 3}" for place in range(count)],
            "own": rng.normal(0, level_sd, count) if levels is None else levels,
            "drift": rng.normal(0, drift_sd, count) if drifts is None else drifts,
            "n": rng.uniform(0.5, 2, count) * 1e5,
        }
    )
    cells = pd.DataFrame([(age, year) for age in AGES for year in YEARS], columns=["age", "year"])
    rows = groups.merge(cells, how="cross")
    rows["eta"] = np.log(expected / 1e5) + predictor(rows, 0.2) + rows.own + rows.drift * (rows.year - 1995)
    return rows.assign(y=rng.poisson(rows.n * np.exp(rows.eta)).astype(float))


def sexes(seed=0):
    """Men's rates are about 1.5 times women's, with a drift of their own."""
    rows = areas(2, seed, expected=300, levels=[0, 0.4], drifts=[0, -0.005])
    return rows.assign(sex=rows.area.map({"a00": "female", "a01": "male"})).drop(columns=["area", "region"])


def ragged(rows, column, label):
    """One group starts two periods late, and lacks the oldest age."""
    return rows[(rows[column] != label) | ((rows.year >= 1990) & (rows.age < 65))]


def with_outcome(family, seed=0, count=10, each=400):
    """Respondents in areas, with an outcome for any family."""
    rng = np.random.default_rng(seed)
    rows = areas(count, seed).sample(count * each, replace=True, random_state=seed).reset_index(drop=True)
    rows["x"] = rng.normal(size=len(rows))
    latent = rows.eta - rows.eta.mean() + 0.5 * rows.x
    if family in ("poisson", "negative_binomial"):
        return rows.assign(y=rng.poisson(3 * np.exp(latent) * rng.gamma(8, 1 / 8, len(rows))))
    if family.startswith("beta_binomial"):
        chance = special.expit(latent)
        return rows.assign(n=20, y=rng.binomial(20, rng.beta(30 * chance, 30 * (1 - chance))))
    latent += rng.normal(size=len(rows))
    if family == "gaussian":
        return rows.assign(y=latent)
    return rows.assign(y=np.digitize(latent, [0] if family in ("probit", "logit") else [-0.6, 0.6]))


def chain(count):
    """Each area borders the next."""
    return [(f"a{place:02}", f"a{place + 1:02}") for place in range(count - 1)]


def panel(people=400, waves=5, seed=0, slope_sd=0.0):
    """Each person has their own level, with an sd of 0.6, and perhaps their own slope of x."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), waves)
    rows = pd.DataFrame({"person": 10_000 + person, "year": 2000 + 2 * np.tile(np.arange(waves), people)})
    rows["age"] = rows.year - (1940 + 2 * rng.integers(20, size=people))[person]
    rows["x"], rows["school"] = rng.normal(size=len(rows)), rng.normal(size=people)[person]
    rows["own"] = rng.normal(0, 0.6, people)[person]
    slope = 0.5 + rng.normal(0, slope_sd, people)[person]
    rows["eta"] = 0.02 * (rows.age - 45) + slope * rows.x + 0.3 * rows.school + rows.own
    return rows.assign(y=rows.eta + rng.normal(0, 0.5, len(rows)))
