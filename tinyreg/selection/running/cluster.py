"""Runs calls on the Dask cluster of a joblib backend.

`joblib.Parallel` would wait for ever for a task that Dask has given up on, and would run everything
in the caller if the cluster has a single thread.
"""

import contextlib
import itertools
import math
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any

PATIENCE = 60  # seconds that a cluster may be without workers, at least; restarts take a while


def on_cluster(backend: Any, n_jobs: int, calls: Iterable[Callable[[], Any]]) -> Iterator[Any]:
    """The results as they arrive. A positive `n_jobs` limits how many calls run at once."""
    from distributed import KilledWorker, wait

    client, waiting = backend.client, iter(calls)
    running: set[Any] = set()
    patience = max(backend.wait_for_workers_timeout or math.inf, PATIENCE)
    last_seen = time.monotonic()
    try:
        with backend.retrieval_context():  # frees this thread's place, if it is a worker's
            while True:
                threads = sum(client.nthreads().values())
                # Each call carries the data, so only a few more are sent than can run.
                room = (n_jobs if n_jobs > 0 else 2 * max(threads, 1)) - len(running)
                for call in itertools.islice(waiting, max(room, 0)):
                    key = f"trial-{uuid.uuid4().hex}"
                    running.add(client.submit(call, key=key, **backend.submit_kwargs))
                if not running:
                    return
                if threads:
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > patience:
                    raise TimeoutError(
                        f"the Dask cluster has had no worker for {patience:g} seconds: start some, "
                        "or give joblib.parallel_config a longer wait_for_workers_timeout"
                    )
                with contextlib.suppress(TimeoutError):
                    wait(running, timeout=0.5, return_when="FIRST_COMPLETED")
                for future in [future for future in running if future.done()]:
                    running.remove(future)
                    yield future.result()
    except KilledWorker as error:
        raise RuntimeError(
            "a trial's worker died more often than distributed.scheduler.allowed-failures permits: "
            "look in the workers' logs for a crash or a lack of memory, or raise that limit"
        ) from error
    finally:
        if running and client.status == "running":
            client.cancel(list(running))
