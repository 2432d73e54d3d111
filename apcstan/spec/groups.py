"""How a model treats its populations: each apart, or pooled."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from apcstan.errors import ApcError, in_words
from apcstan.spec.neighbours import Edges, as_edges
from apcstan.spec.priors import SdPrior, check_sd_prior
from apcstan.spec.values import as_tuple

# The columns of result tables, which a column of groups would collide with.
TAKEN = ("term", "level", "mean", "median", "sd", "lower", "upper", "rests_on", "observed", "p", "rank")


@dataclass(frozen=True)
class Separate:
    """Groups with effects of their own, except for the `common` terms. Build one with `separate`."""

    column: str
    common: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def __str__(self) -> str:
        return f"separate, with {in_words(self.common) if self.common else 'nothing'} in common"


@dataclass(frozen=True)
class Pooled:
    """Groups whose departures from common curves are shrunk. Build one with `pooled`."""

    column: str
    within: tuple[str, ...] = ()
    neighbours: Edges = field(default=(), repr=False)
    unobserved: tuple[Any, ...] = ()
    prior: SdPrior | None = None
    private: bool | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        """From the outermost inwards."""
        return (*reversed(self.within), self.column)

    def __str__(self) -> str:
        within = "".join(f" within {name!r}" for name in self.within)
        return f"pooled{within}" + (", and with its neighbours (BYM2)" if self.neighbours else "")


Grouping = Separate | Pooled


def separate(column: str, *, common: str | Sequence[str] = ()) -> Separate:
    """Give each group its own level, plane, curves and coefficients.

    Args:
        common: The times, terms and covariates that all groups share. With none, each group is a fit of its own.
    """
    _check_names("separate", [column, *as_tuple(common)])
    return Separate(column, as_tuple(common))


def pooled(
    column: str,
    *,
    within: str | Sequence[str] = (),
    neighbours: Any = None,
    unobserved: Any = (),
    prior: SdPrior | None = None,
    private: bool | None = None,
) -> Pooled:
    """Let each group depart from the common curves by a level, two slopes and three nonlinear parts.

    Each of those has one sd across the groups, which shrinks sparse groups towards the rest.

    Args:
        within: Columns of larger groups, the nearest first. They depart in the same way.
        neighbours: Makes the level and slopes BYM2. Pairs of areas, a DataFrame of two columns, a dict of
            each area's neighbours, or a GeoDataFrame of polygons with this column.
        unobserved: Areas among the neighbours that have no data, and are predicted from those that do.
        prior: On each of the sds; by default, the model's.
        private: Whether saved fits, reports and bundles leave out the groups, as for any term.
    """
    _check_names("pooled", [column, *as_tuple(within)])
    if prior is not None:
        check_sd_prior(column, prior)
    if not isinstance(private, bool | None):
        raise ApcError(f"private must be True, False or None, not {private!r}.")
    if as_tuple(unobserved) and neighbours is None:
        raise ApcError("unobserved= names areas among the neighbours, so it needs neighbours=.")
    return Pooled(
        column, as_tuple(within), as_edges(neighbours, column), as_tuple(unobserved), prior, private
    )


def as_groupings(by: Any) -> tuple[Grouping, ...]:
    """What `Model(by=)` was given, checked. A bare name stands for `separate`."""
    groupings = tuple(separate(one) if isinstance(one, str) else one for one in as_tuple(by))
    for one in groupings:
        if not isinstance(one, Grouping):
            raise ApcError(f"by= takes a column's name, apc.separate(...) or apc.pooled(...), not {one!r}.")
    columns = [name for one in groupings for name in one.columns]
    for name in columns:
        if columns.count(name) > 1:
            raise ApcError(f"by= names {name!r} twice. Keep one.")
        if name in TAKEN:
            raise ApcError(f"Results have a column {name!r}, so groups can't go by that name. Rename it.")
    if sum(isinstance(one, Separate) and bool(one.common) for one in groupings) > 1:
        raise ApcError("Only one column in by= can have common terms. Combine those columns into one.")
    return groupings


def _check_names(maker: str, names: list[Any]) -> None:
    for name in names:
        if not isinstance(name, str):
            raise ApcError(
                f"apc.{maker}() takes the names of columns and terms, not a {type(name).__name__}."
            )
