"""The commands that fit a model: fit, mle, sensitivity and reproduce."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import apcstan as apc
from apcstan.cli.arguments import (
    BundleFile,
    Force,
    KeepRows,
    OutputFile,
    Quiet,
    ReportFile,
    SpecFile,
    TableFile,
)
from apcstan.cli.exits import DISAGREES, UNHEALTHY
from apcstan.cli.inputs import open_project
from apcstan.cli.printing import show_table
from apcstan.errors import ApcError
from apcstan.files import claim

if TYPE_CHECKING:
    from apcstan.workflow.fits import Fit, MlFit
    from apcstan.workflow.project import Project


def fit(
    spec: SpecFile,
    output: OutputFile = None,
    table: TableFile = None,
    report: ReportFile = None,
    bundle: BundleFile = None,
    keep_rows: KeepRows = False,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Sample the posterior, print it, and save it (by default beside the specification, as .nc)."""
    project, output = open_project(spec), output or spec.with_suffix(".nc")
    claim(force, output, report, bundle, table=table, inputs=[spec, *project.files])
    result = project.model.fit(
        project.data(), missing=project.missing, progress=not quiet, **project.sections["fit"]
    )
    _deliver(result, project, output, keep_rows, table, report, bundle)


def mle(
    spec: SpecFile,
    submodels: Annotated[
        bool, typer.Option("--deviance-table", help="Fit and test all submodels instead.")
    ] = False,
    sharing: Annotated[
        bool, typer.Option("--sharing-table", help="Test which terms groups or logits can share.")
    ] = False,
    method: Annotated[str, typer.Option(help="newton, ipf or gis.")] = "newton",
    quasi: Annotated[bool, typer.Option("--quasi", help="Allow for overdispersion.")] = False,
    output: OutputFile = None,
    table: TableFile = None,
    report: ReportFile = None,
    bundle: BundleFile = None,
    keep_rows: KeepRows = False,
    force: Force = False,
) -> None:
    """Fit by maximum likelihood, which needs no CmdStan."""
    project = open_project(spec)
    claim(force, output, report, bundle, table=table, inputs=[spec, *project.files])
    if not (submodels or sharing):
        result = project.model.mle(project.data(), method=method, quasi=quasi, missing=project.missing)
        _deliver(result, project, output, keep_rows, table, report, bundle)
    elif output or report or bundle:
        raise ApcError("A table of tests is not a fit. Write it with --table.")
    elif submodels and sharing:
        raise ApcError("Ask for --deviance-table or --sharing-table, not both.")
    else:
        tests = apc.sharing_table if sharing else apc.deviance_table
        show_table(tests(project.model, project.data(), quasi=quasi, missing=project.missing), table)


def sensitivity(spec: SpecFile, table: TableFile = None, force: Force = False, quiet: Quiet = False) -> None:
    """Refit under other priors and assumptions. After an interrupt, the same command resumes."""
    project = open_project(spec)
    claim(force, table=table, inputs=[spec, *project.files])
    settings = {key: value for key, value in project.sections["fit"].items() if key != "cores"}
    result = apc.sensitivity(
        project.model,
        project.data(),
        missing=project.missing,
        progress=not quiet,
        **project.sweep(),
        **settings,
    )
    typer.echo(repr(result))
    if table:
        apc.write_table(result.table, table)
    if (result.variants["status"] != "ok").any():
        raise typer.Exit(UNHEALTHY)


def reproduce(
    bundle: Annotated[Path, typer.Argument(help="A replication bundle.")],
    data: Annotated[list[Path], typer.Argument(help="Its data file, or one for each imputed set.")],
    quiet: Quiet = False,
) -> None:
    """Rerun a bundle, and say whether the results agree within Monte Carlo error."""
    result = apc.reproduce(bundle, data, progress=not quiet)
    typer.echo(repr(result))
    if not result.agree:
        raise typer.Exit(DISAGREES)


def _deliver(
    result: Fit | MlFit,
    project: Project,
    output: Path | None,
    rows: bool,
    table: Path | None,
    report: Path | None,
    bundle: Path | None,
) -> None:
    """Print a fit, and write each of the files that was asked for. `rows` keeps the data and private terms."""
    from apcstan.estimands.public import to_write

    shared = to_write(result, rows)
    typer.echo(repr(shared))
    writers: list[tuple[Path | None, Callable[[Path], None]]] = [
        (output, lambda path: result.save(path, rows=rows)),
        (table, lambda path: apc.write_table(shared.summary(), path)),
        (
            bundle,
            lambda path: apc.bundle(
                result,
                path,
                sections={name: project.sections[name] for name in ("data", "impute")},
                rows=rows,
            ),
        ),
        (report, lambda path: result.report(path, rows=rows)),
    ]
    for path, write in writers:
        if path:
            write(path)
            typer.echo(f"Wrote {path}", err=True)
