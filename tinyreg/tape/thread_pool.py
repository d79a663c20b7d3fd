"""Worker threads for large kernels. Results never depend on how many there are."""

import contextlib
import ctypes
import os
import sys
import threading

import numpy as np

from tinyreg._arguments import require_range
from tinyreg.tape import player

WORK_PER_PART = 3_000_000  # multiply-adds; below this, handing work over costs more than it saves
WORK_WORTH_SHARING = 2 * WORK_PER_PART
IDLE_WAITS = 3000  # brief waits, a few milliseconds in all, before an idle worker sleeps

job = np.zeros(player.JOB_SIZE, np.int64)
_workers: list[tuple[threading.Event, int]] = []


def _default_count() -> int:
    # joblib and cluster managers set this variable to keep workers off each other's cores.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(int(limit), 1) if limit.isdecimal() else min(cores or 1, 8)


_count = _default_count()


def get_num_threads() -> int:
    """How many threads a large kernel may use."""
    return _count


def set_num_threads(count: int) -> None:
    """Limit how many threads a large kernel may use."""
    global _count
    require_range(count, "the number of threads", at_least=1)
    _count = count


def parts_for(work: int) -> int:
    return max(1, min(_count, work // WORK_PER_PART))


def wake(count: int) -> None:
    """Start or wake `count` workers, so that they poll the job for parts to run."""
    while len(_workers) < count:
        # Compile the workers' loop in this thread. If a worker compiled it, a fork at that moment
        # would leave Numba's lock held for ever in the child process.
        player.work_until_idle(job, 0)
        wake_up = threading.Event()
        thread = threading.Thread(target=_worker_loop, args=(wake_up,), name="tinyreg", daemon=True)
        thread.start()
        _workers.append((wake_up, thread.native_id or 0))
    for wake_up, thread_id in _workers[:count]:
        if not wake_up.is_set():
            _keep_off_this_core(thread_id)
            wake_up.set()


def _keep_off_this_core(thread_id: int) -> None:
    """Keep a worker off the calling thread's core.

    Linux tends to wake a thread on the core of the thread that woke it, and to leave it there even
    while other cores are idle.
    """
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # there is no other core
            others = os.sched_getaffinity(0) - {ctypes.CDLL(None).sched_getcpu()}
            os.sched_setaffinity(thread_id, others)


def _worker_loop(wake_up: threading.Event) -> None:
    while wake_up.wait():
        player.work_until_idle(job, IDLE_WAITS)
        wake_up.clear()


def _forget_workers() -> None:
    _workers.clear()
    job[:] = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
