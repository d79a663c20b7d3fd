"""Finds the trials that tinyreg 0.1 and 0.2 stored, by the digest that named their files."""

import contextlib
import functools
import hashlib
import pkgutil
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.nn import Module
from tinyreg.reach import Walk, is_ours
from tinyreg.regularizers.protocol import Regularizer, flatten
from tinyreg.selection.running.trials import Problem
from tinyreg.selection.splitting.folds import Fold
from tinyreg.serialization.old_pickles import entries
from tinyreg.training.capture import foreign_code

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_ADDED_SINCE = ("_loaded", "_mode_set_by")  # attributes of layers


class OldTrials:
    """Those of one folder and one problem."""

    def __init__(self, folder: Path, problem: Problem) -> None:
        self.files = {path.stem: path for path in folder.glob("[0-9a-f]" * 32 + ".safetensors")}
        self.loss = problem.loss
        if self.files:
            shared = ["0.1.0", problem.x, problem.y, problem.loss, problem.curves]
            self._shared = {release: _digest(shared, release) for release in ("0.2.0", "0.1.0")}

    def find(self, made: Any, settings: Any, fold: Fold) -> Path | None:
        """The file of a trial, unless its name or its result cannot be trusted."""
        for release, shared in self._shared.items() if self.files else ():
            if path := self.files.get(_digest([shared, made, settings, fold], release)):
                return path if self._is_sound(made, list(flatten(settings[0]))) else None
        return None

    def _is_sound(self, made: Any, recipe: list[Regularizer]) -> bool:
        steps = Walk({"made": made, "recipe": recipe, "loss": self.loss})
        # The old digest missed these hooks and patches, whose keys alone hold a dot.
        if any(callable(step.value) and "." in str(step.key) for step in steps):
            return False
        # In a user's own code, these stages drew from other streams, or moved batch norm twice.
        stages = ("objective", "penalty", "proximal_step")
        if not all(is_ours(getattr(part, stage)) for part in recipe for stage in stages):
            return False
        # Those releases could spoil running statistics, and a user's codes and marks.
        model, averaged = made[0], any(part.acts_at("present") for part in recipe)
        frozen = not all(p.requires_grad for p in model.parameters())
        if any(True for _ in model.buffers()) and (averaged or frozen):
            return False
        if any(layer.training != model.training for layer in model.modules()):
            return False
        return not (any(map(_changes_rows, recipe)) and any(foreign_code([model, self.loss])))


def _changes_rows(regularizer: Regularizer) -> bool:
    stages = any(map(regularizer.acts_at, ("batch", "targets", "objective")))
    return stages or bool(getattr(regularizer, "inputs", 0))


@functools.cache
def _old_names(release: str) -> dict[int, tuple[str, str]]:
    """The module and the name that a release gave to a class or a function, by its id today."""
    rows = (row for part in ("0.2.0", release) for row in entries(part))
    return {
        id(pkgutil.resolve_name(place)): (module, name)
        for module, name, place in rows
        if not place.startswith("tinyreg.sklearn")  # slow to load, and it stores no trials
    }


def _old_name(value: Any, release: str) -> tuple[str, str]:
    return _old_names(release).get(id(value), (str(value.__module__), value.__qualname__))


def _digest(value: Any, release: str) -> str:
    """The digest of those releases. It must never change."""
    total = hashlib.sha256()
    for fact in _facts(value, {}, release):
        data = fact if isinstance(fact, bytes) else repr(fact).encode()
        total.update(len(data).to_bytes(8) + data)
    return total.hexdigest()[:32]


def _facts(value: Any, seen: dict[int, tuple[int, Any]], release: str) -> Iterator[Any]:
    if isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype | None):
        yield value
    elif not isinstance(value, tuple | frozenset) and id(value) in seen:
        yield "again", seen[id(value)][0]
    else:
        if not isinstance(value, tuple | frozenset):  # whether those are shared is an accident
            seen[id(value)] = len(seen), value  # held, so that its id is not reused
        parts = _parts(value, release)
        yield _old_name(type(value), release)[1], len(parts)
        for part in parts:
            yield from _facts(part, seen, release)


def _parts(value: Any, release: str) -> list[Any]:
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
        return sorted(_digest(item, release) for item in value)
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
            return [*_old_name(value, release), bound]
        names = _names(value.__code__)
        used = [value.__globals__.get(name) for name in names]
        return [value.__code__, bound, used, _members([*bound, *used], names)]
    if isinstance(value, type):
        if _is_library(str(value.__module__)):
            return list(_old_name(value, release))
        members = vars(value).items()
        own = {name: m for name, m in members if not name.startswith("__") or callable(m)}
        return [value.__qualname__, value.__bases__, own]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # a lock or an open file, say
        return [type(value), getattr(value, "__dict__", None)]
    if isinstance(reduced, str):
        return [reduced, getattr(value, "__wrapped__", None)]  # as behind functools.cache
    if isinstance(value, Module) and reduced[2]:
        state = {name: item for name, item in reduced[2].items() if name not in _ADDED_SINCE}
        reduced = (*reduced[:2], state or None, *reduced[3:])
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
