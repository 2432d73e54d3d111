"""The one runner behind imputed sets, sensitivity sweeps and audits."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass

from apcstan.engines.progress import progress_bar
from apcstan.engines.stan.scratch import stop_work_of
from apcstan.errors import ApcError
from apcstan.workflow.threads import one_thread

# A task takes the number of cores that it may use, and its result must not depend on that.
type Task[T] = Callable[[int], T]


@dataclass(frozen=True)
class Pool:
    """Where tasks run. With an executor, each gets one core; without, the local `cores` are shared out."""

    executor: Executor | None
    cores: int
    width: int  # how many cores one task can keep busy
    progress: bool

    def __post_init__(self) -> None:
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise ApcError(
                "executor must be a concurrent.futures.Executor; for Dask, pass client.get_executor()."
            )


def as_finished[T](
    label: str, tasks: Sequence[Task[T]], pool: Pool, lost: Callable[[Exception], T] | None = None
) -> Iterator[tuple[int, T]]:
    """Each task's place and result, as it ends.

    Args:
        lost: Gives the result of a task that an executor gave up on, as when it kills its workers.
    """
    at_once = max(1, min(len(tasks), pool.cores // pool.width))
    if pool.executor is not None:
        results = _submitted(tasks, pool.executor, 1, lost)
    elif at_once > 1:
        results = _in_threads(tasks, at_once, pool.cores // at_once)
    else:
        results = ((place, task(pool.cores)) for place, task in enumerate(tasks))
    with one_thread(), progress_bar(label, max(len(tasks), 1), pool.progress) as update, closing(results):
        for done, result in enumerate(results, 1):
            update(done)
            yield result


def run_all[T](label: str, tasks: Sequence[Task[T]], pool: Pool) -> list[T]:
    results = dict(as_finished(label, tasks, pool))
    return [results[place] for place in range(len(tasks))]


def _submitted[T](
    tasks: Sequence[Task[T]], executor: Executor, cores: int, lost: Callable[[Exception], T] | None = None
) -> Generator[tuple[int, T]]:
    futures = {executor.submit(_single_threaded, task, cores): place for place, task in enumerate(tasks)}
    try:
        for future in as_completed(futures):
            error = future.exception()
            yield futures[future], lost(error) if lost and isinstance(error, Exception) else future.result()
    finally:
        for future in futures:
            future.cancel()


def _in_threads[T](tasks: Sequence[Task[T]], at_once: int, cores: int) -> Generator[tuple[int, T]]:
    threads: dict[int, threading.Thread] = {}
    executor = ThreadPoolExecutor(
        at_once, initializer=lambda: threads.update({threading.get_ident(): threading.current_thread()})
    )
    try:
        yield from _submitted(tasks, executor, cores)
    finally:
        executor.shutdown(wait=False)
        # An interrupt reaches only this thread, so end the compilers and chains that the others wait on.
        while busy := [thread for thread in threads.copy().values() if thread.is_alive()]:
            stop_work_of(threads)
            busy[0].join(0.05)


def _single_threaded[T](task: Task[T], cores: int) -> T:
    with one_thread():
        return task(cores)
