"""Runs a program with and without replays, and compares all that it could observe."""

import gc
import warnings
from collections import Counter
from unittest import mock

import numpy as np

import tinyreg
from tinyreg.replay import backward, forward, replayer, updates


def frozen(value):
    """What a program can see of a value now, in a form that compares exactly."""
    if isinstance(value, tinyreg.Tensor):
        array = value.detach().numpy()
        bits = np.where(array == array, array, 0).tobytes(), (array != array).tobytes()
        return type(value), value.dtype, array.shape, value.requires_grad, repr(value.grad_fn), bits
    if isinstance(value, dict):
        return type(value), [(key, frozen(item)) for key, item in value.items()]
    if isinstance(value, tuple | list):
        return type(value), [frozen(item) for item in value]
    if isinstance(value, BaseException):
        return type(value), str(value)
    return (type(value), frozen(vars(value))) if hasattr(value, "__dict__") else repr(value)


def observed(program, capture):
    """What `program(see)` passed to `see`, and a count of the replays of each kind."""
    seen, replays = [], Counter()

    def counting(kind, name, label):
        method = getattr(kind, name)

        def counted(*args):
            result = method(*args)
            replays[label] += not (result is None or result is False or result is forward.FAILED)
            return result

        return mock.patch.object(kind, name, counted)

    tinyreg.manual_seed(0)
    tinyreg.set_capture(capture)
    gc.disable()  # a full collection drops recordings
    try:
        with (
            mock.patch.multiple(replayer, WARM_UP=0, MISSES=2, COST=1e-3),
            counting(forward.Recording, "replay", "forward"),
            counting(backward.ReplayedCall, "backward", "backward"),
            counting(updates.Update, "replay", "update"),
            warnings.catch_warnings(record=True) as warned,
        ):
            warnings.simplefilter("always")
            program(lambda *values: seen.append(frozen(values)))
    finally:
        gc.enable()
        tinyreg.set_capture(True)
    return [*seen, [str(w.message) for w in warned], frozen(tinyreg.rand(3))], +replays


def assert_unnoticed(program):
    """Return how many calls, backward passes and updates were replayed."""
    (expected, none), (seen, replays) = observed(program, False), observed(program, True)
    assert not none
    for index, (ours, eager) in enumerate(zip(seen, expected, strict=False)):
        if ours != eager:
            raise AssertionError(f"observation {index} differs: {_difference(ours, eager):.600}")
    assert len(seen) == len(expected)
    return replays


def _difference(ours, eager):
    if type(ours) is type(eager) and type(ours) in (list, tuple) and len(ours) == len(eager):
        index = next(i for i, item in enumerate(ours) if item != eager[i])
        return f"[{index}]{_difference(ours[index], eager[index])}"
    return f" {ours!r:.250}, but eagerly {eager!r:.250}"
