"""A fit as one self-contained HTML page, and as a fragment for notebooks."""

import platform
import warnings
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2

from apcstan.data.sample import Data
from apcstan.engines.stan.program import RESOURCES
from apcstan.errors import ApcError, UnhealthyFitWarning, in_words
from apcstan.estimands import curves, estimable, quantities, summaries
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.groups import with_rows
from apcstan.estimands.intervals import Interval
from apcstan.estimands.public import to_write
from apcstan.estimands.table import noted
from apcstan.files import atomic
from apcstan.report.page import data as page_data, equations as page_model
from apcstan.report.page.citations import Citations
from apcstan.report.tables.publish import headline
from apcstan.report.tables.typeset import typeset

LIBRARIES = ("apcstan", "numpy", "scipy", "pandas", "matplotlib")


def write(
    fit: FittedModel, path: str | Path, interval: Interval, data: Data | None = None, rows: bool = False
) -> None:
    """`data` gives the rows of a fit that was saved without them. Only `rows` shows private terms."""
    # Not at the top, so that a notebook's display needs no Matplotlib.
    from apcstan.report.page import figures as page_figures, groups as page_groups

    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ApcError(
            f"A report is an HTML page, so its name must end in .html, unlike {Path(path).name!r}."
        )
    whole = with_rows(fit, data)
    fit = to_write(whole, rows)
    context, values = fit.context, _overview(fit, interval)
    frames = list(whole.frames)
    with atomic(path) as draft, warnings.catch_warnings():
        warnings.simplefilter("ignore", UnhealthyFitWarning)  # the overview has warned once
        prob, kind = interval.probability, interval.kind
        page = (
            _templates()
            .get_template("page.html.j2")
            .render(
                values,
                model=page_model.describe(fit),
                groups=page_groups.describe_groups(fit, interval),
                cite=Citations(),
                sample=page_data.describe(context, frames) if frames else None,
                times=page_data.times(context),
                slopes=estimable.slopes(fit, prob, interval=kind) if len(context.layout.times) == 3 else None,
                effects={name: curves.effects(fit, name, prob, kind) for name in values["curves"]},
                figures=page_figures.draw(fit, whole, interval, has_rows=bool(frames)),
                versions={"Python": platform.python_version()}
                | {name: metadata.version(name) for name in LIBRARIES},
            )
        )
        draft.write_text(page, encoding="utf-8")


def fragment(fit: FittedModel) -> str:
    """The model, its identification, its estimates and its health."""
    return _templates().get_template("fragment.html.j2").render(_overview(fit, Interval()))


def _overview(fit: FittedModel, interval: Interval) -> dict[str, Any]:
    return {
        "fit": fit,
        "context": fit.context,
        "spec": fit.context.spec,
        "bayesian": not fit.distribution.has_estimate,
        "interval": interval,
        "curves": quantities.curve_names(fit.context),
        "description": summaries.description(fit),
        "estimates": summaries.cut_short(fit, noted(headline(fit, interval), fit.notes(interval))),
        "method_lines": fit.method.lines(fit.context),
    }


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(RESOURCES / "templates" / "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "typeset": typeset,
        "thousands": "{:,.0f}".format,
        "g": "{:.3g}".format,
        "in_words": in_words,
    }
    return environment
