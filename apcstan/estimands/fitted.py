"""A fitted model, as plain data. Every estimand is a function of it."""

import os
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from apcstan.data.sample import Data
from apcstan.errors import ApcError, UnhealthyFitWarning, listed
from apcstan.estimands import observed
from apcstan.estimands.context import Context
from apcstan.estimands.draws import Draws
from apcstan.estimands.findings import Findings
from apcstan.estimands.intervals import Interval
from apcstan.estimands.normal import Normal
from apcstan.estimands.population import Population
from apcstan.estimands.posterior import Posterior
from apcstan.estimands.provenance import Provenance
from apcstan.families.base import PEARSON_SCALE
from apcstan.model.tiers import distinct_labels
from apcstan.notes import Kind, Note, of_each_group, of_kind

PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"  # warnings point at the first line outside it


@dataclass(eq=False, repr=False)
class FittedModel:
    """What a fit is made of.

    Attributes:
        distribution: Of the effects.
        method: How that was obtained.
        frames: The fitted rows of each imputed set; none in a fit that was saved without them.
        cells: In such a fit, what it kept of them to average over, if anything.
        parts: With separate groups that share nothing, each one's fit. The rest then describes their average.
    """

    context: Context
    distribution: Posterior | Normal
    method: Provenance | Findings
    frames: tuple[pd.DataFrame, ...] = ()
    cells: tuple[Population, ...] = ()
    parts: tuple[FittedModel, ...] = ()

    @cached_property
    def groups_of_rows(self) -> list[tuple[np.ndarray, pd.DataFrame]]:
        """For the `frames` and then the `cells`: each row's number, and the groups so numbered."""
        frames = [*self.frames, *(one.frame for one in self.cells)]
        return [distinct_labels(frame[self.context.spec.group_columns]) for frame in frames]

    def notes(self, interval: Interval) -> list[Note]:
        """What a table's numbers are, and then the `cautions`."""
        return [Note(self.method.about_numbers(interval), Kind.INTERVAL), *self.cautions()]

    def cautions(self) -> list[Note]:
        """What must go with any result. An unhealthy fit also warns."""
        notes = [*self._about_the_method(), *self.context.incomplete.notes()]
        for note in of_kind(notes, Kind.WARNING):
            warnings.warn(str(note), UnhealthyFitWarning, skip_file_prefixes=(PACKAGE,))
        return notes

    def _about_the_method(self) -> list[Note]:
        context = self.context
        if not self.parts or context.populations is None:
            return [
                *(context.dispersion.notes() if context.dispersion else []),
                *self.method.cautions(context),
            ]
        labels = context.populations.labels.to_dict("records")
        notes = of_each_group(list(zip(labels, map(FittedModel._about_the_method, self.parts), strict=True)))
        if context.failures:
            (name, reason), others = context.failures[0], [name for name, _ in context.failures[1:]]
            text = f"INCOMPLETE FIT: it leaves out {name}, which failed. {reason}"
            notes.append(
                Note(text + (f" So did {listed(others)}; see fit.failures." if others else ""), Kind.WARNING)
            )
        return notes

    def fitted_rows(self, data: Data | None) -> list[pd.DataFrame]:
        """Of each imputed set: those that the fit kept, or `data` once its hash is checked."""
        if data is not None:
            return observed.checked(self.context, data)
        if not self.frames:
            self.context.layout.require_effects()  # in which case the rows would not help
            raise ApcError("This fit was saved without its rows, which this needs. Pass them again as data=.")
        return list(self.frames)

    def all_draws(self) -> Draws:
        draws = self.distribution.all_draws()
        if isinstance(self.method, Findings) and (scale := self.method.dispersion or 1) > 1:
            return replace(draws, parameters={PEARSON_SCALE: np.full((len(draws), 1), scale)})
        return draws

    def draws_by_set(self, most: int | None = None) -> list[Draws]:
        """For each imputed set, with at most this many in all."""
        return self.all_draws().by_set(self.context.sets, most)
