"""The design that every engine fits: cells, and the coefficients that predict them."""

from dataclasses import dataclass, fields, replace

import numpy as np

from apcstan.errors import IdentificationError
from apcstan.model.cells import Cells
from apcstan.model.coefficients import Block, Coefficients
from apcstan.model.examine import examine
from apcstan.model.explain import refusal
from apcstan.model.identification import Identification
from apcstan.model.leaves import Forest


@dataclass(frozen=True)
class Design(Cells):
    """`with_tiers` widens the rows and coefficients, keeps the design that it began from, and plants any leaves."""

    coefficients: Coefficients
    population: Design | None = None
    forest: Forest | None = None

    @classmethod
    def of(cls, cells: Cells, coefficients: Coefficients) -> Design:
        return cls(**{f.name: getattr(cells, f.name) for f in fields(Cells)}, coefficients=coefficients)

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The core's, and then the leaves'."""
        of_leaves = self.forest.blocks if self.forest else ()
        return (*self.coefficients.blocks, *(replace(block, curves=()) for block in of_leaves))

    def by_set(self) -> list[Design]:
        """The same coefficients on each imputed set."""
        return (
            [self] if self.sample.sets == 1 else [self._one_set(number) for number in range(self.sample.sets)]
        )

    def _one_set(self, number: int) -> Design:
        sample, own = self.sample.one_set(number), self.sample.imputation == number
        cells, examples, cell_of = np.unique(self.cell_of[own], return_index=True, return_inverse=True)
        by_row = self.row_outcome.take(own)
        outcome = by_row.times(sample.frequency * sample.weight).merged(cell_of)
        return replace(
            self,
            sample=sample,
            cell_of=cell_of,
            examples=examples,
            row_outcome=by_row,
            outcome=outcome,
            rows=self.rows.take(cells),
            nodes=tuple(own[cells] for own in self.nodes),
        )

    def predictors(self, theta: np.ndarray) -> np.ndarray:
        """Shaped (predictor, cell)."""
        return self.rows.predict(self.coefficients.effects(theta).reshape(len(self.layout.predictors), -1))


def build(cells: Cells, penalised: bool = True) -> tuple[Design, Identification]:
    """Refuses a model with a direction that nothing settles."""
    exam = examine(cells, penalised)
    if exam.refused:
        raise IdentificationError(refusal(cells.spec, cells.layout, exam.refused[0]))
    return Design.of(cells, exam.settled()), exam.identification
