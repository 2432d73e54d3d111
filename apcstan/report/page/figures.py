"""The report's figures, as PNG: its size is bounded, whatever the number of cells or panels."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from matplotlib.figure import Figure

from apcstan.data.coarse import is_coarse
from apcstan.errors import ApcError
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.intervals import Interval
from apcstan.model.privacy import respondents
from apcstan.report.plots.checks import plot_check, plot_residuals
from apcstan.report.plots.overview import overview
from apcstan.report.plots.solution_line import plot_solution_line

DPI, SHOWN_DPI = 150, 105
MOST_SOLUTION_LINES = 4


@dataclass(frozen=True)
class Picture:
    title: str
    png: str = ""  # in base 64
    width: int = 0
    reason: str = ""  # why there is none


def draw(
    fit: FittedModel, whole: FittedModel, interval: Interval, has_rows: bool
) -> dict[str, list[Picture]]:
    """By section of the page. The checks are aggregates, so they use the `whole` fit, with any private terms."""
    layout, times = fit.context.layout, fit.context.layout.times
    lines, checks, prob = [], [], interval.probability
    if len(times) == 3:
        for logit in layout.predictors[:MOST_SOLUTION_LINES] if layout.by_category else [None]:
            title = (
                f"The solution line of the logit for {logit}" if layout.by_category else "The solution line"
            )
            lines.append(
                picture(
                    title, partial(plot_solution_line, fit, category=logit, prob=prob, interval=interval.kind)
                )
            )
        if layout.by_category and layout.predictors[MOST_SOLUTION_LINES:]:
            lines.append(Picture("The other logits' solution lines", reason="See apc.plot_solution_line."))
    if has_rows and times:
        by = "period" if "period" in times else next(iter(times))
        checks = [
            _check(whole, by, prob),
            picture("Residuals by age and period", partial(plot_residuals, whole)),
        ]
    results = [picture("Effects, with their intervals", partial(overview, fit, interval))]
    return {"identification": lines, "results": results, "diagnostics": checks}


def _check(fit: FittedModel, by: str, prob: float) -> Picture:
    """The predictive check, unless its points would be single respondents' outcomes."""
    title, frame = f"Predictive check by {by}", fit.fitted_rows(None)[0]
    if not is_coarse(fit.context.times.place(frame)[by].grouped, respondents(fit.context.spec, frame)):
        return Picture(title, reason=f"Few respondents share each {by}. Group it with width=.")
    return picture(title, partial(plot_check, fit, by, prob=prob))


def picture(title: str, plot: Callable[..., object]) -> Picture:
    figure, buffer = Figure(), io.BytesIO()
    try:
        plot(figure=figure)
    except ApcError as error:  # such as a slope with no estimate, which shouldn't cost the whole report
        return Picture(title, reason=str(error))
    figure.savefig(buffer, format="png", dpi=DPI)
    return Picture(
        title, base64.b64encode(buffer.getvalue()).decode(), round(SHOWN_DPI * figure.get_figwidth())
    )
