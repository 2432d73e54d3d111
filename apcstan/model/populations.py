"""The populations that `by=` names within one fit: their shares, and the times at which each is seen."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from apcstan.data.sample import Sample
from apcstan.errors import listed
from apcstan.model.identification import Ambiguity
from apcstan.model.layout import Layout
from apcstan.model.tiers import distinct_labels
from apcstan.spec.model import Specification


@dataclass(frozen=True)
class Populations:
    """A row for each combination of the columns in `by=`.

    Attributes:
        shares: Of the sample, by weight or exposure.
        seen: For each time whose curve is their own, whether each has rows at each level.
        weights: Those times' weights in centring and detrending, if all levels were seen.
        settled_by: What settles a group's curve at a level that it lacks: "prior" or "nothing".
        is_whole: False if these are only some of a fit's.
    """

    labels: pd.DataFrame
    shares: np.ndarray
    seen: dict[str, np.ndarray]
    weights: dict[str, np.ndarray]
    settled_by: str
    is_whole: bool = True

    @classmethod
    def of(
        cls, spec: Specification, sample: Sample, layout: Layout, size: np.ndarray, penalised: bool
    ) -> Populations:
        number, labels = distinct_labels(sample.frame[spec.group_columns])
        seen = {}
        for term in layout.time_terms:
            structure = term.main.curve.structure
            is_own = spec.is_pooled or term.name not in spec.common
            if is_own and (structure.penalised or structure.any_shape):
                seen[term.name] = np.zeros((len(labels), term.width), bool)
                level = layout.axes[term.name].places_of_labels(sample.axes[term.name].grouped)
                seen[term.name][number, level] = True
        weights = {time: layout.axes[time].weights for time in seen}
        return cls(
            labels, np.bincount(number, size) / size.sum(), seen, weights, "prior" if penalised else "nothing"
        )

    def take(self, places: np.ndarray) -> Populations:
        return replace(
            self,
            is_whole=False,
            labels=self.labels.iloc[places].reset_index(drop=True),
            shares=self.shares[places] / self.shares[places].sum(),
            seen={time: own[places] for time, own in self.seen.items()},
        )


LACKING = "levels that some groups lack"


def without_lacking_levels(
    layout: Layout, complete: dict[str, np.ndarray], weights: dict[str, np.ndarray], settled_by: str
) -> tuple[Layout, list[Ambiguity]]:
    """A level that is not `complete` is no finding, and must not set the others' mean and slope."""
    kept, found = dict(weights), []
    for time, is_complete in complete.items():
        if is_complete.all():
            continue
        if np.count_nonzero(weights[time] * is_complete) > 1:
            kept[time] = weights[time] * is_complete
        labels = [layout.axes[time].labels[place] for place in np.flatnonzero(~is_complete)]
        ending = "rest on the priors" if settled_by == "prior" else "are NaN"
        text = (
            f"The {time} {listed(labels)} can't be estimated in some group here, so results there {ending}."
        )
        levels = layout.spread(time, np.eye(len(is_complete))[~is_complete])
        found.append(Ambiguity(LACKING, (time,), settled_by, layout.in_predictors(levels).T, text, False))
    return layout.reweighted(kept), found
