"""A progress bar that appears only when there is something to wait for."""

import threading
import time
from typing import Any, Self

QUIET_SECONDS = 2.0


class Progress:
    """`show=True` shows the bar at once, False never, and None after `QUIET_SECONDS`."""

    def __init__(self, total: int, unit: str, show: bool | None) -> None:
        self.total, self.unit = total, unit
        self.bar: Any = None
        self.due = None if show is False else time.monotonic() + (0 if show else QUIET_SECONDS)

    def update(self, done: int, figures: dict[str, float]) -> None:
        if self.due is None or (
            time.monotonic() < self.due and not (self.bar and done == self.total)
        ):
            return
        if self.bar is None:
            self.bar = _bar_class()(total=self.total, initial=done, unit=self.unit)
        self.bar.total = self.total
        self.bar.set_postfix(figures, refresh=False)
        self.bar.update(done - self.bar.n)
        self.due = time.monotonic() + 0.1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.bar is not None:
            self.bar.close()


def _bar_class() -> Any:
    from multiprocessing import parent_process

    from tqdm.auto import tqdm  # slow to import, and most runs are over by now

    if parent_process() is None:
        return tqdm
    # In a worker process, give tqdm a thread lock. Its default lock is a semaphore, which leaks
    # when the pool kills the worker.
    local: Any = type("tqdm", (tqdm,), {})
    local.set_lock(threading.RLock())
    return local
