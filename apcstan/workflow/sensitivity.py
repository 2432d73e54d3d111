"""Refit a model under other priors, terms and assumptions."""

import json
import shutil
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

from apcstan.data.sample import Data, as_sets
from apcstan.engines.stan import cache
from apcstan.errors import ApcError, IdentificationError, ToolchainError
from apcstan.estimands.intervals import Interval
from apcstan.estimands.public import public
from apcstan.files import atomic
from apcstan.io import toml
from apcstan.model.design import build
from apcstan.spec.assumptions import Convention
from apcstan.spec.values import as_tuple
from apcstan.workflow import sampling
from apcstan.workflow.conclusions import Outcome, Sensitivity, assembled, estimates, under_assumption
from apcstan.workflow.fits import Fit
from apcstan.workflow.model import Model
from apcstan.workflow.overdispersion import can_be_overdispersed, for_sampling
from apcstan.workflow.runner import Pool, as_finished
from apcstan.workflow.separate import sample_model
from apcstan.workflow.split import cells_of
from apcstan.workflow.threads import available_cores
from apcstan.workflow.variants import Variant, variants


def sensitivity(
    model: Model,
    data: Data,
    *,
    priors: Any = None,
    terms: Any = None,
    cohort_widths: Any = None,
    assumptions: Any = None,
    prob: float = 0.9,
    interval: str = "hdi",
    seed: int = 0,
    chains: int = 4,
    draws: int = 1000,
    engine: str = "cmdstan",
    method: str = "sample",
    executor: Executor | None = None,
    folder: str | Path | None = None,
    missing: str = "raise",
    progress: bool = True,
) -> Sensitivity:
    """Change one thing at a time. Each of the first four options is a list, or a dict that names its entries.

    Args:
        priors: Values for `Model(priors=)`. By default, ours and those of Stegmueller's section 2.4.
        terms: Dicts of other changes to the model, such as {"period": apc.iid("year")}.
        cohort_widths: Widths of cohort groups.
        assumptions: Identifying assumptions; by default, each slope being zero. One that just identifies
            reuses the baseline's draws.
        executor: Where to run the fits; by default, on the local cores.
        folder: Where to keep finished variants. By default they wait in the cache until the sweep ends,
            so the same call resumes after an interrupt.
    """
    chosen, planned = Interval(prob, interval), variants(model, priors, terms, cohort_widths, assumptions)
    settings = sampling.Settings(
        sampling.checked_seed(seed), chains, draws, engine, cores=1, progress=False, method=method
    )
    sets = as_sets(data)
    model = _with_one_decision(model, planned, sets, missing)
    hashes = [
        pd.util.hash_pandas_object(frame.astype(str), index=False).to_numpy().tobytes() for frame in sets
    ]
    sweep = cache.key(
        repr(model),
        toml.as_table(model.by),
        settings,
        chosen,
        missing,
        list(sets[0].columns),
        metadata.version("apcstan"),
        *hashes,
    )
    store = Path(folder) if folder else cache.folder() / "sweeps" / sweep
    store.mkdir(parents=True, exist_ok=True)
    files = {variant.name: store / f"{cache.key(sweep, repr(variant))}.json" for variant in planned}
    outcomes: dict[str, Outcome] = {
        name: json.loads(file.read_text()) for name, file in files.items() if file.exists()
    }

    pool = Pool(executor, available_cores(), chains, progress)
    waiting = [variant for variant in planned if variant.name not in outcomes]
    reusing = [
        v
        for v in waiting
        if v.kind == "assumption"
        and not any(isinstance(one, Convention) for one in as_tuple(v.changes["identify"]))
    ]
    jobs = [(planned[0], reusing)] if planned[0] in waiting or reusing else []
    jobs += [(variant, []) for variant in waiting if variant not in (planned[0], *reusing)]
    tasks = [partial(_run, model, sets, missing, settings, chosen, *job) for job in jobs]
    for _, finished in as_finished("Fitting variants", tasks, pool):
        outcomes |= finished
        for name, outcome in finished.items():
            if outcome["rows"]:  # a failure is tried again next time
                with atomic(files[name]) as path:
                    path.write_text(json.dumps(outcome))
    if not outcomes["baseline"]["rows"]:
        raise ApcError(f"The baseline {outcomes['baseline']['status']}")
    if not folder:
        shutil.rmtree(store, ignore_errors=True)
    return assembled(planned, outcomes, chosen, method == "laplace")


def _with_one_decision(model: Model, planned: list[Variant], sets: list[pd.DataFrame], missing: str) -> Model:
    """The largest variant decides on overdispersion for all. A fault in the baseline stops the sweep at once."""
    if model.split_columns:  # each group decides for itself
        return model
    largest = cells_of(model, sets, missing)
    if model.overdispersion is not None or not can_be_overdispersed(largest):
        return model
    for variant in (variant for variant in planned if variant.kind in ("terms", "cohort width")):
        with suppress(ApcError, TypeError):  # it is reported when it is fitted
            cells = cells_of(model.replace(**variant.changes), sets, missing)
            if cells.spec.family == model.family and cells.layout.size > largest.layout.size:
                build(cells)
                largest = cells
    return model.replace(overdispersion=for_sampling(largest)[0].spec.family != model.family)


def _run(
    model: Model,
    sets: list[pd.DataFrame],
    missing: str,
    settings: sampling.Settings,
    interval: Interval,
    variant: Variant,
    reusing: list[Variant],
    cores: int,
) -> dict[str, Outcome]:
    """Fit one variant, and try on its draws the assumptions that may need no fit of their own."""
    try:
        changed = model.replace(**variant.changes)
        fit = sample_model(changed, sets, missing, replace(settings, cores=cores))
    except (ValueError, TypeError, ArithmeticError, ToolchainError) as error:
        return {one.name: {"status": f"failed: {error}", "rows": []} for one in (variant, *reusing)}
    outcomes = {variant.name: _outcome(fit, estimates(fit, interval))}
    for one in reusing:
        try:
            outcomes[one.name] = _outcome(fit, under_assumption(fit, one.changes["identify"], interval))
        except IdentificationError:  # it overidentifies, which changes the fit
            outcomes |= _run(model, sets, missing, settings, interval, one, [], cores)
        except ApcError as error:
            outcomes[one.name] = {"status": f"failed: {error}", "rows": []}
    return outcomes


def _outcome(fit: Fit, table: pd.DataFrame) -> Outcome:
    status = "ok" if fit.diagnostics.ok else f"unhealthy: {'; '.join(fit.diagnostics.problems)}"
    return {
        "status": status,
        "rows": table.astype(object).to_dict("records"),
        "notes": list(map(str, public(fit).context.assumptions())),
    }
