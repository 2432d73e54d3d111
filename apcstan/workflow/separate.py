"""Fit separate groups that share nothing, each by itself, and join them as one fit."""

import pickle
import shutil
import zlib
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np

from apcstan.data.sample import Data, prepare, with_suppression
from apcstan.engines.stan import cache
from apcstan.errors import ToolchainError
from apcstan.estimands.groups import Labels, with_rows
from apcstan.files import atomic
from apcstan.spec.model import Specification
from apcstan.workflow import sampling
from apcstan.workflow.fits import Fit, MlFit
from apcstan.workflow.joined import joined
from apcstan.workflow.mle import maximum_likelihood
from apcstan.workflow.overdispersion import for_sampling
from apcstan.workflow.runner import Pool, as_finished
from apcstan.workflow.split import cells_of, split

FAILURES = (ValueError, ArithmeticError, ToolchainError)  # that one group can have without the rest


def sample_model(
    spec: Specification,
    data: Data,
    missing: str,
    settings: sampling.Settings,
    executor: Executor | None = None,
    is_seeded: bool = True,
) -> Fit:
    """Finished groups wait in the cache until all are done, so the same call resumes after an interrupt."""
    if not spec.split_columns:
        cells, dispersion = for_sampling(cells_of(spec, data, missing))
        return sampling.sample(cells, settings, executor, dispersion)
    spec = with_suppression(spec, data)
    sample = prepare(spec, data, missing)
    parts = split(spec, data, missing, sample)
    store, seed = _store(spec, sample.hashes(), missing, settings, is_seeded)
    files = [store / f"{place}.pickle" for place in range(len(parts))]
    outcomes: dict[int, Fit | Exception] = {
        place: with_rows(pickle.loads(file.read_bytes()), parts[place][2])
        for place, file in enumerate(files)
        if file.exists()
    }
    waiting, tasks = [place for place in range(len(parts)) if place not in outcomes], []
    for labels, own, rows in (parts[place] for place in waiting):
        own_seed = seed if len(parts) == 1 else _seed_of(seed, labels)
        tasks.append(
            partial(_sample_part, own, rows, missing, replace(settings, seed=own_seed, progress=False))
        )
    width = settings.chains if settings.method == "sample" else 1
    pool = Pool(executor, settings.cores, width, settings.progress)
    for done, outcome in as_finished("Fitting groups", tasks, pool, lost=lambda error: error):
        outcomes[waiting[done]] = outcome
        if isinstance(outcome, Fit) and len(outcomes) < len(parts):
            with atomic(files[waiting[done]]) as path:
                path.write_bytes(pickle.dumps(replace(outcome, frames=())))
    shutil.rmtree(store, ignore_errors=True)
    fit = joined(
        spec, data, missing, sample, [(labels, outcomes[n]) for n, (labels, _, _) in enumerate(parts)]
    )
    return replace(fit, method=replace(fit.method, seed=seed))


def estimate_model(spec: Specification, data: Data, missing: str, method: str, quasi: bool) -> MlFit:
    if not spec.split_columns:
        return maximum_likelihood(cells_of(spec, data, missing, penalised=False), method, quasi)
    spec = with_suppression(spec, data)
    sample = prepare(spec, data, missing)
    outcomes: list[tuple[Labels, MlFit | Exception]] = []
    for place, (labels, own, rows) in enumerate(split(spec, data, missing, sample)):
        try:
            fit = estimate_model(own, rows, missing, method, quasi)
            outcomes.append((labels, replace(fit, distribution=replace(fit.distribution, stream=place))))
        except FAILURES as error:
            outcomes.append((labels, error))
    return joined(spec, data, missing, sample, outcomes)


def _sample_part(
    spec: Specification, data: Data, missing: str, settings: sampling.Settings, cores: int
) -> Fit | Exception:
    try:
        return sample_model(spec, data, missing, replace(settings, cores=cores))
    except FAILURES as error:
        return error


def _seed_of(seed: int, labels: Labels) -> int:
    """By its name, so that a group's draws don't depend on which others there are."""
    name = zlib.crc32(repr(list(map(str, labels.values()))).encode())
    return int(np.random.SeedSequence([seed, name]).generate_state(1)[0])


def _store(
    spec: Specification, hashes: tuple[str, ...], missing: str, settings: sampling.Settings, is_seeded: bool
) -> tuple[Path, int]:
    """This call's folder, which only its user can read, and its seed: that of the interrupted call, if it had none."""
    asked = replace(settings, seed=settings.seed if is_seeded else -1, cores=1, progress=False)
    edges = [getattr(one, "neighbours", ()) for one in spec.by]
    store = (
        cache.folder()
        / "groups"
        / cache.key(repr(spec), edges, asked, missing, hashes, metadata.version("apcstan"))
    )
    store.mkdir(0o700, parents=True, exist_ok=True)
    if not (store / "seed").exists():
        with atomic(store / "seed") as path:
            path.write_text(str(settings.seed))
    return store, int((store / "seed").read_text())
