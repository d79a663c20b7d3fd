"""Compiled kernels on disk, built on the internals of Numba's cache."""

import contextlib
import functools
import hashlib
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from tinyreg\.([\w.]+) import (\([^)]*|.*)", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.FunctionCache):
    """One file for each compiled signature, which begins with a checksum.

    Numba's own cache files share an index, so processes that write at the same time can end up
    loading each other's code. They have no checksum either, and damaged machine code crashes the
    process that loads it.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        super().__init__(function)
        self._sources = source_digest(Path(function.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled kernel, or None if its file is missing or damaged."""
        path = self._path(signature, context.codegen())
        try:
            content = path.read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _checksum(path, payload):
            return None
        return self._impl.rebuild(context, pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        path = self._path(signature, compiled.codegen)
        payload = numba.core.serialize.dumps(self._impl.reduce(compiled))
        with contextlib.suppress(OSError):  # if the disk is full, just compile again next time
            self._impl.locator.ensure_cache_path()
            with self._cache_file._open_for_write(path) as file:  # replaces it in one step
                file.write(_checksum(path, payload) + payload)

    def _path(self, signature: Any, codegen: Any) -> Path:
        build = self._impl.filename_base, numba.__version__, numba.config.BOUNDSCHECK
        key = repr((self._index_key(signature, codegen), build, self._sources))
        name = f"{self._py_func.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:20]}.nbc"
        return Path(self._cache_path, name)


def _checksum(path: Path, payload: bytes) -> bytes:
    """A hash of the contents and the file's name, so that another kernel's file is rejected."""
    return hashlib.sha256(path.name.encode() + payload).digest()


@functools.cache
def source_digest(path: Path) -> str:
    """A hash of a source file and of all files of tinyreg that it imports, directly or not.

    Numba looks only at the kernel's own file, so it would keep stale code after a helper changed.
    """
    files = [path]
    for file in files:  # the list grows as the loop runs
        files += (found for found in _scan(file)[1] if found not in files)
    return hashlib.sha256(b"".join(_scan(file)[0] for file in files)).hexdigest()


@functools.cache
def _scan(path: Path) -> tuple[bytes, list[Path]]:
    """A file's own digest, and the files that its `from tinyreg.a.b import c` lines name."""
    source = path.read_bytes()
    imported: list[Path | None] = []
    for dotted, names in _IMPORT.findall(source.decode(errors="replace")):
        if (module := _module_file(dotted)) and module.stem == "__init__":
            imported += (_module_file(f"{dotted}.{name}") for name in re.findall(r"\w+", names))
        imported.append(module)
    return hashlib.sha256(source).digest(), [file for file in imported if file]


def _module_file(dotted: str) -> Path | None:
    place = _PACKAGE.joinpath(*dotted.split("."))
    return next(filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py")), None)
