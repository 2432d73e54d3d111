"""Printing a command's table."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

import apcstan as apc

if TYPE_CHECKING:
    import pandas as pd


def show_table(frame: pd.DataFrame, table: Path | None) -> None:
    """Print a DataFrame, and also write it to the file `table` if there is one."""
    if frame.index.names == [None]:  # results, which may be rates of any size
        typer.echo(frame.to_string(float_format="{:.5g}".format, index=False))
    else:
        typer.echo(frame.to_string(float_format="{:.3f}".format))
    if table:
        apc.write_table(frame, table)
