"""Separate groups are spread over workers, resume after an interrupt, and survive each other's failures."""

import os
import signal
from concurrent.futures import Executor

import distributed
import pytest
from populations import COUNTS, FREE_COUNTS, LAPLACE, areas

import apcstan as apc
from apcstan.workflow import sampling

MODEL, ROWS = COUNTS.replace(by="area"), areas(4)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("APCSTAN_CACHE", str(tmp_path))
    return tmp_path


def drifts(fit):
    return fit.slopes(by="area")["mean"].tolist()


@pytest.mark.parametrize("seed", [1, None])
def test_the_same_call_resumes_after_an_interrupt(seed, monkeypatch, cache):
    sample, fitted = sampling.sample, []

    def interrupted_once(cells, *arguments):
        fitted.append(len(cells.sample))
        if len(fitted) == 3:
            raise KeyboardInterrupt
        return sample(cells, *arguments)

    monkeypatch.setattr(sampling, "sample", interrupted_once)
    options = LAPLACE | {"seed": seed, "cores": 1}
    with pytest.raises(KeyboardInterrupt):
        MODEL.fit(ROWS, **options)
    resumed = MODEL.fit(ROWS, **options)
    assert len(fitted) == 5 and not list((cache / "groups").iterdir())
    whole = MODEL.fit(ROWS, **LAPLACE | {"seed": resumed.provenance.seed})
    assert drifts(resumed) == drifts(whole) and resumed.dic().dic == whole.dic().dic


@pytest.mark.parametrize("method", ["fit", "mle"])
def test_one_failure_leaves_the_rest(method, tmp_path):
    def fitted(rows):
        return MODEL.fit(rows, **LAPLACE) if method == "fit" else FREE_COUNTS.replace(by="area").mle(rows)

    rows = ROWS.assign(y=ROWS.y.mask(ROWS.area == "a01", 0))
    with pytest.warns(apc.UnhealthyFitWarning, match="leaves out area 'a01'.*always zero"):
        fit = fitted(rows)
        rest = fitted(rows.query("area != 'a01'"))
        assert list(fit.failures) == ["area 'a01'"] and drifts(fit) == drifts(rest)
        assert fit.slopes()["mean"].tolist() == rest.slopes()["mean"].tolist()
        fit.save(tmp_path / "fit.nc")
        loaded = apc.load(tmp_path / "fit.nc", rows)
        assert (
            loaded.failures == fit.failures
            and loaded.check().observed.tolist() == rest.check().observed.tolist()
        )
    with pytest.raises(apc.ApcError, match="never saw"):
        fit.predict(rows)


def test_warnings_point_at_the_callers_line():
    with pytest.warns(apc.UnhealthyFitWarning) as caught:
        fit = MODEL.fit(ROWS.assign(y=ROWS.y.mask(ROWS.area == "a01", 0)), **LAPLACE)
        fit.slopes()
    assert [warning.filename for warning in caught] == [__file__] * 2


class Deadly(Executor):
    """Runs tasks on a cluster. The second kills its worker: the first time, or every time."""

    def __init__(self, client, marker, always):
        self.executor, self.marker, self.always, self.count = (
            client.get_executor(pure=False),
            marker,
            always,
            0,
        )

    def submit(self, function, *arguments):
        self.count += 1
        marker, is_deadly, always = self.marker, self.count == 2, self.always

        def run():
            if is_deadly and (always or not marker.exists()):
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments)

        return self.executor.submit(run)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_dask_cluster_loses_at_most_the_group_that_kills_its_workers(tmp_path):
    whole = MODEL.fit(ROWS, **LAPLACE)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        fit = MODEL.fit(ROWS, executor=Deadly(client, tmp_path / "once", always=False), **LAPLACE)
        assert (tmp_path / "once").exists() and drifts(fit) == drifts(whole)
        with pytest.warns(apc.UnhealthyFitWarning, match="leaves out area 'a01'"):
            fit = MODEL.fit(ROWS, executor=Deadly(client, tmp_path / "always", always=True), **LAPLACE)
        assert drifts(whole)[:3] == fit.group("a00").slopes()["mean"].tolist()
