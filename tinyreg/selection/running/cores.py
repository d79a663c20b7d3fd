"""Sharing the cores among trials."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any, Self

from tinyreg import tape
from tinyreg.selection.running.cluster import on_cluster

Pool = Callable[[Iterable[Callable[[], Any]]], Iterable[Any]]  # makes calls, and gives the results


class CorePinning:
    """Gives each of a pool's threads its own core, if there is one thread for every core.

    Threads that wait for the interpreter's lock wake each other often, and Linux tends to wake a
    thread on its waker's core.
    """

    def __init__(self, threads: int) -> None:
        cores = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
        self._free = cores if threads == len(cores) else []
        self._pinned = {threading.get_ident()}  # the caller's thread outlives the pool

    def pin_this_thread(self) -> None:
        if sys.platform == "linux" and threading.get_ident() not in self._pinned:
            self._pinned.add(threading.get_ident())
            with contextlib.suppress(IndexError, OSError):
                os.sched_setaffinity(0, {self._free.pop()})


def workers(n_jobs: int | None, threads: bool, alone: bool) -> tuple[Pool, CorePinning | None]:
    """A pool of threads, of processes or of the caller `alone`, and its pinning.

    A backend chosen with `joblib.parallel_config` overrides that wish.
    """
    import joblib  # slow to import

    # joblib has no other way to read its configuration. A chosen backend ignores preferences.
    (backend, configured), (if_threads, _) = (
        joblib.parallel.get_active_backend(prefer=kind, require=None)
        for kind in ("processes", "threads")
    )
    chosen = type(backend) is type(if_threads)
    if n_jobs is None:
        # Inside another pool's worker, the other cores are taken already.
        n_jobs = configured or (1 if backend.nesting_level else -1)
    if isinstance(backend, getattr(sys.modules.get("joblib._dask"), "DaskDistributedBackend", ())):
        return functools.partial(on_cluster, backend, n_jobs), None
    parallel = joblib.Parallel(
        1 if alone and not chosen else n_jobs,
        return_as="generator_unordered" if backend.supports_return_generator else "list",
        batch_size=1,
        **{"prefer": "threads"} if threads else {},
    )

    def pool(calls: Iterable[Callable[[], Any]]) -> Iterable[Any]:
        return parallel(joblib.delayed(call)() for call in calls)

    count = joblib.cpu_count() + 1 + n_jobs if n_jobs < 0 else n_jobs
    return pool, CorePinning(count) if threads and not chosen else None


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController  # its look for libraries is slow

    return ThreadpoolController()


class _OneThreadEach:
    """Keeps BLAS and large kernels off the other trials' cores, until the last study ends."""

    def __init__(self) -> None:
        self._lock, self._studies, self._undo = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> Self:
        with self._lock:
            if not self._studies:
                self._undo.enter_context(_libraries().limit(limits=1, user_api="blas"))
                self._undo.callback(tape.set_num_threads, tape.get_num_threads())
                tape.set_num_threads(1)
            self._studies += 1
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._studies -= 1
            if not self._studies:
                self._undo.close()


ONE_THREAD_EACH = _OneThreadEach()
