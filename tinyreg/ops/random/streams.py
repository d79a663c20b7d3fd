"""Generators, and which one a draw uses when it names none."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import operator
import secrets
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import wrap
from tinyreg.kernels.tensor.random import GAMMA
from tinyreg.ops.base.dtypes import CPU, Device, check_device, require_tensor

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["Generator", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]


class Generator:
    """A stream of random numbers."""

    device = CPU
    unseeded = False  # whether its draws will be different the next time that the program runs

    def __init__(self, device: Device = None) -> None:
        check_device(device)
        self.state = np.zeros(1, np.int64)  # kernels advance it in place
        self.manual_seed(0)

    def manual_seed(self, seed: int) -> Generator:
        """Restart the stream from a seed."""
        tape.prevent_replay("seeds a generator")
        self._seed = operator.index(seed)
        vars(self).pop("unseeded", None)
        self.state[0] = _hashed(self._seed)
        return self

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        tape.prevent_replay("reads a generator's seed", unless_promised=True)
        return self._seed

    def seed(self) -> int:
        """Restart the stream from an unpredictable seed, and return that."""
        self.manual_seed(secrets.randbits(63)).unseeded = True
        return self._seed

    def get_state(self) -> Tensor:
        """The stream's position and seed, as bytes for `set_state`."""
        tape.prevent_replay("reads a generator's state")
        words = [int(self.state[0]) % 2**64, self._seed % 2**64]
        return wrap(np.array(words, np.uint64).view(np.uint8))

    def set_state(self, new_state: Tensor) -> Generator:
        """Return to a position that `get_state` gave."""
        tape.prevent_replay("sets a generator's state")
        array = require_tensor(new_state)._array
        if array.dtype != np.uint8 or array.shape != (16,):
            raise RuntimeError(
                f"a state from get_state() is 16 bytes, not {new_state.dtype} of {array.shape}"
            )
        words = array.copy().view(np.uint64)
        self.state[0], self._seed = words.view(np.int64)[0], int(words[1])
        return self

    def set_aside(self, count: int) -> Generator:
        """A stream that makes this one's next `count` draws. This one skips them."""
        twin = Generator().set_state(self.get_state())
        self.state.view(np.uint64)[0] = (int(self.state[0]) + int(GAMMA) * count) % 2**64
        return twin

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


_process_seed, _unseeded, _thread_numbers = secrets.randbits(63), True, itertools.count()


class _Current(threading.local):
    """Each thread has its own stream, which follows from the last seed unless it sets one."""

    def __init__(self) -> None:
        self.generator = stream(_process_seed, "thread", next(_thread_numbers))
        self.generator.unseeded = _unseeded


current = _Current()


def manual_seed(seed: int) -> Generator:
    """Seed this thread's draws, and those of threads that start later."""
    _pass_on(current.generator.manual_seed(int(seed)))
    return current.generator


def _pass_on(generator: Generator) -> None:
    global _process_seed, _unseeded, _thread_numbers
    if threading.current_thread() is threading.main_thread():
        _process_seed, _unseeded = generator.initial_seed(), generator.unseeded
        _thread_numbers = itertools.count()


def initial_seed() -> int:
    """The seed of this thread's draws."""
    return current.generator.initial_seed()


def seed() -> int:
    """Seed the draws unpredictably, and return the seed."""
    current.generator.seed()
    _pass_on(current.generator)
    return initial_seed()


def get_rng_state() -> Tensor:
    """The position of this thread's draws, for `set_rng_state`."""
    return current.generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Return this thread's draws to a position that `get_rng_state` gave."""
    current.generator.set_state(new_state)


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
