"""Saves a run as it goes, and continues it only if it is the same run."""

import functools
import hashlib
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.nn import Module
from tinyreg.ops.streams import Generator
from tinyreg.optim import Optimizer
from tinyreg.serialization import load, save
from tinyreg.utils._ownership import is_ours
from tinyreg.utils.data import DataLoader

VERSION = 1
PAUSE_SECONDS = 0.5  # between saves; longer if saving would take over a twentieth of the time


class Checkpoint:
    """`parts` are what changes in a run, and `settings` what must not."""

    def __init__(
        self, path: str | os.PathLike[str], parts: dict[str, Any], settings: dict[str, Any]
    ) -> None:
        self.path, self.settings = Path(path), settings
        self.parts = {name: part for name, part in parts.items() if part is not None}
        self.first_facts, self._due = self._facts(settings), 0.0
        self._changing = {name: settings[name] for name in self.parts if name in settings}
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"the folder for the checkpoint {self.path} does not exist")

    def resume(self) -> None:
        """Put the saved state back, if there is a file."""
        if not self.path.exists():
            return
        saved = load(self.path)
        if not isinstance(saved, dict) or "checkpoint_version" not in saved:
            raise ValueError(f"{self.path} is not a checkpoint of fit: choose another path")
        if saved["checkpoint_version"] > VERSION:
            raise ValueError(f"{self.path} comes from a newer tinyreg: upgrade to continue it")
        # Objects may be new, or the very ones that an earlier call trained and scheduled.
        for name, fact in self.first_facts.items():
            before = saved["first_facts"].get(name, fact)
            if fact not in (before, saved["last_facts"].get(name)):
                raise ValueError(
                    f"{self.path} belongs to another run, where {name} was {before} and not "
                    f"{fact}: only epochs may differ, so choose another path or delete the file"
                )
        self.first_facts = saved["first_facts"]
        for name, part in self.parts.items():
            if isinstance(part, Generator):
                part.state[:] = saved["parts"][name]
            else:
                part.load_state_dict(saved["parts"][name])

    def save(self, last: bool) -> None:
        """Call this between epochs. It writes if this is the last one, or if a save is due."""
        start = time.monotonic()
        if last or start >= self._due:
            parts = {
                name: part.state if isinstance(part, Generator) else part.state_dict()
                for name, part in self.parts.items()
            }
            facts = {"first_facts": self.first_facts, "last_facts": self._facts(self._changing)}
            save({"checkpoint_version": VERSION, **facts, "parts": parts}, self.path)
            self._due = start + max(PAUSE_SECONDS, 20 * (time.monotonic() - start))

    @staticmethod
    def _facts(settings: dict[str, Any]) -> dict[str, str]:
        return dict(fact for item in settings.items() for fact in describe(*item))


def describe(name: str, value: Any, above: tuple[int, ...] = ()) -> Iterator[tuple[str, str]]:
    """Named facts about a setting, which hold across processes.

    Each object's own fact gives its class and members. So a missing layer is noticed, while an
    option that a later release adds, and that only one side has, is not.
    """
    if id(value) in above or len(above) > 30:
        return
    fact, members = _summary(value, trained=name.startswith(("model", "optimizer")))
    yield name, fact
    for key, member in members.items():
        if not str(key).startswith("_"):
            yield from describe(f"{name}.{key}", member, (*above, id(value)))


def _summary(value: Any, trained: bool) -> tuple[str, Mapping[Any, Any]]:
    if isinstance(value, bool | str | None):
        return repr(value), {}
    if isinstance(value, int | float | np.number):
        return str(int(value) if float(value).is_integer() else float(value)), {}
    if isinstance(value, Tensor | np.ndarray):
        array = value._array if isinstance(value, Tensor) else value
        fact = f"{array.dtype} of shape {array.shape}"
        if isinstance(value, Tensor) and value.requires_grad:
            return f"trainable {fact}", {}
        return fact if trained else f"{fact}, digest {_digest(array)}", {}
    if isinstance(value, list | tuple):
        return f"{len(value)} items", dict(enumerate(value))
    if isinstance(value, Mapping):
        return "a mapping", value
    if isinstance(value, functools.partial):
        return "a partial", {"function": value.func, "args": value.args, **value.keywords}
    if isinstance(value, FunctionType) and not is_ours(value):
        code = value.__code__
        constants = [c for c in code.co_consts if not isinstance(c, CodeType | str | None)]
        cells = zip(
            code.co_freevars, (c.cell_contents for c in value.__closure__ or ()), strict=True
        )
        numbers = {key: item for key, item in cells if isinstance(item, int | float)}
        return f"{value.__name__}, using {(*code.co_names, *constants)}", numbers
    if hasattr(value, "__name__"):
        return value.__name__, {}
    kind, members = type(value).__name__, dict(getattr(value, "__dict__", {}))
    if isinstance(value, Module):
        held = [key for key, item in members.items() if isinstance(item, Module | Tensor)]
        # Hooks such as weight_norm's set an attribute anew in each pass.
        passing = ["training", *(getattr(h, "name", "") for h in value._forward_pre_hooks.values())]
        return f"{kind} with {held}", {k: v for k, v in members.items() if k not in passing}
    if isinstance(value, Optimizer):
        return kind, {"param_groups": value.param_groups}
    if isinstance(value, DataLoader):
        plain, rows = value.as_tensors(), getattr(value.dataset, "__len__", lambda: None)()
        members = {"rows": rows, "tensors": plain and plain[0], "sampler": type(value.sampler)}
        return kind, members | {"batch_size": value.batch_size, "drop_last": value.drop_last}
    return kind, {key: item for key, item in members.items() if key != "optimizer"}


def _digest(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()[:12]
