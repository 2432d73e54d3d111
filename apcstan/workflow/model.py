"""The Model, which runs the stages in order."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, Self

import numpy as np

from apcstan.data.sample import Data
from apcstan.engines.stan import program
from apcstan.engines.stan.program_data import stan_data
from apcstan.errors import ApcError, listed
from apcstan.estimands import checks
from apcstan.estimands.context import Context
from apcstan.estimands.draws import Draws
from apcstan.estimands.intervals import EQUAL_TAILED, Interval
from apcstan.estimands.table import Table
from apcstan.families import FAMILIES
from apcstan.model.design import Design, build
from apcstan.model.grouped import common_part, with_tiers
from apcstan.model.prior_draws import draw_departures, draw_prior
from apcstan.model.tiers import mean_departure
from apcstan.spec.model import Specification
from apcstan.spec.values import one_of
from apcstan.workflow import sampling
from apcstan.workflow.fits import Fit, MlFit
from apcstan.workflow.identification import IdentificationReport, report_on
from apcstan.workflow.overdispersion import for_sampling
from apcstan.workflow.separate import estimate_model, sample_model
from apcstan.workflow.split import cells_of, split
from apcstan.workflow.threads import available_cores, one_thread


class Model(Specification):
    """An age-period-cohort model.

    Args:
        formula: The outcome and covariates, in formulaic's syntax; "y ~ 1" for no covariates.
        family: "probit", "logit", "gaussian", "poisson", "negative_binomial", "beta_binomial",
            "beta_binomial_probit", "continuation_ratio",
            "adjacent_category", "multinomial", "ordered_probit" or "ordered_logit".
        age, period, cohort: A term such as `apc.rw2("age")`, or None to leave that time out.
        varying: Slopes that change over time, from `apc.varying`.
        terms: Curves over other columns, such as `apc.spline("income")` or `apc.iid("region")`.
        by: Populations with curves of their own: a column, `apc.separate`, `apc.pooled`, or a list of those.
        exposure: A column of person-time, for the count families.
        trials: A column of trials, when the outcome counts successes.
        categories: The outcome's values from lowest to highest, if it has no order of its own.
        shared: In a multi-logit family, the terms and covariates that are the same in all logits.
        accept: Values that are real, though they look like missing-value codes or totals, by column:
            `{"income": [9999]}`.
        counts: A column that says how many times each row occurs.
        weights, strata, psu: Columns of survey weights, strata and primary sampling units.
        waves: A column that names each row's survey, within which weights are normalised. By default it is
            the period, unless neighbouring periods have the same respondents.
        suppressed: The range that a missing count lies in, such as (1, 9). Readers may supply it.
        overdispersion: Whether to allow for it in counts and trials. By default that is done if a test shows it.
        priors: "default", "stegmueller", a prior for every smoothing sd, or `apc.Priors`.
        identify: What settles the linear trend. By default nothing does, and only what the data identify
            is reported.
        detrend: Weigh each level equally ("levels") or by its "observations", to define slopes.
        conventions: 1 only in fits and bundles saved in format 1, to report as those did; see the manual on saving.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("family", self.family, FAMILIES)
        for option in ("exposure", "trials", "categories", "shared", "suppressed"):
            if getattr(self, option) and option not in FAMILIES[self.family].options:
                takers = listed(name for name, family in FAMILIES.items() if option in family.options)
                raise ApcError(f"The {self.family} family takes no {option}=. These do: {takers}.")

        family = FAMILIES[self.family]
        if self.overdispersion and not (family.has_rates or self.trials):
            raise ApcError(
                "overdispersion=True is for counts, and for successes with trials=. For other categories, "
                "use mle(quasi=True)."
            )

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed."""
        return replace(self, **changes)

    def fit(
        self,
        data: Data,
        *,
        seed: int | None = None,
        chains: int = 4,
        draws: int = 1000,
        engine: str = "cmdstan",
        method: str = "sample",
        cores: int | None = None,
        executor: Executor | None = None,
        missing: str = "raise",
        progress: bool = True,
    ) -> Fit:
        """Sample the posterior. An unhealthy run is repeated with more careful settings.

        Args:
            data: A DataFrame, or a list of imputed ones, whose draws are pooled.
            seed: The same seed gives the same draws. Without one, a seed is chosen and recorded.
            draws: Per chain.
            engine: "cmdstan", or "stanli", which needs no compiler.
            method: "sample", or "laplace" for quick, approximate draws that need no compiler.
            cores: How many chains run at once; by default, as many as there are cores.
            executor: Where to fit imputed sets or separate groups, such as a Dask client's `get_executor()`.
            missing: "raise", or "drop" to use the complete rows.
            progress: False silences all messages.
        """
        cores = available_cores() if cores is None else cores
        settings = sampling.Settings(
            sampling.checked_seed(seed), chains, draws, engine, cores, progress, method
        )
        with one_thread():
            fit = sample_model(self, data, missing, settings, executor, is_seeded=seed is not None)
        fit.cautions()  # which warns of an unhealthy or incomplete fit
        return fit

    def mle(
        self, data: Data, *, method: str = "newton", quasi: bool = False, missing: str = "raise"
    ) -> MlFit:
        """Fit by maximum likelihood, with no penalty on any term. It needs no CmdStan.

        Args:
            method: "newton"; "ipf" for iterative proportional fitting, which takes the generalised form
                where the model is not a set of margins; or "gis" for that form always.
            quasi: Multiply variances by X² / df, if that is above 1, in any family and whatever its test shows.
        """
        with one_thread():
            fit = estimate_model(self, data, missing, method, quasi)
        fit.cautions()
        return fit

    def identification(self, data: Data, *, missing: str = "raise") -> IdentificationReport:
        """Which directions the data leave free, and what settles each. It needs no sampling."""
        with one_thread():
            return report_on(self, data, missing)

    def prior_check(
        self,
        data: Data,
        by: str = "period",
        prob: float = 0.9,
        *,
        interval: str = EQUAL_TAILED,
        seed: int = 0,
        missing: str = "raise",
    ) -> Table:
        """A prior predictive check of the mean outcome by "age", "period" or "cohort". It needs no sampling."""
        rng, each = np.random.default_rng(seed), []
        for _, spec, rows in split(self, data, missing):
            design, identification = build(cells_of(spec, rows, missing))
            context, draws = Context.of(design, identification), _prior_draws(design, rng)
            each.append((context, list(design.sample.frames()[:1]), [draws]))
        notes = ["The simulations come from the priors alone."]
        return checks.predictive_check(each, by, Interval(prob, interval), seed, notes)

    def stan_code(self, data: Data, *, missing: str = "raise") -> str:
        """The Stan program. It needs no CmdStan."""
        return program.render(with_tiers(_one_design(self, data, missing)))

    def stan_data(self, data: Data, *, missing: str = "raise") -> dict[str, Any]:
        """The program's data, as numbers and lists that `json.dump` can write; of the first imputed set."""
        with one_thread():
            values = stan_data(sampling.plan(_one_design(self, data, missing)), write_effects=True)
        return {name: np.asarray(value).tolist() for name, value in values.items()}


def _one_design(spec: Specification, data: Data, missing: str) -> Design:
    if spec.split_columns:
        raise ApcError(
            f"Each group of {listed(map(repr, spec.split_columns))} is a fit of its own, with its own program and "
            "data. Pass one group's rows to the model without that column in by=."
        )
    return build(for_sampling(cells_of(spec, data, missing))[0])[0].by_set()[0]


def _prior_draws(design: Design, rng: np.random.Generator) -> Draws:
    effects, sds, parameters = draw_prior(common_part(design), rng, checks.REPLICATES)
    departures = draw_departures(design, rng, checks.REPLICATES)
    return Draws(effects + mean_departure(design.tiers, departures), sds, parameters, departures=departures)
