"""Lets threads share layers. A layer's mode is the same in every thread, so they take turns."""

import os
import threading

from tinyreg.nn.module import Module
from tinyreg.utils._ownership import is_ours

_lock = threading.Lock()
_ended = threading.Condition(_lock)
_turns: list["turn"] = []
_waiting: list["turn"] = []


class turn:
    """The use of a model's layers by one thread. It waits for other threads' turns to end.

    A turn for `training` is too long to wait for, so a thread that meets one raises.
    """

    def __init__(self, model: Module, training: bool = False) -> None:
        self.model, self.training, self.thread = model, training, threading.get_ident()

    def __enter__(self) -> None:
        with _lock:
            while _turns and self._must_wait():
                _waiting.append(self)
                try:
                    _ended.wait()
                finally:
                    _waiting.remove(self)
            _turns.append(self)

    def __exit__(self, *exception: object) -> None:
        with _lock:
            _turns.remove(self)
            if _waiting:
                _ended.notify_all()

    def _must_wait(self) -> bool:
        others = [other for other in _turns if other.thread != self.thread]
        layers, wait = _layers(self.model) if others else set(), False
        for other in others:
            shared = layers & _layers(other.model)
            if not other.training:
                wait |= bool(shared)
            elif any(map(_changes_in_training, shared)):
                raise RuntimeError(
                    "another thread is training this model, or layers of it: wait until its fit "
                    "returns, or use a copy.deepcopy of the model that was made before"
                )
        return wait


def _layers(model: Module) -> set[Module]:
    """As `model.modules()`, but safe while another thread adds attributes to them."""
    found, stack = set(), [model]
    while stack:
        if (layer := stack.pop()) not in found:
            found.add(layer)
            stack += [value for value in list(vars(layer).values()) if isinstance(value, Module)]
    return found


def _changes_in_training(layer: Module) -> bool:
    """False for what models can share at any time, such as a ReLU or a frozen linear layer."""
    if any(parameter.requires_grad for parameter in layer.parameters(recurse=False)):
        return True
    if layer._mode_set_by == "user" and not layer.training:
        return False
    random = any(getattr(layer, name, 0) for name in ("p", "dropout"))
    hooked = layer._forward_pre_hooks or layer._forward_hooks
    reads_mode = "training" in getattr(layer, "_settings", ()) or not is_ours(type(layer))
    return bool(random or hooked or reads_mode or layer._buffer_names)


def _forget_other_threads() -> None:
    global _lock, _ended
    _ended = threading.Condition(_lock := threading.Lock())
    _turns[:] = [turn for turn in _turns if turn.thread == threading.get_ident()]


if hasattr(os, "register_at_fork"):  # they do not exist in a forked process
    os.register_at_fork(after_in_child=_forget_other_threads)
