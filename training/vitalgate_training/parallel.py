"""Run folds side by side, where that pays."""

import contextlib
import importlib
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import joblib
from threadpoolctl import threadpool_limits

from vitalgate_edge.errors import UserError
from vitalgate_training.progress import progress

Result = TypeVar("Result")

# Workers take seconds to import their libraries, so less work than this is quicker without them.
_WORTH_WORKERS_S = 4.0
_CONNECT_TIMEOUT_S = 10


def run_all(
    tasks: Sequence[Callable[[], Result]], description: str, jobs: int | None
) -> list[Result]:
    """The results of tasks of similar length, in order, from at most `jobs` cores."""
    if jobs is not None and jobs < 1:
        raise UserError("--jobs must be at least 1")
    n_workers = min(jobs or joblib.cpu_count(), len(tasks))
    backend, _ = joblib.parallel.get_active_backend()
    if hasattr(backend, "client"):  # a cluster, whose workers are already up
        results = _dispatch(joblib.Parallel(-1, return_as="generator"), tasks)
    elif n_workers > 1:
        results = _here_until_slow(tasks, n_workers)
    else:
        results = map(_on_one_thread, tasks)
    return list(progress(results, description, len(tasks)))


def _on_one_thread(task: Callable[[], Result]) -> Result:
    """Thread pools would fight for the cores, and their size would change the rounding."""
    with threadpool_limits(1):
        return task()


def _dispatch(pool: joblib.Parallel, tasks: Sequence[Callable[[], Result]]) -> Iterable[Result]:
    results: Iterable[Result] = pool(joblib.delayed(_on_one_thread)(task) for task in tasks)
    return results


def _here_until_slow(tasks: Sequence[Callable[[], Result]], n_workers: int) -> Iterator[Result]:
    """Run the first task here. If it takes long, workers start on the others meanwhile."""
    first, *others = tasks
    pool = joblib.Parallel(n_workers, return_as="generator", batch_size=1)
    dispatched: list[Iterable[Result]] = []
    timer = threading.Timer(
        _WORTH_WORKERS_S / len(others), lambda: dispatched.append(_dispatch(pool, others))
    )
    timer.start()
    try:
        yield _on_one_thread(first)
        timer.cancel()
        timer.join()
        yield from dispatched[0] if dispatched else map(_on_one_thread, others)
    finally:
        # After an error or Ctrl-C, stop the workers too, without joblib's note on wasted work.
        timer.cancel()
        timer.join()
        with warnings.catch_warnings(action="ignore"):
            dispatched.clear()


@contextlib.contextmanager
def on_cluster(scheduler: str | None) -> Iterator[None]:
    """Inside, `run_all` uses the workers of the Dask scheduler at this address, if one is given."""
    if scheduler is None:
        yield
        return
    try:
        distributed = importlib.import_module("distributed")
    except ImportError:
        raise UserError("--scheduler needs Dask: run `pip install '.[train,dask]'`") from None
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise UserError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client, joblib.parallel_config(backend="dask"):
        yield
