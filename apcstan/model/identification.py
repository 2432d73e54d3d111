"""What the data leave free, and what settles it. Every table, print-out and plot asks this, and only this."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from apcstan.model.directions import moves, without_rounding
from apcstan.notes import Kind, Note

RESTS_ON = ("data", "assumption", "convention", "binning", "prior", "nothing")  # from firmest to weakest
LEFT_OPEN = "left open"  # settles nothing, on purpose
TREND = "linear trend"


@dataclass(frozen=True)
class Ambiguity:
    """Directions in the effects that the data can't choose among.

    Attributes:
        subject: What it is called, such as "linear trend" or "'period' and 'midterm'".
        terms: The terms and covariates that it involves.
        settled_by: One of RESTS_ON, or LEFT_OPEN.
        directions: Orthonormal columns over all effects.
        text: Its explanation, in whole sentences.
        is_exact: False if it is free only at unbinned times, and so slightly moves the fitted rows.
    """

    subject: str
    terms: tuple[str, ...]
    settled_by: str
    directions: np.ndarray
    text: str
    is_exact: bool = True

    @property
    def rests_on(self) -> str:
        return "nothing" if self.settled_by == LEFT_OPEN else self.settled_by


@dataclass(frozen=True)
class Identification:
    """A model's ambiguities. A linear result rests on the weakest of those that move it.

    Attributes:
        trend: What settles the linear trend: "open", "assumption", "prior" or "omission".
        movable: Orthonormal directions along which a later assumption may move the time effects.
        overidentifying: How many of the restrictions the data can test.
        cycle_sizes, cycle_steps: The convention takes effects to effects - (cycle_sizes @ effects) @ cycle_steps.
    """

    trend: str
    ambiguities: tuple[Ambiguity, ...]
    movable: np.ndarray
    overidentifying: int
    cycle_sizes: np.ndarray
    cycle_steps: np.ndarray

    def adding(self, *ambiguities: Ambiguity) -> Identification:
        return replace(self, ambiguities=self.ambiguities + ambiguities)

    def by_convention(self, rows: np.ndarray) -> np.ndarray:
        """Rows that read the same functions once the convention on cycles holds."""
        if not len(self.cycle_sizes):
            return rows
        return without_rounding(rows - rows @ self.cycle_steps.T @ self.cycle_sizes, rows)

    def rests_on(self, rows: np.ndarray, exact_only: bool = False) -> np.ndarray:
        """For each linear function, one of RESTS_ON. Pass `exact_only` for the predictors of real rows."""
        weakest = np.zeros(len(rows), int)
        for one in self.ambiguities:
            if one.is_exact or not exact_only:
                weakest = np.maximum(weakest, moves(one.directions, rows) * RESTS_ON.index(one.rests_on))
        return np.array(RESTS_ON, object)[weakest]

    @property
    def unsettled(self) -> np.ndarray:
        """The directions that nothing settles, and that move no fitted row, as columns."""
        found = [one.directions for one in self.ambiguities if one.rests_on == "nothing" and one.is_exact]
        return np.hstack([self.movable[:, :0], *found])

    def is_open(self, term: str) -> bool:
        """Whether the trend in a varying slope is left open, so that its curve shows no line."""
        return any(one.settled_by == LEFT_OPEN and term in one.terms for one in self._beyond_the_trend())

    def moves_with_trend(self, rows: np.ndarray) -> bool:
        return any(moves(one.directions, rows).any() for one in self.ambiguities if one.subject == TREND)

    def about_trend(self) -> list[Note]:
        texts = [one.text for one in self.ambiguities if one.subject == TREND]
        return [Note(text, Kind.IDENTIFICATION) for text in texts[:1]]

    def notes(self, rows: np.ndarray | None = None, term: str | None = None) -> list[Note]:
        """On the other ambiguities: all of them, or those that move these rows or leave this term's trend out."""

        def applies(one: Ambiguity) -> bool:
            if rows is None or not one.directions.size:
                return True
            return bool(moves(one.directions, rows).any()) or (
                one.settled_by == LEFT_OPEN and term in one.terms
            )

        return [
            Note(one.text, Kind.IDENTIFICATION)
            for one in self._beyond_the_trend()
            if one.text and applies(one)
        ]

    def _beyond_the_trend(self) -> list[Ambiguity]:
        return [one for one in self.ambiguities if one.subject != TREND]


def weakest(rests_on: Iterable[str]) -> str:
    """What a result that needs several others rests on."""
    return str(max(rests_on, key=RESTS_ON.index, default="data"))
