"""Give any result for each group: work it out on each one's own fit, and stack the tables."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, Protocol

import pandas as pd

from apcstan.errors import ApcError, in_words
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.groups import Labels, Subgroup, as_one, difference, find, groups, with_rows
from apcstan.estimands.table import Table, noted
from apcstan.notes import Note, of_each_group
from apcstan.spec.values import as_tuple

Results = Sequence[tuple[Labels, Any]]


def stacked(results: Results) -> Table:
    """With a column for each of the groups' own."""
    columns = list(results[0][0])
    table = pd.concat([pd.DataFrame(own) for _, own in results], ignore_index=True)
    labels = pd.DataFrame([labels for labels, own in results for _ in range(len(own))], columns=columns)
    result = noted(
        pd.concat([labels, table], axis=1), of_each_group([(key, own.notes) for key, own in results])
    )
    result.attrs = results[0][1].attrs | result.attrs | {"groups": columns}
    return result


class Decorator(Protocol):
    def __call__[Result](self, estimand: Callable[..., Result]) -> Callable[..., Result]: ...


def by_group(stack: Callable[[Results], Any] = stacked, differences: bool = False) -> Decorator:
    """A decorator that lets a result take `by=` with columns of the model's groups.

    Any other name in `by=` goes on to the result itself.

    Args:
        differences: Whether it also takes `reference=`, a group that each other one is then less.
    """

    def decorate[Result](estimand: Callable[..., Result]) -> Callable[..., Result]:
        signature = inspect.signature(estimand)
        added = [name for name in ("by", "reference")[: 1 + differences] if name not in signature.parameters]

        @wraps(estimand)
        def for_each(fit: FittedModel, *args: Any, **kwargs: Any) -> Result:
            extra = {name: kwargs.pop(name, None) for name in added}
            given = signature.bind(fit, *args, **kwargs).arguments
            by, reference = as_tuple((extra | given).get("by")), extra.get("reference")
            columns = [name for name in by if "by" in added or name in fit.context.spec.group_columns]
            if not columns and reference is None:
                return estimand(fit, *args, **kwargs)
            others = [name for name in by if name not in columns]
            given = {name: value for name, value in given.items() if name not in ("fit", "by")}
            given |= {"by": others[0] if len(others) == 1 else others} if others else {}
            fit = with_rows(fit, given.pop("data", None))
            return stack(_each(estimand, fit, columns, reference, given))

        keywords = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in added]
        for_each.__signature__ = signature.replace(parameters=[*signature.parameters.values(), *keywords])  # type: ignore[attr-defined]
        return for_each

    return decorate


def reference_group(among: list[Subgroup], reference: Any) -> Subgroup:
    """`reference` has a value for each column."""
    columns = list(among[0].labels)
    values = as_tuple(reference) if len(columns) > 1 else (reference,)
    if len(values) != len(columns):
        raise ApcError(
            f"reference= needs a value for each of {in_words(map(repr, columns))}, not {reference!r}."
        )
    if len(among) == 1:
        raise ApcError(f"The fit has no other group than {among[0].labels} to compare with it.")
    return find(among, dict(zip(columns, values, strict=True)))


def _each(
    estimand: Callable[..., Any], fit: FittedModel, columns: list[str], reference: Any, given: dict[str, Any]
) -> Results:
    if not columns:
        raise ApcError("reference= names one of the model's groups, so it needs by= with their column.")
    among, results = groups(fit, columns), []
    base = None if reference is None else reference_group(among, reference)
    base_members = base.members() if base else []
    for labels, _, members in among:
        own = {name: _for_group(value, labels, among) for name, value in given.items()}
        if (base and labels == base.labels) or any(
            isinstance(value, list) and not value for value in own.values()
        ):
            continue
        try:
            one = difference(fit, members(), base_members) if base else as_one(fit, members())
            results.append((labels, estimand(one, **own)))
        except ApcError as error:
            where = in_words(f"{name!r} is {value!r}" for name, value in labels.items())
            raise type(error)(f"Where {where}: {error}") from error
    if base and isinstance(first := results[0][1], Table):
        note = Note(f"Each group's results are less those of {in_words(map(repr, base.labels.values()))}.")
        results = [(labels, noted(own, [note, *own.notes])) for labels, own in results]
        results[0][1].attrs = first.attrs | results[0][1].attrs
    return results


def _for_group(value: Any, labels: Labels, among: list[Subgroup]) -> Any:
    """Of assumptions that name one of these groups, those about this one. Any other argument stays as it is."""
    statements = value if isinstance(value, list | tuple) else [value]
    named = [getattr(one, "group", None) for one in statements if hasattr(one, "__dataclass_fields__")]
    known = (
        [label for own, _, _ in among for label in own.values()] if any(x is not None for x in named) else []
    )
    if not any(name in known for name in named):
        return value
    own = [replace(one, group=None) if one.group in labels.values() else one for one in statements]
    return [one for one in own if one.group not in known]
