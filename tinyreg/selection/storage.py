"""Finished trials on disk, each under a digest of everything that decided its result."""

import contextlib
import functools
import hashlib
import os
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.selection.candidates import Candidate
from tinyreg.selection.folds import Fold
from tinyreg.selection.trials import Problem, Trial
from tinyreg.serialization import load, save
from tinyreg.training import History

FORMAT = "0.1.0"  # change it when a release changes what a trial gives, or how it is stored
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class Store:
    """A folder of trials. Any number of studies may share one."""

    def __init__(self, folder: str | os.PathLike[str], problem: Problem) -> None:
        self.folder, self.problem = Path(folder), problem
        self.folder.mkdir(parents=True, exist_ok=True)
        self._shared = digest([FORMAT, problem.x, problem.y, problem.loss, problem.curves])

    def path(self, candidate: Candidate, fold: Fold) -> Path | None:
        """Where this trial belongs, or None if it cannot even be set up."""
        try:
            made = self.problem.set_up(candidate, fold)
        except Exception:  # the trial will report it
            return None
        settings = candidate.regularizers, candidate.epochs, candidate.batch_size
        return self.folder / f"{digest([self._shared, made, settings, fold])}.safetensors"

    @staticmethod
    def read(path: Path) -> Trial | None:
        """The trial in a file, or None if that is missing or damaged."""
        try:
            saved = load(path)
        except (FileNotFoundError, RuntimeError):
            return None
        history = History(saved["history"])
        vars(history).update(saved["about"])
        return Trial(saved["outputs"], saved["state"], history, saved["seed"])

    @staticmethod
    def write(path: Path, trial: Trial) -> None:
        """Keep a trial, unless it failed: the cause may be gone next time."""
        if not trial.failure:
            save(trial._asdict() | {"about": vars(trial.history)}, path)


def digest(value: Any) -> str:
    """A hash of data and of the user's code that is the same in every process."""
    total = hashlib.sha256()
    for fact in _facts(value, {}):
        data = fact if isinstance(fact, bytes) else repr(fact).encode()
        total.update(len(data).to_bytes(8) + data)
    return total.hexdigest()[:32]


def _facts(value: Any, seen: dict[int, tuple[int, Any]]) -> Iterator[Any]:
    if isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype | None):
        yield value
    elif not isinstance(value, tuple | frozenset) and id(value) in seen:
        yield "again", seen[id(value)][0]
    else:
        if not isinstance(value, tuple | frozenset):  # whether those are shared is an accident
            seen[id(value)] = len(seen), value  # held, so that its id is not reused
        parts = _parts(value)
        yield type(value).__qualname__, len(parts)
        for part in parts:
            yield from _facts(part, seen)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Tensor):
        return [value._array, value.requires_grad]
    if isinstance(value, np.ndarray):
        content = value.tolist() if value.dtype.hasobject else value.tobytes()
        return [value.dtype, value.shape, content]
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(digest, value))
    if isinstance(value, types.ModuleType):
        return [value.__name__]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod | property):
        return [value.fget if isinstance(value, property) else value.__func__]
    if isinstance(value, types.FunctionType):
        bound = [value.__defaults__, value.__kwdefaults__]
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # its variable has no value yet
                bound.append(cell.cell_contents)
        if _is_library(str(value.__module__)):
            return [value.__module__, value.__qualname__, bound]
        names = _names(value.__code__)
        used = [value.__globals__.get(name) for name in names]
        return [value.__code__, bound, used, _members([*bound, *used], names)]
    if isinstance(value, type):
        if _is_library(str(value.__module__)):
            return [value.__module__, value.__qualname__]
        members = vars(value).items()
        own = {name: m for name, m in members if not name.startswith("__") or callable(m)}
        return [value.__qualname__, value.__bases__, own]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # a lock or an open file, say
        return [type(value), getattr(value, "__dict__", None)]
    if isinstance(reduced, str):
        return [reduced, getattr(value, "__wrapped__", None)]  # as behind functools.cache
    return [type(value), *(list(p) if isinstance(p, Iterator) else p for p in reduced[1:])]


def _names(code: types.CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    return [*code.co_names, *(name for part in inner for name in _names(part))]


def _members(values: list[Any], names: list[str]) -> list[Any]:
    """What `names` mean in the user's own modules among `values`, and in the modules of those."""
    found, opened = list(values), set()
    for value in found:  # it grows
        own = isinstance(value, types.ModuleType) and not _is_library(value.__name__)
        if own and value not in opened:
            opened.add(value)
            found += map(vars(value).get, names)
    return found[len(values) :]


def _is_library(module: str) -> bool:
    package, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None)
    return package in ("tinyreg", *sys.stdlib_module_names) or str(file).startswith(_LIBRARIES)
