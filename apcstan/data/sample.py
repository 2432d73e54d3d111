"""The rows that a model is fitted to, checked and coded."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from apcstan.data import formula, lexis
from apcstan.data.coding import Coding
from apcstan.data.columns import amounts, check_frame, is_categorical, select
from apcstan.data.incomplete import Incomplete
from apcstan.data.missing_codes import refuse_codes
from apcstan.data.times import RowTimes, Times
from apcstan.data.totals import refuse_totals
from apcstan.data.waves import find_waves
from apcstan.errors import ApcError
from apcstan.spec.model import Specification

type Data = pd.DataFrame | Sequence[pd.DataFrame]  # one data set, or several imputations of one


class OfOneGroup(list[pd.DataFrame]):
    """One group's rows in each imputed set. They differ in number if the group itself was imputed."""


@dataclass(frozen=True)
class Inputs:
    """What terms read from rows, fitted or new."""

    frame: pd.DataFrame  # the columns in use, under the user's index
    covariates: np.ndarray  # shaped (row, covariate)
    axes: dict[str, RowTimes]

    def __len__(self) -> int:
        return len(self.frame)


@dataclass(frozen=True)
class Sample(Inputs):
    """Rows with their outcomes and weights, and the rules by which they were read."""

    outcome: pd.Series
    frequency: np.ndarray  # how many times each row occurs
    weight: np.ndarray  # survey weights, averaging 1
    imputation: np.ndarray  # the set that each row belongs to
    coding: Coding
    times: Times
    sources: tuple[str, ...] = ()  # the formula term behind each covariate, such as "party" or "a:b"
    dropped: int = 0  # incomplete rows, in each set
    incomplete: Incomplete = Incomplete()  # what those rows lacked

    @property
    def sets(self) -> int:
        return int(self.imputation[-1]) + 1

    def one_set(self, number: int) -> Sample:
        own = self.imputation == number
        return replace(
            self,
            frame=self.frame[own],
            outcome=self.outcome[own],
            covariates=self.covariates[own],
            axes={name: times[own] for name, times in self.axes.items()},
            frequency=self.frequency[own],
            weight=self.weight[own],
            imputation=np.zeros(own.sum(), int),
        )

    def frames(self) -> tuple[pd.DataFrame, ...]:
        """Each set's rows, with the outcome and the covariates that only the formula's code can compute."""
        names = list(self.coding.recipes)
        added = {name: self.covariates[:, names.index(name)] for name in self.coding.computed}
        frame = self.frame.assign(**{self.coding.outcome: self.outcome.array}, **added)
        return tuple(frame[self.imputation == number] for number in range(self.sets))

    def hashes(self) -> tuple[str, ...]:
        """Of each set's columns."""
        return tuple(fingerprint(self.frame[self.imputation == number]) for number in range(self.sets))


def as_sets(data: Data) -> list[pd.DataFrame]:
    sets = list(data) if isinstance(data, list | tuple) else [data]
    for one in sets:
        check_frame(one)
    if len({len(one) for one in sets}) != 1 and not isinstance(data, OfOneGroup):
        raise ApcError(
            f"Imputed sets must have the same rows, but their lengths are {[len(one) for one in sets]}."
        )
    return sets


def predictor_columns(spec: Specification, coding_inputs: Sequence[str], times: dict[str, str]) -> list[str]:
    """Those that a prediction needs."""
    return list(dict.fromkeys([*coding_inputs, *times.values(), *spec.other_columns]))


def design_columns(spec: Specification) -> list[str]:
    """Those that say how much each row counts, and how it was sampled."""
    return list(
        filter(
            None, [spec.counts, spec.exposure, spec.trials, spec.weights, spec.strata, spec.psu, spec.waves]
        )
    )


