"""What a fit knows of its model and data, apart from the estimates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from apcstan.data.coarse import covering_ends
from apcstan.data.coding import Coding
from apcstan.data.incomplete import Incomplete
from apcstan.data.sample import fingerprint, predictor_columns
from apcstan.data.times import Times
from apcstan.errors import in_words
from apcstan.estimands.dispersion import Dispersion
from apcstan.estimands.draws import Draws
from apcstan.families import family_of
from apcstan.families.base import Family
from apcstan.model import explain
from apcstan.model.cells import Cells
from apcstan.model.identification import Ambiguity, Identification
from apcstan.model.layout import Layout
from apcstan.model.populations import LACKING, Populations, without_lacking_levels
from apcstan.model.privacy import respondents
from apcstan.model.surface import Surface, average_surface
from apcstan.model.tiers import Role, Tier, mean_departure, places_among
from apcstan.model.withhold import image
from apcstan.notes import Kind, Note
from apcstan.spec.model import Specification


@dataclass(frozen=True)
class Context:
    """Plain data. It holds every term's levels until `public` takes out the private ones."""

    spec: Specification
    layout: Layout
    identification: Identification
    coding: Coding
    times: Times
    rows: int
    dropped: int
    categories: tuple[Any, ...]
    last_period: float
    columns: tuple[str, ...]  # of the data, that the model uses
    data_hashes: tuple[str, ...]  # of those columns, in each imputed set
    outcome_hash: str  # of what the likelihood is a density of
    dispersion: Dispersion | None = None  # of counts, or of successes in trials
    incomplete: Incomplete = Incomplete()  # what the dropped rows lacked
    tiers: tuple[Tier, ...] = ()
    populations: Populations | None = None  # of the tiers or, in a fit with parts, one for each part
    unsettled: Draws | None = None  # directions in the common effects and departures that nothing settles
    failures: tuple[tuple[str, str], ...] = ()  # separate groups that could not be fitted, and why
    private: tuple[
        str, ...
    ] = ()  # in one group's context, the columns that the whole sample shows to be private

    @classmethod
    def of(
        cls,
        cells: Cells,
        identification: Identification,
        dispersion: Dispersion | None = None,
        unsettled: Draws | None = None,
    ) -> Context:
        sample, spec, frames = cells.sample, cells.spec, cells.sample.frames()
        people = respondents(spec, sample.frame, sample.sets)
        context = cls(
            spec=spec,
            layout=cells.layout,
            identification=identification,
            coding=sample.coding,
            times=sample.times,
            rows=len(frames[0]),
            dropped=sample.dropped,
            incomplete=sample.incomplete,
            categories=cells.outcome.categories,
            last_period=covering_ends(sample.axes["period"].label, people)[1]
            if "period" in sample.axes
            else 0.0,
            columns=tuple(sample.frame),
            data_hashes=sample.hashes(),
            dispersion=dispersion,
            outcome_hash=_outcome_hash(spec, sample.coding, frames),
            tiers=cells.tiers,
            unsettled=unsettled,
        )
        return context.over(cells.populations) if cells.populations else context

    def of_rows(self, frames: Sequence[pd.DataFrame]) -> Context:
        """For some of its rows. Without them, no rows match its hashes."""
        if not frames:
            return replace(self, data_hashes=("",) * self.sets, outcome_hash="")
        hashes = tuple(fingerprint(frame[list(self.columns)]) for frame in frames)
        outcome_hash = _outcome_hash(self.spec, self.coding, frames)
        return replace(self, rows=len(frames[0]), data_hashes=hashes, outcome_hash=outcome_hash)

    def over(self, populations: Populations) -> Context:
        """That of the average over these populations, which is no finding at a level that any of them lacks."""
        tiers = []
        for tier in self.tiers:
            if tier.role != Role.TERM:
                nodes = places_among(tier.nodes, populations.labels)
                tier = replace(tier, shares=np.bincount(nodes, populations.shares, len(tier.nodes)))
            tiers.append(tier)
        complete = {time: seen.all(0) for time, seen in populations.seen.items()}
        layout, found = without_lacking_levels(
            self.layout, complete, populations.weights, populations.settled_by
        )
        if self.unsettled is not None:
            moves = self.unsettled.effects + mean_departure(tiers, self.unsettled.departures)
            moves -= moves @ self.identification.cycle_sizes.T @ self.identification.cycle_steps
            found.append(Ambiguity(LACKING, (), "nothing", image(moves.T, np.eye(len(moves))), "", False))
        kept = [one for one in self.identification.ambiguities if one.subject != LACKING]
        identification = replace(self.identification, ambiguities=(*kept, *found))
        return replace(
            self, layout=layout, identification=identification, tiers=tuple(tiers), populations=populations
        )

    @property
    def sets(self) -> int:
        return len(self.data_hashes)

    @property
    def family(self) -> Family:
        return family_of(self.spec)

    @property
    def predictor_columns(self) -> list[str]:
        return predictor_columns(self.spec, self.coding.inputs, self.times.columns)

    @property
    def trend_is_open(self) -> bool:
        return self.identification.trend == "open"

    @cached_property
    def average(self) -> Surface:
        """The surface that results are read from, unless they are asked for by group."""
        return average_surface(self.layout)

    def assumptions(self) -> list[Note]:
        """In sentences, what all the results rest on."""
        return [
            *self.about_trend(),
            *self.about_time_effects(),
            *self.about_restrictions(),
            *explain.about_groups(self.spec, self.tiers),
            *self.caveats(),
        ]

    def about_privacy(self) -> list[Note]:
        """What was left out of a fit to share it, if anything."""
        if not self.layout.withheld:
            return []
        columns = in_words(map(repr, self.layout.withheld))
        return [
            Note(
                f"The levels and effects of {columns} are private, and left out. The intercept averages over them."
            )
        ]

    def about_trend(self) -> list[Note]:
        return self.identification.about_trend()

    def about_restrictions(self) -> list[Note]:
        return explain.about_restrictions(self.spec, self.identification.overidentifying)

    def caveats(self, rows: np.ndarray | None = None, term: str | None = None) -> list[Note]:
        """On what the data leave free, beyond the linear trend: all of it, or what bears on these results."""
        return self.identification.notes(rows, term)

    def about_time_effects(self, averaged: bool = True) -> list[Note]:
        """Their units, what they include and, if they are `averaged`, whose they are."""
        layout, texts = self.layout, []
        if layout.times:
            by_level = self.spec.detrend == "levels"
            weights = "equal weight per level" if by_level else "levels weighted by their observations"
            units = " and ".join(map(repr, self.times.columns.values()))
            texts.append(f"Slopes are per unit of {units}, detrended with {weights}.")
        for time in layout.axes:
            if names := self._folded_into(time):
                texts.append(f"The {time} effect includes that of {in_words(map(repr, names))}.")
        if averaged and layout.multipliers:
            columns = in_words(map(repr, layout.multipliers))
            whose = f"the sample's average over {columns}"
            if self.spec.conventions == 1:
                whose = f"those at the reference level, or at zero, of {columns}"
            texts.append(f"Time effects and slopes are {whose}.")
        if averaged and self.populations:
            labels = self.populations.labels
            inner = [
                name
                for name in self.spec.innermost_columns
                if name not in labels or labels[name].nunique() > 1
            ]
            if inner and (len(labels) > 1 or self.spec.split_columns):
                texts.append(
                    f"Time effects and slopes are averages over {in_words(map(repr, inner))}, by their shares."
                )
        return [Note(text, Kind.REMARK) for text in texts]

    def _folded_into(self, time: str) -> list[str]:
        names = []
        for term in self.layout.terms:
            if (fold := term.folds.get(time)) and term.main is self.layout.covariates:
                used = fold.curve.any(0) | (fold.slope != 0)
                names += [name for name, yes in zip(self.layout.covariates.names, used, strict=True) if yes]
            elif fold:
                names.append(term.name)
        return names


def _outcome_hash(spec: Specification, coding: Coding, frames: Sequence[pd.DataFrame]) -> str:
    observations = [coding.outcome, *filter(None, [spec.counts, spec.trials, spec.weights])]
    return fingerprint(pd.concat(frames)[list(dict.fromkeys(observations))])
