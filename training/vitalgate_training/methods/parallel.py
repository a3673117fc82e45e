"""Run folds side by side, where that pays."""

import contextlib
import importlib
import operator
import queue
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

import joblib
from joblib.externals.loky import BrokenProcessPool, get_reusable_executor
from threadpoolctl import threadpool_limits

from vitalgate_edge.errors import UserError
from vitalgate_training.console import progress

Result = TypeVar("Result")

# About how long a worker takes to import its libraries. No worker is started for work that would be
# finished by then.
_WORKER_START_S = 3.0
_POLL_S = 0.1
# A worker lacks this process's filters, and would print past a notebook's.
_QUIET = {"PYTHONWARNINGS": "ignore"}
_CONNECT_TIMEOUT_S = 10


def run_all(
    tasks: Sequence[Callable[[], Result]], description: str, jobs: int | None
) -> list[Result]:
    """The results of tasks of similar length, in order, from at most `jobs` cores."""
    if jobs is not None and jobs < 1:
        raise UserError("--jobs must be at least 1")
    if hasattr(joblib.parallel.get_active_backend()[0], "client"):  # inside `on_cluster`
        cluster = joblib.Parallel(-1, return_as="generator")
        results = cluster(joblib.delayed(_on_one_thread)(task) for task in tasks)
        return list(progress(results, description, len(tasks)))
    n_workers = min(jobs or joblib.cpu_count(), len(tasks)) - 1
    with contextlib.closing(_SharedWork(tasks, n_workers)) as work:
        numbered = dict(progress((work.next_result() for _ in tasks), description, len(tasks)))
    return [numbered[number] for number in range(len(tasks))]


def _on_one_thread(task: Callable[[], Result]) -> Result:
    """Thread pools would fight for the cores, and their size would change the rounding."""
    with threadpool_limits(1):
        return task()


class _SharedWork(Generic[Result]):
    """This process works through the tasks, and each worker joins in once it is ready.

    So nothing waits for a worker to start, which takes longer than many a fit. `joblib.Parallel`
    does wait, and that adds seconds to every `train` of a small table.
    """

    def __init__(self, tasks: Sequence[Callable[[], Result]], n_workers: int) -> None:
        self._tasks, self._n_workers = tasks, n_workers
        self._unclaimed, self._began_s = iter(range(len(tasks))), time.monotonic()
        self._finished: queue.SimpleQueue[tuple[int, Future[Result]]] = queue.SimpleQueue()
        self._closed, self._lock = threading.Event(), threading.Lock()
        self._submitted: list[Future[Any]] = []
        self._pool: Any = None
        for _ in range(n_workers):
            threading.Thread(target=self._feed_a_worker, daemon=True).start()

    def next_result(self) -> tuple[int, Result]:
        if self._finished.empty() and (number := next(self._unclaimed, None)) is not None:
            return number, _on_one_thread(self._tasks[number])
        number, future = self._finished.get()
        if isinstance(future.exception(), BrokenProcessPool):
            raise UserError(
                "a worker process was ended, most likely for lack of memory; --jobs 1 needs less"
            )
        return number, future.result()

    def close(self) -> None:
        """Idle workers stay for the next call. Busy ones would hold up the exit."""
        with self._lock:
            self._closed.set()
            if not all(future.done() for future in self._submitted):
                self._pool.shutdown(kill_workers=True)

    def _backlog_s(self) -> float:
        """At least how long the unclaimed tasks would take, at the pace so far."""
        waiting = operator.length_hint(self._unclaimed)
        return (time.monotonic() - self._began_s) * waiting / max(1, len(self._tasks) - waiting)

    def _feed_a_worker(self) -> None:
        while self._backlog_s() < _WORKER_START_S:
            if self._closed.wait(_POLL_S):
                return
        # Merely receiving a task makes the worker import what it needs.
        future = self._in_a_worker(callable, self._tasks[0])
        while not future.exception() and (number := next(self._unclaimed, None)) is not None:
            future = self._in_a_worker(_on_one_thread, self._tasks[number])
            self._finished.put((number, future))

    def _in_a_worker(self, function: Callable[[Any], Any], task: Any) -> Future[Any]:
        """Returns once it is done, or has failed."""
        future: Future[Any] = Future()
        with self._lock:
            if self._closed.is_set():
                future.set_exception(InterruptedError())
            else:
                # The pool replaces a worker that has grown or idled, and no work is lost by that.
                warnings.filterwarnings("ignore", "A worker stopped while", UserWarning)
                self._pool = get_reusable_executor(self._n_workers, env=_QUIET)
                self._submitted.append(future := self._pool.submit(function, task))
        future.exception()
        return future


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
