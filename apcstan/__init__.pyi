# Every public name. Type checkers read this file, and so does __init__.py.

from .data.simulate import simulate as simulate
from .errors import (
    ApcError as ApcError,
    IdentificationError as IdentificationError,
    ToolchainError as ToolchainError,
    UnhealthyFitWarning as UnhealthyFitWarning,
)
from .imputation.impute import impute as impute
from .io.readers.gbd import read_gbd as read_gbd
from .io.readers.hmd import read_hmd as read_hmd
from .io.readers.nci import read_nci as read_nci
from .io.readers.read import read as read
from .io.readers.wide import from_wide as from_wide
from .io.readers.wonder import read_wonder as read_wonder
from .report.plots.checks import (
    plot_check as plot_check,
    plot_comparison as plot_comparison,
    plot_residuals as plot_residuals,
)
from .report.plots.data import plot_lexis as plot_lexis, plot_rates as plot_rates
from .report.plots.effects import plot_drifts as plot_drifts, plot_effects as plot_effects
from .report.plots.forecast import plot_forecast as plot_forecast
from .report.plots.groups import plot_groups as plot_groups, plot_ranks as plot_ranks
from .report.plots.maps import plot_map as plot_map
from .report.plots.sensitivity import plot_sensitivity as plot_sensitivity
from .report.plots.solution_line import plot_solution_line as plot_solution_line
from .report.tables.publish import side_by_side as side_by_side, write_table as write_table
from .spec.assumptions import (
    by_prior as by_prior,
    equal as equal,
    fixed as fixed,
    minimum_norm as minimum_norm,
    no_assumption as no_assumption,
    restriction as restriction,
    slope as slope,
    slope_prior as slope_prior,
    zero_slope as zero_slope,
)
from .spec.groups import pooled as pooled, separate as separate
from .spec.inequalities import (
    decreasing as decreasing,
    increasing as increasing,
    slope_between as slope_between,
)
from .spec.priors import (
    Priors as Priors,
    exponential as exponential,
    flat as flat,
    gamma as gamma,
    half_normal as half_normal,
    half_t as half_t,
    normal as normal,
    uniform as uniform,
)
from .spec.terms import omit as omit
from .terms.factor import factor as factor
from .terms.iid import iid as iid
from .terms.linear import linear as linear
from .terms.polynomial import polynomial as polynomial
from .terms.spline import spline as spline
from .terms.varying import varying as varying
from .terms.walk import rw1 as rw1, rw2 as rw2
from .workflow.audit import audit as audit
from .workflow.backtest import backtest as backtest
from .workflow.bundle import bundle as bundle
from .workflow.compare import compare as compare
from .workflow.deviance import (
    deviance_table as deviance_table,
    likelihood_ratio as likelihood_ratio,
    sharing_table as sharing_table,
)
from .workflow.fits import Fit as Fit, MlFit as MlFit, load as load
from .workflow.model import Model as Model
from .workflow.reproduce import reproduce as reproduce
from .workflow.sensitivity import sensitivity as sensitivity