def prepare(spec: Specification, data: Data, missing: str = "raise") -> Sample:
    """Check and code the data. Imputed sets are stacked, so that they get one coding and one basis."""
    sets, parsed = as_sets(data), formula.parse(spec.formula)
    time_columns = lexis.time_columns(spec, sets[0].columns)
    outcome_inputs, inputs = formula.inputs(parsed)
    names = [*outcome_inputs, *predictor_columns(spec, inputs, time_columns), *design_columns(spec)]
    censored = censored_columns(spec, parsed.lhs[0].factors[0].expr, outcome_inputs)
    frames = [select(one, names, missing, censored) for one in sets]
    stacked = frames[0] if len(frames) == 1 else select(pd.concat(frames), names, censored=censored)
    outcome = formula.outcome(parsed, stacked)
    used = observing(spec, stacked, outcome)
    frame = stacked[used]
    if spec.conventions > 1:
        refuse_totals(spec, sets[0], names, outcome_inputs, time_columns, spec.split_columns)
        refuse_codes(spec, parsed, frames[0][used[: len(frames[0])]], time_columns)

    covariates = [*inputs, *(str(curve.column) for curve in spec.terms)]
    numeric = [name for name in covariates if not is_categorical(frame[name])]
    coded = formula.covariates(parsed, frame)
    times = Times.learn(spec, frame, lexis.with_covariate_time(time_columns, numeric))
    axes = times.place(frame)
    required = [name for name in frame if name not in censored]
    if "cohort" in spec.time_terms and "cohort" not in times.columns and "cohort" not in names:
        complete = sets[0][sets[0][required].notna().all(axis=1).to_numpy()]
        in_first = used[: len(complete)]
        times = times.noting_unused_cohorts(complete[in_first], axes["cohort"][np.arange(in_first.sum())])
    frequency, weight = row_weights(spec, frame, find_waves(spec, frame, axes, "period" in times.columns))
    return Sample(
        frame=frame,
        covariates=coded.values,
        axes=axes,
        outcome=outcome[used],
        frequency=frequency,
        weight=weight,
        imputation=np.repeat(np.arange(len(frames)), [len(one) for one in frames])[used],
        coding=coded.coding,
        times=times,
        sources=coded.sources,
        dropped=len(sets[0]) - len(frames[0]),
        incomplete=Incomplete.of(sets[0], required, time_columns.get("period")),
    )


def with_suppression(spec: Specification, data: Data) -> Specification:
    """With the range of suppressed counts that a reader recorded for the outcome, unless the model has its own."""
    recorded = as_sets(data)[0].attrs.get("suppressed", {})
    if (
        spec.suppressed
        or not recorded
        or spec.family not in ("poisson", "negative_binomial")
        or spec.conventions == 1
    ):
        return spec
    return replace(spec, suppressed=recorded.get(formula.parse(spec.formula).lhs[0].factors[0].expr, ()))


def censored_columns(spec: Specification, outcome: str, inputs: Sequence[str]) -> list[str]:
    """The outcome's column, if its missing values are suppressed counts."""
    if spec.suppressed and outcome not in inputs:
        raise ApcError(f"suppressed= needs the outcome to be a column of counts, and not {outcome!r}.")
    return [outcome] if spec.suppressed else []


def observing(spec: Specification, frame: pd.DataFrame, outcome: pd.Series) -> np.ndarray:
    """A row that observes no one carries no information, and would only add empty levels."""
    used = np.ones(len(frame), bool)
    for name in filter(None, [spec.counts, spec.weights, spec.exposure, spec.trials]):
        stray = name in (spec.exposure, spec.trials) and amounts(outcome) > 0  # the family refuses these
        used &= (amounts(frame[name]) > 0) | stray
        if not used.any():
            raise ApcError(f"Column {name!r} is zero in every row, so there is nothing to fit.")
    return used


def row_weights(spec: Specification, frame: pd.DataFrame, wave: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies, and survey weights normalised to average 1 within each wave."""
    frequency, weight = (
        amounts(frame[name]) if name else np.ones(len(frame)) for name in (spec.counts, spec.weights)
    )
    return frequency, weight * (np.bincount(wave, frequency) / np.bincount(wave, frequency * weight))[wave]


def fingerprint(frame: pd.DataFrame) -> str:
    """A hash of the values, whatever the index, and whether numbers are stored as integers or floats."""
    digest = hashlib.sha256()
    for _, column in frame.items():
        if is_categorical(column) and column.cat.categories.dtype.kind not in "iufb":
            values = pd.util.hash_array(np.asarray(column.cat.categories.astype(str), object))[
                column.cat.codes
            ]
            digest.update(values.astype("<u8").tobytes())
        else:
            digest.update((np.asarray(column, float) + 0.0).astype("<f8").tobytes())
    return digest.hexdigest()
