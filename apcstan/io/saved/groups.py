"""The part of the format that holds groups: their tiers, departures and populations. See docs/format.md."""

from typing import Any

import numpy as np
import pandas as pd

from apcstan.estimands.draws import Draws
from apcstan.estimands.fitted import FittedModel
from apcstan.io.saved.estimates import describe_block, rebuild_block
from apcstan.io.saved.terms import Json, hashable
from apcstan.model.coefficients import Coefficients
from apcstan.model.populations import Populations
from apcstan.model.tiers import Role, Tier


def describe_groups(fit: FittedModel) -> Json:
    context, populations = fit.context, fit.context.populations
    unsettled = context.unsettled
    tiers = [
        {
            "name": tier.name,
            "role": tier.role.value,
            "nodes": _describe_labels(tier.nodes),
            "basis": tier.basis,
            "sds": [describe_block(block) for block in tier.coefficients.blocks],
            "shares": tier.shares,
            "graph": tier.graph,
            "private": tier.private,
            "departures": fit.distribution.departures[tier.name],
            "unsettled": None if unsettled is None else unsettled.departures[tier.name],
        }
        for tier in context.tiers
    ]
    return {
        "tiers": tiers,
        "unsettled": None if unsettled is None else unsettled.effects,
        "populations": populations
        and {
            "labels": _describe_labels(populations.labels),
            "shares": populations.shares,
            "seen": populations.seen,
            "weights": populations.weights,
            "settled_by": populations.settled_by,
            "is_whole": populations.is_whole,
        },
        "failures": context.failures,
    }


def rebuild_groups(saved: Json) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The context's fields, and the departures."""
    populations, unsettled = saved["populations"], saved["unsettled"]
    if populations:
        seen = {time: own.astype(bool) for time, own in populations["seen"].items()}
        populations = Populations(
            **populations | {"labels": _rebuild_labels(populations["labels"]), "seen": seen}
        )
    if unsettled is not None:
        directions = {tier["name"]: tier["unsettled"] for tier in saved["tiers"]}
        unsettled = Draws(unsettled, unsettled[:, :0], {}, departures=directions)
    fields = {
        "tiers": tuple(map(_rebuild_tier, saved["tiers"])),
        "populations": populations,
        "unsettled": unsettled,
        "failures": hashable(saved["failures"]),
    }
    return fields, {tier["name"]: tier["departures"] for tier in saved["tiers"]}


def _rebuild_tier(saved: Json) -> Tier:
    basis, blocks = saved["basis"], tuple(map(rebuild_block, saved["sds"]))
    unpenalised = basis.shape[1] - sum(block.size for block in blocks)
    coefficients = Coefficients(np.zeros(len(basis)), basis, blocks, np.ones(unpenalised))
    nodes, role = _rebuild_labels(saved["nodes"]), Role(saved["role"])
    return Tier(saved["name"], role, nodes, coefficients, saved["shares"], saved["graph"], saved["private"])


def _describe_labels(labels: pd.DataFrame) -> list[Any]:
    return [[name, column.tolist()] for name, column in labels.items()]


def _rebuild_labels(saved: list[Any]) -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(hashable(labels), dtype=object) for name, labels in saved})
