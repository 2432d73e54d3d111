"""Age-period-cohort analysis on Stan.

Names load on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from apcstan.data.impute import impute
    from apcstan.data.read import read
    from apcstan.data.read_hmd import read_hmd
    from apcstan.data.read_nci import read_nci
    from apcstan.data.read_wonder import read_wonder
    from apcstan.data.simulate import simulate
    from apcstan.data.wide import from_wide
    from apcstan.errors import ApcError, IdentificationError, ToolchainError, UnhealthyFitWarning
    from apcstan.report.check_plots import plot_check, plot_comparison, plot_residuals
    from apcstan.report.data_plots import plot_lexis, plot_rates
    from apcstan.report.effect_plots import plot_drifts, plot_effects
    from apcstan.report.forecast_plot import plot_forecast
    from apcstan.report.sensitivity_plot import plot_sensitivity
    from apcstan.report.solution_line import plot_solution_line
    from apcstan.report.tables import side_by_side, write_table
    from apcstan.spec.assumptions import (
        by_prior,
        equal,
        fixed,
        minimum_norm,
        no_assumption,
        restriction,
        slope,
        slope_prior,
        zero_slope,
    )
    from apcstan.spec.inequalities import decreasing, increasing, slope_between
    from apcstan.spec.priors import Priors, exponential, flat, gamma, half_normal, half_t, normal, uniform
    from apcstan.spec.terms import factor, iid, linear, omit, rw1, rw2, spline, varying
    from apcstan.workflow.audit import audit
    from apcstan.workflow.backtest import backtest
    from apcstan.workflow.bundle import bundle
    from apcstan.workflow.compare import compare
    from apcstan.workflow.deviance import deviance_table, likelihood_ratio, sharing_table
    from apcstan.workflow.fits import Fit, MlFit, load
    from apcstan.workflow.model import Model
    from apcstan.workflow.reproduce import reproduce
    from apcstan.workflow.sensitivity import sensitivity

_MODULES = {
    "data.impute": "impute",
    "data.read": "read",
    "data.read_hmd": "read_hmd",
    "data.read_nci": "read_nci",
    "data.read_wonder": "read_wonder",
    "data.simulate": "simulate",
    "data.wide": "from_wide",
    "errors": "ApcError IdentificationError ToolchainError UnhealthyFitWarning",
    "report.check_plots": "plot_check plot_comparison plot_residuals",
    "report.data_plots": "plot_lexis plot_rates",
    "report.effect_plots": "plot_drifts plot_effects",
    "report.forecast_plot": "plot_forecast",
    "report.sensitivity_plot": "plot_sensitivity",
    "report.solution_line": "plot_solution_line",
    "report.tables": "side_by_side write_table",
    "spec.assumptions": "by_prior equal fixed minimum_norm no_assumption restriction slope slope_prior zero_slope",
    "spec.inequalities": "decreasing increasing slope_between",
    "spec.priors": "Priors exponential flat gamma half_normal half_t normal uniform",
    "spec.terms": "factor iid linear omit rw1 rw2 spline varying",
    "workflow.audit": "audit",
    "workflow.backtest": "backtest",
    "workflow.bundle": "bundle",
    "workflow.compare": "compare",
    "workflow.deviance": "deviance_table likelihood_ratio sharing_table",
    "workflow.fits": "Fit MlFit load",
    "workflow.model": "Model",
    "workflow.reproduce": "reproduce",
    "workflow.sensitivity": "sensitivity",
}
__all__ = [
    "ApcError",
    "Fit",
    "IdentificationError",
    "MlFit",
    "Model",
    "Priors",
    "ToolchainError",
    "UnhealthyFitWarning",
    "audit",
    "backtest",
    "bundle",
    "by_prior",
    "compare",
    "decreasing",
    "deviance_table",
    "equal",
    "exponential",
    "factor",
    "fixed",
    "flat",
    "from_wide",
    "gamma",
    "half_normal",
    "half_t",
    "iid",
    "impute",
    "increasing",
    "likelihood_ratio",
    "linear",
    "load",
    "minimum_norm",
    "no_assumption",
    "normal",
    "omit",
    "plot_check",
    "plot_comparison",
    "plot_drifts",
    "plot_effects",
    "plot_forecast",
    "plot_lexis",
    "plot_rates",
    "plot_residuals",
    "plot_sensitivity",
    "plot_solution_line",
    "read",
    "read_hmd",
    "read_nci",
    "read_wonder",
    "reproduce",
    "restriction",
    "rw1",
    "rw2",
    "sensitivity",
    "sharing_table",
    "side_by_side",
    "simulate",
    "slope",
    "slope_between",
    "slope_prior",
    "spline",
    "uniform",
    "varying",
    "write_table",
    "zero_slope",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("apcstan")
    for module, names in _MODULES.items():
        if name in names.split():
            return getattr(import_module(f"apcstan.{module}"), name)
    raise AttributeError(f"module 'apcstan' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
