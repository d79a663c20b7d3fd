"""Generators, and which one a draw uses when it names none."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import operator
import secrets
import threading
from collections.abc import Iterator

import numpy as np

from tinyreg import tape

__all__ = ["Generator", "initial_seed", "manual_seed"]


class Generator:
    """A stream of random numbers."""

    def __init__(self) -> None:
        self.state = np.zeros(1, np.int64)  # kernels advance it in place
        self.manual_seed(0)

    def manual_seed(self, seed: int) -> Generator:
        """Restart the stream from a seed."""
        tape.obstruct("seeds a generator")
        self._seed = operator.index(seed)
        self.state[0] = _hashed(self._seed)
        return self

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self._seed

    def draw_seed(self) -> int:
        """A seed for other streams. It advances this one."""
        seed = _hashed("seed", int(self.state[0]))
        self.state[0] = _hashed(seed)
        return seed


def stream(seed: int, *key: str | int) -> Generator:
    """The stream for one purpose of a seeded run. Different keys give unrelated streams."""
    return Generator().manual_seed(_hashed(operator.index(seed), *key))


def _hashed(*key: str | int) -> int:
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:8], signed=True)


_process_seed, _thread_numbers = secrets.randbits(63), itertools.count()


class _Current(threading.local):
    """Each thread has its own stream, which follows from the last seed unless it sets one."""

    def __init__(self) -> None:
        self.generator = stream(_process_seed, "thread", next(_thread_numbers))


current = _Current()


def manual_seed(seed: int) -> Generator:
    """Seed this thread's draws, and those of threads that start later."""
    global _process_seed, _thread_numbers
    generator = current.generator.manual_seed(int(seed))
    if threading.current_thread() is threading.main_thread():
        _process_seed, _thread_numbers = int(seed), itertools.count()
    return generator


def initial_seed() -> int:
    """The seed of this thread's draws."""
    return current.generator.initial_seed()


@contextlib.contextmanager
def drawing_from(generator: Generator) -> Iterator[None]:
    """Let this thread's draws come from `generator`."""
    previous, current.generator = current.generator, generator
    try:
        yield
    finally:
        current.generator = previous


def state_of(generator: Generator | None) -> np.ndarray:
    """What a random kernel takes as its `state`."""
    return (generator or current.generator).state
