"""What a kind of curve must say of itself. Each kind is a file in `apcstan.terms`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np


@dataclass(frozen=True)
class Symbols:
    """What a structure's equation in the report is written with. Each symbol is HTML."""

    letter: str  # that names the curve
    sd: str
    step_sd: str | None  # of a walk's steps; None under maximum likelihood, which has no priors
    uneven: bool  # whether the gaps between levels differ


@dataclass(frozen=True)
class Structure:
    """A curve is an unpenalised polynomial plus, if it is `penalised`, a normal process with one sd.

    A subclass's fields are the arguments of its constructor, and are what TOML and saved fits hold.
    """

    kind: ClassVar[str]  # the name of its constructor, such as "rw2"
    title: ClassVar[str]  # a noun phrase, for print-outs, the report and the Stan program
    citation: ClassVar[str | None] = None  # a key in report/page/citations.py
    penalised: ClassVar[bool] = False
    any_shape: ClassVar[bool] = False  # whether each level has a value of its own; if not, give `functions`
    ordered: ClassVar[bool] = True  # False if the levels can be names
    needs_lattice: ClassVar[bool] = False  # whether its prior at two points changes with those between them
    continues: ClassVar[bool] = True  # False if it says nothing of levels that the fit never saw

    @property
    def free_powers(self) -> int:
        """How many powers cost nothing under the prior: 1 for a constant, 2 for a line as well, and so on."""
        raise NotImplementedError

    @property
    def more_columns(self) -> tuple[str, ...]:
        """Any that it needs beside its curve's own."""
        return ()

    def prior_root(self, fitted: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, float]:
        """The prior of a penalised structure, for an sd of 1.

        Args:
            fitted: The fitted levels' positions, in order. They alone may set knots and scales.
            at: Any positions.

        Returns:
            R, shaped (position, coefficient), where R R' is the covariance at `at`, up to the free powers;
            and the sd of the steps of any walk behind it.
        """
        return np.zeros((len(at), 1)), 1.0

    def functions(self, fitted: np.ndarray, at: np.ndarray, reaching: np.ndarray) -> np.ndarray:
        """Functions that span the curve as far as the values in `reaching`, shaped (`at`, function)."""
        return ((at - fitted.mean()) / np.ptp(fitted))[:, None] ** np.arange(self.free_powers)

    def grid(self, fitted: np.ndarray, reaching: np.ndarray) -> np.ndarray:
        """Enough positions to tell those functions apart."""
        return np.linspace(fitted[0], fitted[-1], 3 * self.free_powers)

    def equation(self, symbols: Symbols) -> str:
        """Its equation in the report, as HTML; empty if the title says it all."""
        return ""

    def without_prior(self) -> str:
        """Its title under maximum likelihood."""
        return "one free effect for each level" if self.any_shape else str(self)

    def __str__(self) -> str:
        return self.title


def symbol(letter: str, index: str = "") -> str:
    """A mathematical symbol in HTML. Its arguments must not be users' text."""
    return f"<var>{letter}</var><sub>{index}</sub>" if index else f"<var>{letter}</var>"
