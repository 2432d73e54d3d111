"""From a model and its data to cells, with separate groups that share nothing taken apart first."""

from dataclasses import replace

from apcstan.data.columns import select
from apcstan.data.limits import MOST_LEVELS
from apcstan.data.sample import Data, OfOneGroup, Sample, as_sets, prepare, with_suppression
from apcstan.errors import ApcError, in_words
from apcstan.estimands.groups import Labels, part_of
from apcstan.families import family_of
from apcstan.model.cells import Cells, tabulate
from apcstan.model.tiers import distinct_labels
from apcstan.spec.model import Specification

Part = tuple[Labels, Specification, Data]


def cells_of(spec: Specification, data: Data, missing: str, penalised: bool = True) -> Cells:
    """Of a model that is one fit. `penalised` is False for maximum likelihood."""
    spec = with_suppression(spec, data)
    return tabulate(spec, prepare(spec, data, missing), penalised)


def split(spec: Specification, data: Data, missing: str, sample: Sample | None = None) -> list[Part]:
    """Each separate group's labels, model and rows; or the whole, if there are none.

    Args:
        sample: All the rows, if they have been prepared.
    """
    columns = spec.split_columns
    if not columns:
        return [({}, spec, data)]
    spec = with_suppression(spec, data)
    sample = sample or prepare(spec, data, missing)
    labels = distinct_labels(select(sample.frame, columns))[1]
    if len(labels) > MOST_LEVELS:
        raise ApcError(
            f"{in_words(map(repr, columns))} make {len(labels):,} separate fits, and the limit is {MOST_LEVELS:,}. "
            "Pool the groups with apc.pooled, and check that no column of them is continuous."
        )
    own = replace(spec, by=[one for one in spec.by if one.column not in columns])
    if (
        "categories" in (family := family_of(spec)).options and not spec.trials
    ):  # so that all have one baseline
        own = replace(own, categories=family.read(spec, sample).categories)
    by_set = [(frame, frame.groupby(part_of(labels, frame)).indices) for frame in as_sets(data)]
    found: list[Part] = []
    for place, record in enumerate(labels.to_dict("records")):
        found.append((record, own, OfOneGroup(frame.iloc[rows.get(place, [])] for frame, rows in by_set)))
    return found
