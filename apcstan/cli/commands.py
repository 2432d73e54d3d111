"""The `apcstan` command. Each subcommand imports what it needs, so that `--help` is quick."""

from collections.abc import Callable

import typer

from apcstan.cli import fitting, preparing, results, saved
from apcstan.cli.exits import with_exit_codes

# In the order that --help lists them.
COMMANDS: list[Callable[..., None]] = [
    preparing.init,
    preparing.check,
    fitting.fit,
    fitting.mle,
    results.show,
    saved.compare,
    fitting.sensitivity,
    saved.forecast,
    saved.report,
    preparing.stan,
    fitting.reproduce,
    preparing.doctor,
]

app = typer.Typer(
    no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)


@app.callback()
def main() -> None:
    """Age-period-cohort analysis on Stan.

    Exit codes: 1 results disagree, 2 a mistake in the input, 3 an unhealthy fit, 4 a toolchain failure.
    """


for command in COMMANDS:
    app.command()(with_exit_codes(command))
