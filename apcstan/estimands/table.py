"""A DataFrame that carries its notes."""

import html
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from apcstan.notes import Note, as_notes


class Table(pd.DataFrame):
    """A DataFrame that prints which intervals it shows, what it assumes, and any warning."""

    @property
    def _constructor(self) -> type[Table]:
        return Table

    @property
    def notes(self) -> tuple[Note, ...]:
        return as_notes(self.attrs.get("notes", ()))

    def __repr__(self) -> str:
        with pd.option_context("display.max_columns", None, "display.width", 200):
            return super().__repr__()

    def to_string(self, *args: Any, **kwargs: Any) -> Any:
        text = super().to_string(*args, **kwargs)
        return text and "\n".join([text, *map(wrapped, self.notes)])

    def _repr_html_(self) -> str | None:
        table = pd.DataFrame(self)._repr_html_()
        notes = "".join(f"<p><small>{html.escape(note)}</small></p>" for note in self.notes)
        # These classes keep Jupyter from typesetting a label such as $x_1$.
        return table and f'<div class="tex2jax_ignore mathjax_ignore">{table}{notes}</div>'


def noted(frame: pd.DataFrame, notes: Iterable[str]) -> Table:
    table = Table(frame)
    table.attrs["notes"] = as_notes(notes)
    return table


def on_axes(table: Table, x: str, y: str, is_ratio: bool = False) -> Table:
    """With what a plot of it should call its levels and its values."""
    table.attrs |= {"axes": (x, y), "is_ratio": is_ratio}
    return table


def crossed(columns: Mapping[str, Any]) -> pd.DataFrame:
    """Every combination of these columns' values, with the last changing fastest."""
    return pd.MultiIndex.from_product(list(columns.values()), names=list(columns)).to_frame(index=False)


def leading(frame: pd.DataFrame) -> pd.DataFrame:
    """With the label columns first."""
    labels = [name for name in ("term", "category", "group", "level") if name in frame]
    frame = frame.fillna({"category": ""}) if "category" in frame else frame
    return frame[[*labels, *frame.columns.drop(labels)]].reset_index(drop=True)


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 100, initial_indent=indent, subsequent_indent=indent)
