"""The predictors that stand for the terms of the model that will be fitted."""

import math
from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from apcstan.data import formula
from apcstan.data.labels import lower_bounds
from apcstan.data.lexis import grouped, time_columns
from apcstan.data.recording import columns_of
from apcstan.imputation.chained.features import MOST_KNOTS, Feature, Scale, curve, expression, main_effect
from apcstan.imputation.chained.predictors import PredictorBlock, Shrinkage
from apcstan.imputation.columns import Coded
from apcstan.imputation.plan import Plan
from apcstan.imputation.roles import is_expression
from apcstan.spec.groups import Pooled
from apcstan.spec.model import Specification
from apcstan.spec.values import as_tuple
from apcstan.terms.iid import Exchangeable

# A curve with this many levels has the data to go unshrunk, as it does in `mle`. A smooth curve with more
# is shrunk, as it is in `fit`, and keeps this many shapes.
FEW_LEVELS = 25
MOST_OF_GROUPS = 1000  # predictors for the groups of one column
ROUGH_KINDS = ("iid", "factor", "rw1")  # these keep every shape


class ModelTerms:
    """The blocks for a model's formula, curves, varying slopes and survey design.

    Attributes:
        blocks: All but those among the `main_effects` that it was given.
        other_times: The times, beside the period, over which a slope varies.
        implied_age: The age, if the model derives it from the period and the cohort.
        too_large: Columns whose groups were left out, wholly or in part, because there are too many.
    """

    def __init__(
        self, model: Specification, plan: Plan, main_effects: Mapping[Hashable, PredictorBlock]
    ) -> None:
        self.model, self.plan, self.main_effects = model, plan, main_effects
        self.too_large: list[Hashable] = []
        self.implied_age: Scale | None = None
        self.times = self._times()
        varied_over = dict.fromkeys(slope.over for slope in model.varying if slope.over != "period")
        self.other_times = [self.times[axis] for axis in varied_over]
        self.blocks = [
            *self._formula(),
            *self._curves(),
            *self._varying_slopes(),
            *self._groups(),
            *self._design(),
        ]

    def _times(self) -> dict[str, Scale]:
        """Each time that the columns give or imply, grouped as the model groups it."""
        times = {
            axis: _time_scale(self.plan.coded[name], axis)
            for axis, name in time_columns(self.model, self.plan.data.columns).items()
        }
        if set(times) == {"age", "period"}:
            times["cohort"] = times["period"].plus(times["age"], -1)
        elif set(times) == {"cohort", "period"}:
            times["age"] = self.implied_age = times["period"].plus(times["cohort"], -1)
        elif set(times) == {"age", "cohort"}:
            times["period"] = times["cohort"].plus(times["age"])
        return {
            axis: time.mapped(partial(grouped, curve=getattr(self.model, axis)))
            for axis, time in times.items()
        }

    def _formula(self) -> Iterator[PredictorBlock]:
        """Each term of the formula, and each smaller product of its factors, since features are centred."""
        features: dict[str, Feature] = {}
        products: dict[tuple[str, ...], None] = {}
        for term in formula.parse(self.model.formula).rhs:
            factors = {factor.expr: factor for factor in term.factors if columns_of(factor)}
            features |= {text: self._factor(factors[text]) for text in factors if text not in features}
            for size in range(1, len(factors) + 1):
                products |= dict.fromkeys(combinations(sorted(factors), size))
        for product in products:
            if len(product) > 1 or product[0] not in self.main_effects:
                yield _term(*(features[text] for text in product))

    def _factor(self, factor: Any) -> Feature:
        """One of formulaic's factors: a column, or an expression such as np.log(income)."""
        columns = [self.plan.coded[name] for name in columns_of(factor)]
        if is_expression(factor):
            return expression(factor, columns, self.plan.known)
        return main_effect(columns[0])

    def _curves(self) -> Iterator[PredictorBlock]:
        """Those of the times, and of the model's other terms."""
        for axis, term in self.model.time_terms.items():
            yield self._curve(self.times[axis], term.kind)
        for term in self.model.terms:
            column = self.plan.coded[term.column]
            scale = _number_scale(column).mapped(partial(grouped, curve=term))
            if term.kind in ("iid", "factor") and len(scale.levels(self.plan.known)) > MOST_KNOTS:
                self.too_large.append(column.name)
            else:
                yield self._curve(scale, term.kind)

    def _varying_slopes(self) -> Iterator[PredictorBlock]:
        for slope in self.model.varying:
            feature = main_effect(self.plan.coded[slope.column])
            if slope.column not in self.main_effects:
                yield _term(feature)
            # The feature is centred, so the time needs a curve of its own even where the model has none.
            yield self._curve(self.times[slope.over], slope.kind, feature)
            if slope.over not in self.model.time_terms:
                yield self._curve(self.times[slope.over], slope.kind)

    def _groups(self) -> Iterator[PredictorBlock]:
        """Each group's own curves and coefficients, and the combinations and slopes of exchangeable terms."""
        model = self.model
        for grouping in model.by:
            is_pooled = isinstance(grouping, Pooled)
            times = [self._curve(self.times[axis], term.kind) for axis, term in model.time_terms.items()]
            own = [_term(), *([] if is_pooled else self._formula_terms()), *times]
            for name in grouping.columns:
                yield from self._within([name], own, is_pooled)
        for term in model.terms:
            if isinstance(term.structure, Exchangeable) and term.structure.more_columns:
                slopes = [main_effect(self.plan.coded[name]) for name in as_tuple(term.structure.slope)]
                yield from self._within([str(term.column), *term.structure.crossed], [_term(*slopes)], True)

    def _formula_terms(self) -> list[PredictorBlock]:
        inputs = formula.inputs(formula.parse(self.model.formula))[1]
        return [*(_term(main_effect(self.plan.coded[name])) for name in inputs), *self._formula()]

    def _within(
        self, columns: list[str], blocks: list[PredictorBlock], is_pooled: bool
    ) -> Iterator[PredictorBlock]:
        """The blocks, once for each combination of these columns, as far as there is room."""
        features = [curve(Scale.of(name), self.plan.known, slice(None), smooth=False) for name in columns]
        groups, room = math.prod(feature.width for feature in features), MOST_OF_GROUPS
        for block in blocks:
            room -= groups * block.width
            if room < 0 or any(len(Scale.of(name).levels(self.plan.known)) > MOST_KNOTS for name in columns):
                self.too_large.append(columns[0])
                return
            if block.features or len(columns) > 1 or columns[0] not in self.main_effects:
                shrinkage = Shrinkage.ALWAYS if is_pooled else block.shrinkage
                yield PredictorBlock((*features, *block.features), shrinkage)

    def _curve(self, scale: Scale, kind: str, *multiplier: Feature) -> PredictorBlock:
        """A curve of one of the model's kinds, such as "rw2", times a covariate if it is a varying slope."""
        if kind == "linear":
            parts = slice(1)
        elif kind in ROUGH_KINDS:
            parts = slice(None)
        else:
            parts = slice(FEW_LEVELS)
        shapes = curve(scale, self.plan.known, parts, smooth=kind not in ("iid", "factor"))
        if kind == "factor" or shapes.width < FEW_LEVELS:
            return _term(*multiplier, shapes)
        return PredictorBlock((*multiplier, shapes), Shrinkage.ALWAYS)

    def _design(self) -> Iterator[PredictorBlock]:
        """A weighted fit needs imputations that know the weights, strata and PSUs."""
        model, known = self.model, self.plan.known
        for name in filter(None, [model.weights, model.exposure, model.trials]):
            size = _number_scale(self.plan.coded[name]).mapped(_log_of_positive)
            line = curve(size, known, slice(1))
            yield PredictorBlock((line,), Shrinkage.NEVER)
            yield PredictorBlock((curve(size, known, slice(1, 5)),))
            if name == model.weights:
                yield from (PredictorBlock((*main.features, line)) for main in self.main_effects.values())

        groups = {}
        if model.strata:
            groups[model.strata] = Scale.of(model.strata)
        if model.psu:
            groups[model.psu] = _within(model.psu, model.strata, known)
        for name, scale in groups.items():
            if len(scale.levels(known)) > MOST_KNOTS:
                self.too_large.append(name)
            else:
                yield PredictorBlock((curve(scale, known, slice(None), smooth=False),))


