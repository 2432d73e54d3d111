"""Joint tests that some linear functions are all zero."""

import numpy as np
import pandas as pd
import scipy

from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.linear import NO_FINDING
from apcstan.estimands.normal import Normal
from apcstan.estimands.posterior import Posterior
from apcstan.estimands.table import Table, noted
from apcstan.model.identification import weakest


def wald_tests(fit: FittedModel, hypotheses: dict[str, np.ndarray], allow_prior: bool) -> Table:
    """A row for each hypothesis, given as rows over one predictor's entries, in each predictor."""
    layout, identification, records = fit.context.layout, fit.context.identification, []
    distribution, is_survey = fit.distribution, fit.context.spec.has_survey_design
    for place in range(layout.distinct_predictors):
        for name, rows in hypotheses.items():
            weights = layout.in_predictors(rows, [place])
            rests_on, weights = (
                weakest(identification.rests_on(weights)),
                identification.by_convention(weights),
            )
            if isinstance(distribution, Normal):
                test = wald_test(distribution, weights, np.zeros(len(weights)), is_survey)
            elif distribution.smoothed:
                test = _rao_scott_test(distribution.smoothed, weights, np.zeros(len(weights)))
            else:
                test = _posterior_test(distribution, weights)
            if rests_on == "nothing" or (rests_on in NO_FINDING and not allow_prior):
                test = np.nan, test[1], np.nan
            record = {"category": layout.predictors[place]} if layout.by_category else {}
            columns = dict(zip(("statistic", "df", "p"), test, strict=True))
            records.append(record | {"hypothesis": name, **columns, "rests_on": rests_on})
    if isinstance(distribution, Normal) and is_survey:
        note = "Adjusted Wald tests under the design. Where df is not whole, the test is Rao and Scott's."
    elif isinstance(distribution, Normal):
        note = (
            "Wald tests."
            if distribution.df == np.inf and distribution.sets == 1
            else "Wald statistics, with F tests."
        )
    elif distribution.smoothed is None:
        note = "p is from the posterior's normal approximation, which smoothing makes very conservative."
    else:
        note = (
            "Tests of the smoothed estimates against their sampling error, on effective degrees of freedom."
        )
    return noted(pd.DataFrame(records), [note])


def wald_test(
    normal: Normal, weights: np.ndarray, values: np.ndarray, is_survey: bool
) -> tuple[float, float, float]:
    """The statistic, df and p of weights @ effects = values.

    An estimated variance gives an F test: Hotelling's under a survey's design, and Li, Raghunathan and
    Rubin's (1991) with imputed sets. A design's variance that is too poor to invert gives Rao and Scott's.
    """
    miss, root = weights @ normal.centre - values, weights @ normal.root
    within = root[:, : -normal.sets] if normal.sets > 1 else root
    if normal.working_root is not None and not _can_invert(within, weights @ normal.working_root, normal.df):
        return _rao_scott_test(normal, weights, values)
    whitening = _whitening(within @ within.T)
    if not (count := len(whitening)):
        return np.nan, 0, np.nan
    statistic, ratio, error_df = float(np.sum((whitening @ miss) ** 2)), 1.0, normal.df
    if is_survey:
        error_df = normal.df - count + 1
        ratio = error_df / normal.df
    if normal.sets > 1:
        increase = np.sum((whitening @ root[:, -normal.sets :]) ** 2) / count
        statistic, error_df = (
            statistic / (1 + increase),
            min(error_df, _imputation_df(count, normal.sets, increase)),
        )
    return statistic, count, upper_tail(ratio * statistic, count, error_df)


def upper_tail(statistic: float, df: float, error_df: float) -> float:
    """Of a chi-squared statistic whose scale was estimated on `error_df`, which may be infinite."""
    if error_df > 1e9:
        return float(scipy.stats.chi2.sf(statistic, df))
    return float(scipy.stats.f.sf(statistic / df, df, error_df)) if df else np.nan


def _imputation_df(count: int, sets: int, increase: float) -> float:
    between, inverse = count * (sets - 1), 1 / max(increase, 1e-12)
    if between > 4:
        return 4 + (between - 4) * (1 + (1 - 2 / between) * inverse) ** 2
    return between * (1 + 1 / count) * (1 + inverse) ** 2 / 2


def _can_invert(root: np.ndarray, working_root: np.ndarray, df: float) -> bool:
    """Whether a design's covariance, estimated on `df`, has no direction that is suspiciously small.

    A level that only a few PSUs see gets a variance near zero, which would decide a Wald test alone. If all
    were estimated alike, the least design effect would be over (1 - sqrt(k / df))² times their mean (Marchenko
    and Pastur).
    """
    whitened = _whitening(working_root @ working_root.T) @ root
    if (count := len(whitened)) < 2:
        return True
    effects = np.linalg.eigvalsh(whitened @ whitened.T)
    return bool(count <= df - 2 and effects.min() > (1 - np.sqrt(count / df)) ** 2 * effects.mean())


def _rao_scott_test(normal: Normal, weights: np.ndarray, values: np.ndarray) -> tuple[float, float, float]:
    """Measure the estimate's distance from `values` by its working covariance, and allow for the true one.

    Under the hypothesis that is a weighted sum of chi-squares, which is matched by one on fewer degrees of
    freedom (Rao and Scott 1984; for smoothed estimates, compare Wood 2013).
    """
    assert normal.working_root is not None
    working = weights @ normal.working_root
    whitening = _whitening(working @ working.T)
    if not len(whitening):
        return np.nan, 0, np.nan
    shares = np.linalg.svd(whitening @ weights @ normal.root, compute_uv=False) ** 2
    scale, df = shares @ shares / shares.sum(), float(shares.sum() ** 2 / (shares @ shares))
    statistic = float(np.sum((whitening @ (weights @ normal.centre - values)) ** 2) / scale)
    # Not on df times the design's, which would take each direction's variance to come from all the PSUs.
    return statistic, df, upper_tail(statistic, df, normal.df)


def _posterior_test(posterior: Posterior, weights: np.ndarray) -> tuple[float, float, float]:
    """For one group among several, or a fit in format 1, which have no smoothed estimate."""
    mean, covariance = posterior.moments(weights)
    whitening = _whitening(covariance)
    if not len(whitening):
        return np.nan, 0, np.nan
    statistic = float(np.sum((whitening @ mean) ** 2))
    return statistic, len(whitening), upper_tail(statistic, len(whitening), np.inf)


def _whitening(covariance: np.ndarray) -> np.ndarray:
    """Rows that give independent standard normals, one for each direction that varies."""
    variances, axes = np.linalg.eigh(covariance)
    kept = variances > 1e-12 * variances.max(initial=0) + 1e-300
    return (axes[:, kept] / np.sqrt(variances[kept])).T
