"""What the model that will be fitted says about each column."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from apcstan.data import formula
from apcstan.data.columns import refuse_rows, take
from apcstan.data.lexis import time_columns
from apcstan.data.recording import columns_of
from apcstan.data.sample import design_columns
from apcstan.spec.model import Specification


@dataclass(frozen=True)
class Roles:
    """The names of a model's columns, by their part in it. Without a model, all are empty.

    Attributes:
        outcome: The columns on the formula's left.
        covariates: Those on its right, the times, and the columns of varying slopes and other terms.
        design: Weights, strata, PSUs, exposures and trials, which predict but are never imputed.
        nominal: Those that the model treats as labels, even if they hold numbers.
        transformed: Those inside an expression, such as np.log(income), which not every value may suit.
    """

    outcome: tuple[Hashable, ...] = ()
    covariates: tuple[Hashable, ...] = ()
    design: tuple[Hashable, ...] = ()
    nominal: frozenset[Hashable] = frozenset()
    transformed: frozenset[Hashable] = frozenset()

    @property
    def columns(self) -> list[Hashable]:
        """All of the model's columns, once each."""
        return list(dict.fromkeys([*self.outcome, *self.covariates, *self.design]))


def roles_in(model: Specification, data: pd.DataFrame) -> Roles:
    """The roles of a model's columns, which must all be in the data."""
    parsed, times = formula.parse(model.formula), time_columns(model, data.columns).values()
    outcome, inputs = formula.inputs(parsed)
    covariates = [*inputs, *times, *model.other_columns]
    used = take(data, [*outcome, *covariates, *design_columns(model)])
    if model.counts and used.isna().any(axis=None):
        refuse_rows(
            data[model.counts],
            (data[model.counts] != 1).to_numpy(bool, na_value=True),
            "stands for other than one person",
            "Each person needs their own imputed values, so repeat each row that many times, with "
            f"data.loc[data.index.repeat(data[{model.counts!r}])], and take counts= out of the model.",
        )

    nominal = {slope.column for slope in model.varying if slope.reference is not None}
    nominal |= {str(term.column) for term in model.terms if term.kind in ("iid", "factor") and not term.width}
    nominal |= {name for term in model.terms for name in getattr(term.structure, "crossed", ())}
    nominal |= set(model.group_columns)
    transformed: set[str] = set()
    for term in (*parsed.lhs, *parsed.rhs):
        for factor in filter(is_expression, term.factors):
            names = columns_of(factor)
            transformed.update(names)
            if len(names) == 1 and re.fullmatch(rf"C\(`?{re.escape(names[0])}`?(,.*)?\)", factor.expr):
                nominal.update(names)
    design = [name for name in design_columns(model) if name not in (*outcome, *covariates)]
    return Roles(
        outcome, tuple(covariates), tuple(design), frozenset(nominal) - set(times), frozenset(transformed)
    )


def is_expression(factor: Any) -> bool:
    """Whether one of formulaic's factors is computed, rather than a column's name or a constant."""
    return bool(factor.eval_method.value == "python")
