"""Simulation-based calibration of pooled, spatial and panel models, on CmdStan.

`pytest -m slow -s tests/test_groups_calibration.py` runs it.
"""

import warnings

import numpy as np
import pandas as pd
import pytest
from test_calibration import FALSE_ALARM, KEPT, PRIORS, adjusted_p

import apcstan as apc
from apcstan.data.sample import prepare
from apcstan.model import grouped
from apcstan.model.cells import tabulate
from apcstan.model.design import build
from apcstan.model.prior_draws import draw_prior

ROWS = 780
BORDERS = [(0, 1), (1, 2), (2, 3), (3, 0), (3, 4), (4, 5), (5, 6), (7, 8), (8, 9), (9, 10)]  # 11 is an island
WALKS = {"age": apc.rw2("age"), "period": apc.rw2("year"), "cohort": apc.rw2()}
CASES = {
    "pooled": ("poisson", WALKS | {"by": apc.pooled("area", within="region")}),
    "spatial": ("gaussian", {"age": apc.rw2("age"), "by": apc.pooled("area", neighbours=BORDERS)}),
    "panel": ("logit", {"age": apc.rw2("age"), "terms": [apc.iid("person"), apc.iid("person", slope="x")]}),
}


def departures(design, rng):
    """What the tiers add to each cell's predictor, and their sds, drawn as docs/groups.md states the prior."""
    blocks = [block for tier in design.tiers for block in tier.coefficients.blocks]
    sds = {(block.name, block.level): block.prior.draw(rng, 1)[0] for block in blocks}
    for name, level in sds:
        if str(level).endswith(", spatial"):
            other, share = (name, level.removesuffix(", spatial")), rng.beta(0.5, 0.5)
            sds[name, level], sds[other] = sds[other] * np.sqrt([share, 1 - share])
    added = 0
    for tier, node in zip(design.tiers, design.nodes, strict=True):
        scales = np.concatenate([[sds[one.name, one.level]] * one.size for one in tier.coefficients.blocks])
        root = np.eye(len(tier.nodes)) if tier.graph is None else tier.graph
        theta = root @ rng.normal(size=(root.shape[1], len(scales))) * scales
        added = added + np.sum((design.rows.matrix() @ tier.basis) * theta[node], axis=1)
    return added, sds


def ranks(case, replicates):
    """The truth's rank in each replicate, for the log-likelihood, every sd and the predictors of eight rows."""
    rng, (family, options) = np.random.default_rng(1), CASES[case]
    data = pd.DataFrame({"age": rng.integers(0, 6, ROWS), "year": rng.choice([0, 1, 3, 4], ROWS)})
    data = data.assign(
        y=data.index % 2,
        x=rng.normal(size=ROWS),
        area=data.index % 12,
        region=data.index % 4,
        person=data.index // 3,
    )
    model = apc.Model("y ~ x", family, priors=PRIORS, overdispersion=False, **options)
    design, records = build(tabulate(model, prepare(model, data)))[0], []
    for seed in range(replicates):
        effects, common, parameters = draw_prior(design, rng, 1)
        added, sds = departures(design, rng)
        sds |= {(one.name, one.level): sd for one, sd in zip(design.blocks, common[0], strict=True)}
        eta = (design.rows.matrix() @ effects[0] + added)[design.cell_of]
        y = design.family.draw(rng, eta[None, None], np.ones(ROWS), parameters)[-1, 0]
        with warnings.catch_warnings(action="ignore", category=apc.UnhealthyFitWarning):
            fit = model.fit(data.assign(y=y), seed=seed, chains=1, draws=4 * KEPT, progress=False)
        draws, outcome = fit.all_draws(), design.family.read(model, prepare(model, data.assign(y=y)))
        etas = np.vstack([eta, fit.predict_draws(data, "link")[::4]])
        parameters = {name: np.vstack([x, draws.parameters[name][::4]]) for name, x in parameters.items()}
        values = {"log-likelihood": design.family.log_likelihood(outcome, etas[None], parameters).sum(1)}
        values |= {f"row {row}": etas[:, row] for row in range(11, ROWS, 97)}
        values |= {
            f"{one.name} {one.level}": np.r_[sds[one.name, one.level], draws.sd_of(one)[::4]]
            for one in draws.blocks
        }
        values |= {name: x[:, 0] for name, x in parameters.items()}
        records.append({name: np.sum(x[1:] < x[0]) for name, x in values.items()})
    return pd.DataFrame(records)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_groups_are_calibrated(case, monkeypatch):
    monkeypatch.setattr(
        grouped, "SMALL_TIER", 0
    )  # so that areas and people are leaves, as they are when many
    table = ranks(case, 200)
    print(f"\n{case}: {table.shape[1]} quantities, adjusted p {adjusted_p(table):.3f}")
    assert adjusted_p(table) > FALSE_ALARM