def _term(*features: Feature) -> PredictorBlock:
    """The product of some features, which the outcome's regression does not shrink."""
    return PredictorBlock(features, Shrinkage.EXCEPT_FOR_OUTCOME)


def _log_of_positive(values: np.ndarray) -> np.ndarray:
    return np.log(np.where(values > 0, values, np.nan))


def _within(psu: str, strata: str | None, known: Mapping[Hashable, np.ndarray]) -> Scale:
    """A number for each PSU, since PSUs may be numbered afresh in each stratum."""
    if strata is None:
        return Scale.of(psu)
    stride = np.nanmax(known[psu]) - np.nanmin(known[psu]) + 1
    return Scale.of(strata).mapped(lambda stratum: stratum * stride).plus(Scale.of(psu))


def _time_scale(column: Coded, axis: str) -> Scale:
    """A time as numbers, with labels such as "25-29" at their lower bounds."""
    if column.levels is None:
        return Scale.of(column.name)
    codes = np.unique(column.observed)
    labels = pd.Series(column.levels[codes.astype(int)], name=column.name).astype("category")
    return _looked_up(column.name, codes, lower_bounds(labels, axis))


def _number_scale(column: Coded) -> Scale:
    """The numbers that a column holds or its labels spell; failing that, the labels' positions."""
    if column.levels is not None:
        numbers = pd.to_numeric(column.levels.to_series(), errors="coerce").to_numpy(float)
        if np.isfinite(numbers).all():
            return _looked_up(column.name, np.arange(len(numbers)), numbers)
    return Scale.of(column.name)


def _looked_up(name: Hashable, codes: np.ndarray, numbers: np.ndarray) -> Scale:
    """The scale that puts each of a column's codes at its number."""
    return Scale.of(name).mapped(lambda values: np.interp(values, codes, numbers))
