"""The fits that users get: a fitted model, with the functions of it as methods."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from apcstan.data.sample import Data
from apcstan.engines.likelihood import Estimate
from apcstan.errors import ApcError
from apcstan.estimands import (
    bounds,
    checks,
    criteria,
    curves,
    estimable,
    forecasts,
    gaps,
    groups,
    margins,
    prediction,
    rates,
    sampled,
    standardising,
    summaries,
)
from apcstan.estimands.diagnostics import Diagnostics
from apcstan.estimands.findings import ChiSquared, Findings
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.intervals import Interval
from apcstan.estimands.normal import Normal
from apcstan.estimands.posterior import Posterior
from apcstan.estimands.provenance import Provenance
from apcstan.estimands.table import Table, noted

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(FittedModel):
    """What Bayesian and maximum-likelihood fits share. Plots and files import late, to keep a first fit quick."""

    summary = summaries.summary
    effects = curves.effects
    trends = curves.trends
    slopes = estimable.slopes
    nonlinear = estimable.nonlinear
    second_differences = estimable.second_differences
    canonical = estimable.canonical
    contrast = estimable.contrast
    holds = bounds.holds
    bounds = bounds.bounds
    rate_panel = rates.rate_panel
    standardised = standardising.standardised
    marginal_effects = margins.marginal_effects
    predict = prediction.predict
    predict_draws = prediction.predict_draws
    forecast = forecasts.forecast
    check = checks.check
    group = groups.group
    ranks = gaps.ranks
    gaps = gaps.gaps

    @property
    def failures(self) -> dict[str, str]:
        """The separate groups that could not be fitted, and why."""
        return dict(self.context.failures)

    # Quoted, so that inspect.signature works without matplotlib's slow import.
    def plot(self, prob: float = 0.9, interval: str = "hdi") -> "Figure":  # noqa: UP037
        """An overview: every curve with its band, under a caption that states the assumptions."""
        from apcstan.report.plots.overview import overview

        return overview(self, Interval(prob, interval))

    def report(
        self,
        path: str | Path,
        *,
        prob: float = 0.9,
        interval: str = "hdi",
        data: Data | None = None,
        rows: bool = False,
    ) -> None:
        """Write one self-contained HTML page on the data, model, identification, results and diagnostics.

        Args:
            rows: Whether to show the levels and effects of private terms.
        """
        from apcstan.report.page.html import write

        write(self, path, Interval(prob, interval), data, rows)

    def save(self, path: str | Path, *, rows: bool = False) -> None:
        """Write one NetCDF file for `apc.load`.

        Args:
            rows: Whether to store the respondents' rows, and the levels and effects of private terms. Surveys
                are often restricted, so by default methods that need the rows take them again as `data=`.
        """
        from apcstan.io.saved.file import save

        save(self, path, rows)

    def __repr__(self) -> str:
        return summaries.print_out(self)

    def _repr_html_(self) -> str:
        from apcstan.report.page.html import fragment

        return fragment(self)


class Fit(Result):
    """Posterior draws of a model, from `Model.fit`."""

    distribution: Posterior
    method: Provenance

    dic = criteria.dic
    loo = criteria.loo

    @property
    def posterior(self) -> Posterior:
        return self.distribution

    @property
    def provenance(self) -> Provenance:
        """The `seed`, `stan_code`, `versions` and `settings`."""
        return self.method

    @property
    def is_approximate(self) -> bool:
        return self.method.is_approximate

    @property
    def diagnostics(self) -> Diagnostics:
        """Sampler health: `ok`, `divergences`, `max_rhat` and `min_ess`."""
        return self.method.diagnostics

    @cached_property
    def idata(self) -> Any:
        """The draws as the xarray DataTree that ArviZ takes, in the data's own units and labels."""
        return sampled.data_tree(self.context, self.distribution, self.diagnostics)


def _of_goodness(name: str) -> Any:
    return property(lambda fit: getattr(fit.method.goodness, name))


@dataclass(eq=False, repr=False)
class MlFit(Result):
    """A maximum-likelihood fit, from `Model.mle`. With imputed sets, its statistics are their averages.

    Attributes:
        deviance: G², against the model that is saturated in cells.
        pearson: X², against the same.
        df: The degrees of freedom: cells less the design's `rank`.
        p: The p-value of G².
    """

    distribution: Normal
    method: Findings
    estimate: Estimate | None = None  # with its design, for likelihood ratios; of one set, and never saved

    deviance = _of_goodness("deviance")
    pearson = _of_goodness("pearson")
    df = _of_goodness("df")
    p = _of_goodness("p")
    rank = _of_goodness("rank")
    log_likelihood = _of_goodness("log_likelihood")
    aic = _of_goodness("aic")
    fitted = prediction.fitted

    @property
    def dispersion(self) -> float:
        """The Pearson scale that multiplies variances under `quasi=True`, and otherwise 1."""
        return self.method.dispersion or 1.0

    @property
    def restriction_test(self) -> ChiSquared | None:
        """The test of the overidentifying restrictions, if there are any."""
        return self.method.restriction_test

    @property
    def no_estimate(self) -> dict[str, list[object]]:
        """The levels whose estimates don't exist, by term."""
        return self.method.no_estimate or {}

    def by_logit(self) -> Table:
        """G², X² and df of each logit, among the categories that it compares."""
        columns = self.method.goodness.by_logit
        if columns is None:
            raise ApcError("by_logit() needs a family with several logits, such as continuation_ratio.")
        index = pd.Index(self.context.layout.predictors, name="category")
        table = pd.DataFrame(columns.T, index, ["deviance", "pearson", "df", "p"]).astype({"df": int})
        if table["p"].isna().all():
            return noted(table, ["These logits have no separate tests."])
        return noted(table, ["The logits are independent: G² adds over them."])


def load(path: str | Path, data: Data | None = None) -> Fit | MlFit:
    """Open a saved fit. It needs no CmdStan, and runs no code from the file.

    Args:
        data: The fitted rows, if they weren't saved and methods will need them. Their hash is checked.
    """
    from apcstan.io.saved.file import read

    return _with_methods(groups.with_rows(read(path), data))


def _with_methods(saved: FittedModel) -> Fit | MlFit:
    saved = replace(saved, parts=tuple(map(_with_methods, saved.parts)))
    return (Fit if isinstance(saved.distribution, Posterior) else MlFit)(**vars(saved))
