"""Lets threads share layers. A layer has one mode for all threads, so they use it one at a time."""

import os
import threading

from tinyreg import tape
from tinyreg.nn.modes import overrides_train
from tinyreg.nn.module import Module
from tinyreg.reach import is_ours

_lock = threading.Lock()
_changed = threading.Condition(_lock)
_held: list["ModelLock"] = []
_waiting: list["ModelLock"] = []


class ModelLock:
    """Holds a model's layers for one thread. Entering waits until no other thread holds them.

    A lock for `training` is held too long to wait for, so another thread raises instead, if it
    needs a layer that training affects. `waking` says that the holder will switch layers to
    training mode even if the user put them in evaluation mode.
    """

    def __init__(self, model: Module, training: bool = False, waking: bool = False) -> None:
        self.model, self.training, self.waking = model, training, waking
        self.thread = threading.get_ident()

    def __enter__(self) -> None:
        tape.prevent_replay("calls fit, evaluate or predict", unless_promised=True)
        with _lock:
            if _held or _waiting:
                _waiting.append(self)
                try:
                    _changed.wait_for(self._may_begin)
                finally:
                    _waiting.remove(self)
                    _changed.notify_all()
            _held.append(self)

    def __exit__(self, *exception: object) -> None:
        with _lock:
            _held.remove(self)
            if _waiting:
                _changed.notify_all()

    def _may_begin(self) -> bool:
        ahead = [other for other in _held if other.thread != self.thread]
        # Queue behind earlier waiters, unless this thread holds a lock already: they may be waiting
        # for that one, which would deadlock.
        if len(ahead) == len(_held):
            ahead += _waiting[: _waiting.index(self)]
        layers, free = _layers(self.model) if ahead else set(), True
        for other in ahead:
            others = _layers(other.model)
            if not other.training:
                free &= layers.isdisjoint(others)
                continue
            waking = self.waking or overrides_train(layers | others)
            if any(_changes_in_training(layer, waking) for layer in layers & others):
                raise RuntimeError(
                    "another thread is training this model, or layers of it: wait until its fit "
                    "returns, or use a copy.deepcopy of the model that was made before"
                )
        return free


def _layers(model: Module) -> set[Module]:
    """As `model.modules()`, but safe while another thread adds attributes to them."""
    found, stack = set(), [model]
    while stack:
        if (layer := stack.pop()) not in found:
            found.add(layer)
            stack += [value for value in list(vars(layer).values()) if isinstance(value, Module)]
    return found


def _changes_in_training(layer: Module, waking: bool) -> bool:
    """Whether training affects a layer. If not, as for a ReLU, threads can always share it."""
    if any(parameter.requires_grad for parameter in layer.parameters(recurse=False)):
        return True
    if layer._mode_set_by == "user" and not (layer.training or waking):
        return False
    random = any(getattr(layer, name, 0) for name in ("p", "dropout"))
    hooked = layer._forward_pre_hooks or layer._forward_hooks
    reads_mode = "training" in getattr(layer, "_settings", ()) or not is_ours(type(layer))
    return bool(random or hooked or reads_mode or layer._buffer_names)


def _forget_other_threads() -> None:
    global _lock, _changed
    _changed = threading.Condition(_lock := threading.Lock())
    _held[:] = [lock for lock in _held if lock.thread == threading.get_ident()]
    _waiting.clear()


if hasattr(os, "register_at_fork"):  # the other threads do not exist in a forked process
    os.register_at_fork(after_in_child=_forget_other_threads)
