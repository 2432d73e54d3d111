"""Priors. A scale left as None is set from the outcome, so that results don't depend on its units."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from apcstan.errors import ApcError
from apcstan.spec.values import finite, moderate, one_of, positive

SD_PRIOR_KINDS = ("exponential", "half_normal", "half_t", "uniform", "gamma")


@dataclass(frozen=True)
class SdPrior:
    """A prior on a standard deviation."""

    kind: str
    scale: float | None = None
    shape: float | None = None

    def __post_init__(self) -> None:
        one_of("prior", self.kind, SD_PRIOR_KINDS)
        for value in (self.scale, self.shape):
            if value is not None:
                moderate(f"Each argument of the {self.kind} prior", value)

    def __str__(self) -> str:
        return f"{self.kind}({', '.join(f'{x:g}' for x in (self.shape, self.scale) if x is not None)})"


@dataclass(frozen=True)
class CoefficientPrior:
    """A normal prior on unpenalised coefficients. An infinite sd makes it flat."""

    sd: float | None = None
    mean: float = 0.0

    def __post_init__(self) -> None:
        finite("A normal prior's mean", self.mean)
        if self.sd not in (None, math.inf):
            moderate("A normal prior's sd", self.sd)

    def __str__(self) -> str:
        if self.sd is None:
            return "weak normal"
        return "flat" if self.sd == math.inf else f"normal({self.mean:g}, {self.sd:g})"


def exponential(upper: float | None = None) -> SdPrior:
    """The default: exponential on the sd, with P(sd > upper) = 0.01."""
    return SdPrior("exponential", upper)


def half_normal(scale: float | None = None) -> SdPrior:
    """Half-normal on the sd."""
    return SdPrior("half_normal", scale)


def half_t(df: float = 3, scale: float | None = None) -> SdPrior:
    """Half Student-t on the sd."""
    return SdPrior("half_t", scale, df)


def uniform(upper: float | None = None) -> SdPrior:
    """Uniform on the sd, from zero to `upper`."""
    return SdPrior("uniform", upper)


def gamma(shape: float = 0.001, rate: float = 0.001) -> SdPrior:
    """Gamma on the precision of a walk's unscaled steps, as in Stegmueller (2014, section 2.4)."""
    return SdPrior("gamma", positive("A gamma prior's rate", rate), positive("A gamma prior's shape", shape))


def normal(mean: float = 0.0, sd: float | None = None) -> CoefficientPrior:
    """Normal on unpenalised coefficients, in the data's own units."""
    return CoefficientPrior(sd, mean)


def flat() -> CoefficientPrior:
    """Improper and flat on unpenalised coefficients."""
    return CoefficientPrior(math.inf)


@dataclass(frozen=True)
class Priors:
    """A model's priors. A term's own `prior=` overrides `sd`.

    Attributes:
        sd: Every smoothing sd.
        coefficients: Covariates, linear trends, factor levels, and the constants of varying slopes.
        intercept: The intercept at the covariates' means, or each cutpoint.
        scale: The residual sd of a gaussian outcome, or the dispersion of a negative binomial.
        covariates: Priors for single covariates, by their names in `summary()`.
    """

    sd: SdPrior = SdPrior("exponential")
    coefficients: CoefficientPrior = CoefficientPrior()
    intercept: CoefficientPrior = CoefficientPrior()
    scale: SdPrior = SdPrior("half_t", None, 3)
    covariates: Mapping[str, CoefficientPrior] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "covariates", dict(self.covariates))
        for name in ("sd", "scale"):
            check_sd_prior(name, getattr(self, name))
        for name, prior in [
            ("coefficients", self.coefficients),
            ("intercept", self.intercept),
            *self.covariates.items(),
        ]:
            if not isinstance(prior, CoefficientPrior):
                raise ApcError(f"The prior for {name!r} must be apc.normal() or apc.flat(), not {prior!r}.")


def check_sd_prior(name: str, prior: object) -> None:
    if not isinstance(prior, SdPrior):
        choices = ", ".join(f"apc.{kind}()" for kind in SD_PRIOR_KINDS)
        raise ApcError(f"The prior for {name!r} must be one of {choices}, not {prior!r}.")


NAMED_PRIORS = {
    "default": Priors(),
    "stegmueller": Priors(sd=gamma(), coefficients=flat(), intercept=flat(), scale=gamma()),
}


def as_priors(value: object) -> Priors:
    """Priors from a name, a prior for every smoothing sd, or a full set."""
    if isinstance(value, Priors):
        return value
    if isinstance(value, SdPrior):
        return Priors(sd=value)
    if not isinstance(value, str):
        raise ApcError(
            f"priors must be 'default', 'stegmueller', a prior for the sds or apc.Priors(...), not {value!r}."
        )
    one_of("priors", value, NAMED_PRIORS)
    return NAMED_PRIORS[value]
