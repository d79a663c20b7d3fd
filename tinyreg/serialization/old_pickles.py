"""Opens the pickles of 0.1.0 and 0.2.0, by answering for the paths in `old_paths`."""

import functools
import pkgutil
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tinyreg.serialization.old_paths import OLD_PATHS

_FILES = {f"tinyreg.{file}" for files in OLD_PATHS.values() for file in files}
_answering: set[ModuleType] = set()


def entries(release: str) -> Iterator[tuple[str, str, str]]:
    """Each old module and name in one part of the table, with its dotted name of today."""
    for file, places in OLD_PATHS[release].items():
        for place, names in places.items():
            for name in names.split():
                old, _, new = name.partition("=")
                yield f"tinyreg.{file}", old, f"{place}.{new or old}"


def answer_for_old_paths() -> None:
    """Call this when a package has been imported: some of its files have an old file's name."""
    if _GoneFiles not in sys.meta_path:
        sys.meta_path.append(_GoneFiles)  # last, so that it never hides a real file
    for name in _FILES & sys.modules.keys():
        _answer_in(sys.modules[name])


class _GoneFiles:
    """Imports an old file that no longer exists, as a module with nothing but its old names."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, cls) if name in _FILES else None  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        _answer_in(module)


def _answer_in(module: ModuleType) -> None:
    if module not in _answering:
        _answering.add(module)
        own = vars(module).get("__getattr__")
        vars(module)["__getattr__"] = functools.partial(_moved, module.__name__, own)


def _moved(module: str, otherwise: Callable[[str], Any] | None, name: str) -> Any:
    if not name.startswith("__") and (place := _places().get((module, name))):
        return pkgutil.resolve_name(place)
    if otherwise:
        return otherwise(name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


@functools.cache
def _places() -> dict[tuple[str, str], str]:
    return {(file, old): new for release in OLD_PATHS for file, old, new in entries(release)}
