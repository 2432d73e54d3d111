"""Before sampling: which directions the data leave free, and what settles each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from apcstan.data.sample import Data
from apcstan.engines import laplace
from apcstan.errors import ApcError, listed
from apcstan.estimands.by_group import stacked
from apcstan.estimands.context import Context
from apcstan.estimands.intervals import Interval
from apcstan.estimands.linear import NO_FINDING, Linear
from apcstan.estimands.normal import Normal
from apcstan.estimands.table import Table, leading, noted, wrapped
from apcstan.model import explain
from apcstan.model.cells import Cells
from apcstan.model.design import Design
from apcstan.model.examine import Examination, examine
from apcstan.model.identification import LEFT_OPEN, TREND
from apcstan.model.layout import COVARIATES
from apcstan.model.restrict import unpenalised_null
from apcstan.model.tiers import Tier
from apcstan.notes import MOST_OF_GROUPS, Kind
from apcstan.spec.model import Specification
from apcstan.spec.terms import AXES
from apcstan.workflow.split import cells_of, split

COLUMNS = ["direction", "terms", "count", "settled_by", "explanation"]


@dataclass(frozen=True, repr=False)
class IdentificationReport:
    """From `Model.identification`.

    Attributes:
        ok: Whether `fit` will accept the model.
        directions: A row for each kind of free direction. `settled_by` is "assumption", "convention",
            "prior", "binning", "nothing", or "left open" for a trend that no reported result depends on.
        chosen: The slopes and coefficients that a prior or binning chose, by the Laplace approximation.
    """

    ok: bool
    directions: pd.DataFrame
    chosen: Table

    @property
    def sentences(self) -> list[str]:
        return list(self.directions["explanation"])

    def __repr__(self) -> str:
        lines = [] if self.ok else ["This model would be refused."]
        for row in self.directions.itertuples():
            lines += [f"{row.direction} ({row.settled_by})", wrapped(row.explanation, "  ")]
        return "\n".join([*lines, *(["", repr(self.chosen)] if len(self.chosen) else [])])


def report_on(spec: Specification, data: Data, missing: str) -> IdentificationReport:
    """With separate groups, a finding that only some have is named for those."""
    each, said_of = [], dict[tuple[object, ...], list[str]]()
    for labels, own, rows in split(spec, data, missing):
        name = " ".join(map(str, labels.values()))
        try:
            each.append((labels, report(cells_of(own, rows, missing))))
            records = each[-1][1].directions.to_numpy().tolist()
        except ApcError as error:
            if not labels:
                raise
            records = [["the whole group", (), 0, "nothing", str(error)]]
        for record in records:
            said_of.setdefault(tuple(record), []).append(name)
    if not spec.split_columns:
        return each[0][1]
    count, records = len({name for names in said_of.values() for name in names}), []
    for (subject, *rest), names in said_of.items():
        records.append((subject if len(names) == count else f"{subject}, in {listed(names)}", *rest))
    records += _about_groups(spec, ()) if not (spec.common or spec.is_pooled) else []
    chosen = stacked([(labels, own.chosen) for labels, own in each]) if each else noted(pd.DataFrame(), [])
    is_ok = len(each) == count and all(own.ok for _, own in each)
    return IdentificationReport(is_ok, pd.DataFrame(records, columns=COLUMNS), chosen)


def _about_groups(
    spec: Specification, tiers: tuple[Tier, ...]
) -> list[tuple[str, tuple[str, ...], int, str, str]]:
    settled_by = {Kind.ASSUMED: "assumption", Kind.IDENTIFICATION: LEFT_OPEN}
    return [
        ("differences between groups", tuple(spec.group_columns), 1, settled_by[note.kind], str(note))
        for note in explain.about_groups(spec, tiers)
        if note.kind in settled_by
    ]


def _of_each_group(context: Context) -> list[tuple[str, tuple[str, ...], int, str, str]]:
    """The levels that groups lack, with the groups that lack the same ones together."""
    found: dict[tuple[str, str], list[str]] = {}
    if populations := context.populations:
        for time, seen in populations.seen.items():
            for place in np.flatnonzero(~seen.all(1)):
                levels = listed(np.array(context.layout.axes[time].labels)[~seen[place]])
                found.setdefault((time, levels), []).append(
                    " ".join(map(str, populations.labels.iloc[place]))
                )
    records: list[tuple[str, tuple[str, ...], int, str, str]] = []
    for (time, levels), names in list(found.items())[:MOST_OF_GROUPS]:
        text = f"There are no rows at the {time} {levels}, so the curve there rests on the priors."
        records.append((f"levels of {time}, in {listed(names)}", (time,), len(names), "prior", text))
    return records


def report(cells: Cells) -> IdentificationReport:
    exam = examine(cells, penalised=True)
    context = Context.of(cells, exam.identification)
    by_binning = cells.spec.by_prior and not unpenalised_null(exam.coefficients, cells.gram).size
    refused: dict[str, tuple[tuple[str, ...], int, str, str]] = {}
    for direction in exam.refused:
        settled_by, text = "nothing", explain.refusal(cells.spec, cells.layout, direction)
        if by_binning and (direction.is_trend or direction.gap_trend):
            settled_by, text = "binning", f"Only the grouping of times would settle it, by accident. {text}"
        refused.setdefault(
            direction.subject(), ((*direction.terms, *direction.covariates), 1, settled_by, text)
        )

    records = [*_about_groups(cells.spec, cells.tiers), *_of_each_group(context)]
    for one in exam.identification.ambiguities:
        count, text = one.directions.shape[1], one.text
        if one.subject == TREND and one.settled_by == "assumption":
            text = " ".join([text, *context.about_restrictions()])
        if one.subject not in refused:
            records.append((one.subject, one.terms, count, one.settled_by, text))
    records += [(subject, *rest) for subject, rest in refused.items()]
    directions = pd.DataFrame(sorted(records, key=lambda record: record[0] != TREND), columns=COLUMNS)

    layout, rows = cells.layout, dict[str, np.ndarray]()
    if by_binning or not exam.refused:
        for row in directions[directions["settled_by"].isin(NO_FINDING)].itertuples():
            if row.direction == TREND:
                rows |= {f"{time} slope": context.average.slope(time) for time in AXES}
            else:
                covariates = zip(layout.covariates.names, layout.values(COVARIATES), strict=True)
                rows |= {name: weights for name, weights in covariates if name in row.terms}
    return IdentificationReport(not exam.refused, directions, _approximate(context, exam, rows))


def _approximate(context: Context, exam: Examination, rows: dict[str, np.ndarray]) -> Table:
    if not rows:
        return noted(pd.DataFrame(columns=["term", "mean", "sd", "lower", "upper"]), [])
    design = Design.of(exam.cells, exam.settled())
    theta, root = laplace.approximate(design).normal(design)
    normal = Normal(design.coefficients.effects(theta), design.coefficients.basis @ root)
    linear = Linear.in_each_predictor(context.layout, np.array(list(rows.values())), {"term": list(rows)})
    table = leading(linear.labels.join(normal.summarise(linear.weights, Interval())))
    note = "What the priors or the binning chose, approximately, with 90% intervals. The data don't identify these."
    return noted(table, [note, *context.about_time_effects()])
