"""The specification of a model."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from apcstan.errors import ApcError
from apcstan.spec.assumptions import Convention, Restriction, by_prior, no_assumption
from apcstan.spec.groups import Pooled, Separate, as_groupings
from apcstan.spec.priors import Priors, SdPrior, as_priors
from apcstan.spec.terms import AXES, Curve, Varying
from apcstan.spec.values import as_tuple, one_of, whole

MOST_SUPPRESSED = 30  # the width of the range


@dataclass(frozen=True)
class Specification:
    """Everything that the user declares, checked as far as it can be without data."""

    formula: str
    family: str
    _: KW_ONLY
    age: Curve | None = None
    period: Curve | None = None
    cohort: Curve | None = None
    varying: Sequence[Varying] = ()
    terms: Sequence[Curve] = ()
    by: Any = ()
    exposure: str | None = None
    trials: str | None = None
    counts: str | None = None
    weights: str | None = None
    strata: str | None = None
    psu: str | None = None
    waves: str | None = None
    suppressed: Sequence[int] = ()
    overdispersion: bool | None = None
    categories: Sequence[Any] = ()
    shared: Sequence[str] = ()
    accept: Mapping[str, Any] | None = field(default=None, hash=False)
    priors: Priors | SdPrior | str = "default"
    identify: Any = ()
    detrend: str = "levels"
    conventions: int = 2

    def __post_init__(self) -> None:
        for name in ("varying", "terms", "categories", "shared", "identify", "suppressed"):
            object.__setattr__(self, name, as_tuple(getattr(self, name)))
        object.__setattr__(self, "priors", as_priors(self.priors))
        object.__setattr__(self, "by", as_groupings(self.by))
        if not isinstance(self.formula, str) or self.formula.count("~") < 1:
            raise ApcError(f"The formula must read like 'y ~ x1 + x2' or 'y ~ 1', not {self.formula!r}.")
        one_of("detrend", self.detrend, ("levels", "observations"))
        one_of("conventions", self.conventions, (1, 2))
        for axis in AXES:
            curve = getattr(self, axis)
            _expect(
                axis, [] if curve is None else [curve], Curve, f"None or a term such as apc.rw2('{axis}')"
            )
        _expect("varying", self.varying, Varying, "a list such as [apc.varying('party')]")
        _expect("terms", self.terms, Curve, "a list such as [apc.spline('income'), apc.iid('region')]")
        _expect("identify", self.identify, Convention | Restriction, "an assumption such as apc.by_prior()")
        _expect("shared", self.shared, str, "a list of terms or covariates, such as ['age', 'sex']")
        for name in ("exposure", "trials", "counts", "weights", "strata", "psu", "waves"):
            _expect(name, [getattr(self, name)], str | None, "a column's name")
        _expect("overdispersion", [self.overdispersion], bool | None, "True, False or None")
        if self.waves and not self.weights:
            raise ApcError("waves= says where survey weights are normalised, so it needs weights=.")
        if self.suppressed:
            lowest = whole("The lowest suppressed count", self.suppressed[0], 0, 1000)
            if len(self.suppressed) != 2:
                raise ApcError(
                    f"suppressed= is a missing count's range, such as (1, 9), not {self.suppressed}."
                )
            whole("The highest suppressed count", self.suppressed[1], lowest, lowest + MOST_SUPPRESSED)
        if self.weights is not None and self.weights == self.counts:
            raise ApcError(
                f"{self.weights!r} can't be both. counts= is for frequencies, and weights= for survey weights."
            )
        _expect("accept", [self.accept], Mapping | None, "values by column, such as {'income': [9999]}")
        if self.accept:
            object.__setattr__(self, "accept", {name: list(self.accepted(name)) for name in self.accept})
        _expect("categories", self.categories, Hashable, "a list of the outcome's values")
        if len(set(self.categories)) < len(self.categories):
            raise ApcError(f"categories lists a value twice: {self.categories}.")
        if any(curve.column is None or curve.kind == "omit" for curve in self.terms):
            raise ApcError("Each entry of terms needs a column and an effect, as in apc.spline('income').")
        if self.by_prior and no_assumption() in self.identify:
            raise ApcError("by_prior() and no_assumption() contradict each other. Keep one.")
        self._check_groups()

    def _check_groups(self) -> None:
        over_times = [*self.time_terms.values(), *(slope.curve for slope in self.varying)]
        if any(curve.structure.more_columns for curve in over_times):
            raise ApcError("apc.iid on combinations or slopes belongs in terms=.")
        if self.by_prior and (self.is_pooled or self.common):
            raise ApcError("by_prior() can't divide the trends of groups that share terms. Leave it out.")
        if self.restrictions and self.common:
            raise ApcError(
                "Groups with common terms take no restrictions in identify=. Fit them without, and pass the "
                "assumption to a result, as in fit.effects('age', assume=...)."
            )
        for name in self.group_columns:
            if name in [curve.column for curve in self.time_terms.values()]:
                raise ApcError(
                    f"{name!r} is a time, so it can't be a column of groups too. Take it out of by=."
                )

    @property
    def time_terms(self) -> dict[str, Curve]:
        """The age, period and cohort terms that have an effect."""
        curves = {axis: getattr(self, axis) for axis in AXES}
        return {axis: curve for axis, curve in curves.items() if curve and curve.kind != "omit"}

    @property
    def other_columns(self) -> list[str]:
        """Those of the varying slopes, other terms and groups."""
        of_terms = [
            name for curve in self.terms for name in (str(curve.column), *curve.structure.more_columns)
        ]
        return [*(slope.column for slope in self.varying), *of_terms, *self.group_columns]

    @property
    def group_columns(self) -> list[str]:
        return [name for grouping in self.by for name in grouping.columns]

    @property
    def innermost_columns(self) -> list[str]:
        """Enough of those to tell all groups apart."""
        return [grouping.column for grouping in self.by]

    @property
    def split_columns(self) -> list[str]:
        """Those whose groups share nothing, and so are fits of their own."""
        return [one.column for one in self.by if isinstance(one, Separate) and not one.common]

    @property
    def common(self) -> tuple[str, ...]:
        """The terms that separate groups share."""
        return tuple(name for one in self.by if isinstance(one, Separate) for name in one.common)

    @property
    def is_pooled(self) -> bool:
        return any(isinstance(one, Pooled) for one in self.by)

    @property
    def curves(self) -> list[Curve]:
        """Of the times, the varying slopes and the other terms."""
        return [*self.time_terms.values(), *(slope.curve for slope in self.varying), *self.terms]

    @property
    def size_column(self) -> str | None:
        """The column of exposures or trials, if there is one."""
        return self.exposure or self.trials

    @property
    def counts_events(self) -> bool:
        """Whether the outcome is a number of events or of successes."""
        return bool(self.size_column) or self.family in ("poisson", "negative_binomial")

    def accepted(self, column: str) -> tuple[Any, ...]:
        """The column's values that the user vouches for, though they look like missing-value codes or totals."""
        return as_tuple((self.accept or {}).get(column))

    @property
    def by_prior(self) -> bool:
        return by_prior() in self.identify

    @property
    def restrictions(self) -> list[Restriction]:
        return [assumption for assumption in self.identify if isinstance(assumption, Restriction)]

    @property
    def may_stay_open(self) -> bool:
        """Whether the user accepts that nothing settles the linear trend."""
        return not self.identify or no_assumption() in self.identify

    @property
    def has_survey_design(self) -> bool:
        return bool(self.weights or self.strata or self.psu)

    def survey_design(self) -> str:
        parts = {
            "normalised weights": self.weights,
            "waves": self.waves,
            "strata": self.strata,
            "PSUs": self.psu,
        }
        return ", ".join(f"{role} {name!r}" for role, name in parts.items() if name)

    def __str__(self) -> str:
        return "\n".join(self.describe())

    def describe(self) -> list[str]:
        """The model in words, a line for each term."""
        columns = [
            f"{name} {getattr(self, name)!r}"
            for name in ("exposure", "trials", "counts")
            if getattr(self, name)
        ]
        if self.suppressed:
            columns.append(f"missing counts from {self.suppressed[0]} to {self.suppressed[1]}")
        lines = [", ".join([f"{self.family}: {self.formula}", *columns])]
        for axis, curve in self.time_terms.items():
            lines.append(f"  {axis}: {curve}" + (f", on {curve.column!r}" if curve.column else ""))
        lines += [f"  {slope.column}: slope over {slope.over}, {slope.curve}" for slope in self.varying]
        lines += [f"  {curve.column}: {curve}" for curve in self.terms]
        lines += [f"  by {grouping.column}: {grouping}" for grouping in self.by]
        if self.shared:
            lines.append(f"  shared by all logits: {', '.join(self.shared)}")
        return lines


def _expect(name: str, values: Sequence[object], kind: Any, example: str) -> None:
    for value in values:
        if not isinstance(value, kind):
            shown = f"a {type(value).__name__}" if hasattr(value, "shape") else repr(value)
            raise ApcError(f"{name}= takes {example}, not {shown}.")
