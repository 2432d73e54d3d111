"""A model's data, with the rows that share all their predictors merged into cells."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from apcstan.data.columns import distinct_rows
from apcstan.data.sample import Sample
from apcstan.errors import ApcError, suggestion
from apcstan.families import family_of
from apcstan.families.base import Family, Outcome
from apcstan.model.assemble import Assembler, check_size
from apcstan.model.cycles import Cycle, find_cycles
from apcstan.model.departures import find_tiers, tiered_terms
from apcstan.model.lay_out import lay_out
from apcstan.model.layout import Layout
from apcstan.model.populations import Populations
from apcstan.model.priors import ScaledPrior, scaled_sd_prior
from apcstan.model.rows import Rows
from apcstan.model.tiers import Tier, places_among
from apcstan.spec.model import Specification
from apcstan.spec.priors import as_priors


@dataclass(frozen=True)
class Cells:
    spec: Specification
    sample: Sample
    cell_of: np.ndarray  # each row's cell
    examples: np.ndarray  # a row in each cell
    row_outcome: Outcome  # each row counted once
    outcome: Outcome
    rows: Rows
    gram: np.ndarray  # Z'Z / n, whose null space is what the data leave free
    assembler: Assembler
    cycles: list[Cycle]
    tiers: tuple[Tier, ...]
    nodes: tuple[np.ndarray, ...]  # each cell's, in each tier
    populations: Populations | None

    @property
    def family(self) -> Family:
        return family_of(self.spec)

    @property
    def layout(self) -> Layout:
        return self.assembler.layout

    @property
    def parameter_priors(self) -> dict[str, ScaledPrior]:
        """Of the family's own hyperparameters, such as sigma."""
        prior, family = as_priors(self.spec.priors).scale, self.family
        return {
            name: scaled_sd_prior(prior, family.typical(name, self.outcome)) for name in family.parameters
        }

    def reweighted(self, weights: Mapping[str, np.ndarray]) -> Cells:
        """The same cells, with these times and terms centred and detrended under other weights."""
        return replace(self, assembler=replace(self.assembler, layout=self.layout.reweighted(weights)))


def tabulate(spec: Specification, sample: Sample, penalised: bool = True) -> Cells:
    """`penalised` is False for maximum likelihood."""
    family, cycles = family_of(spec), find_cycles(spec, sample)
    row_outcome = family.read(spec, sample)
    counted = row_outcome.times(sample.frequency * sample.weight)
    size, tiered = family.size(counted), tiered_terms(spec, sample, penalised)
    core = replace(spec, terms=[curve for curve in spec.terms if curve not in tiered], by=())
    layout = lay_out(core, sample, size, cycles, family.predictors(counted), family.has_cutpoints)
    shared = _shared(spec, sample, layout)
    check_size(layout, shared)
    by_row = layout.place(sample)[0]
    grouping = [
        *spec.group_columns,
        *(name for curve in tiered for name in (curve.column, *curve.structure.more_columns)),
    ]
    groups = [pd.factorize(sample.frame[name], sort=True)[0] for name in grouping]
    keys = [*groups, *by_row.keys(*by_row.parts), *counted.keys.values()]
    cell_of, example = distinct_rows(keys, len(by_row))
    outcome, rows = counted.merged(cell_of), by_row.take(example)
    assembler = Assembler(spec, layout, family.large_effect(outcome), family.start(outcome), shared)
    gram = rows.gram(np.full(len(rows), 1 / len(rows)))
    tiers = find_tiers(assembler, sample, size, tiered, penalised)
    nodes = tuple(places_among(tier.nodes, sample.frame.iloc[example]) for tier in tiers)
    populations = Populations.of(spec, sample, layout, size, penalised) if spec.by else None
    return Cells(
        spec,
        sample,
        cell_of,
        example,
        row_outcome,
        outcome,
        rows,
        gram,
        assembler,
        cycles,
        tiers,
        nodes,
        populations,
    )


def shareable(sample: Sample, layout: Layout) -> list[str]:
    """The curves and the formula's terms."""
    return [*(term.name for term in layout.curves), *dict.fromkeys(sample.sources)]


def _shared(spec: Specification, sample: Sample, layout: Layout) -> frozenset[str]:
    """The terms and covariate columns that have one set of effects for all predictors."""
    columns, known = layout.covariates.names, shareable(sample, layout)
    for name in spec.shared:
        if name not in (*known, *columns):
            raise ApcError(f"shared= names {name!r}, which is not a term. {suggestion(name, known)}")
    named = set(known if layout.has_cutpoints else spec.shared)
    sources = zip(columns, sample.sources, strict=True)
    return frozenset(named | {column for column, source in sources if source in named})
