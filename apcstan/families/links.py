"""The two latent distributions behind binary and ordered outcomes. Both are symmetric about zero."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

Function = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Link:
    name: str
    cdf: Function
    log_cdf: Function
    log_pdf: Function
    log_pdf_slope: Function
    quantile: Function


PROBIT = Link(
    "probit",
    cdf=special.ndtr,
    log_cdf=special.log_ndtr,
    log_pdf=lambda x: -0.5 * (x**2 + np.log(2 * np.pi)),
    log_pdf_slope=np.negative,
    quantile=special.ndtri,
)
LOGIT = Link(
    "logit",
    cdf=special.expit,
    log_cdf=special.log_expit,
    log_pdf=lambda x: special.log_expit(x) + special.log_expit(-x),
    log_pdf_slope=lambda x: -np.tanh(x / 2),
    quantile=special.logit,
)
