"""Runs a script as `python` would, but with `torch` resolving to tinyreg."""

import builtins
import gc
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import Any

from tinyreg.compat import aliases

USAGE = """\
usage: python -m tinyreg script.py [arguments]
       python -m tinyreg -m module [arguments]

Runs a PyTorch script with tinyreg in the place of torch."""

# What `python -m` itself calls. runpy's public functions take `__main__` away again when the
# script's last line has run, though threads and exit handlers may still need it.
_run_module = runpy._run_module_as_main  # type: ignore[attr-defined]


def main(arguments: list[str]) -> None:
    """Run what the command line names."""
    match arguments:
        case ["-h" | "--help", *_]:
            print(USAGE)
        case ["-m", module, *rest]:
            _run(["-m", *rest], os.getcwd(), lambda: _run_module(module))
        case [script, *_] if not script.startswith("-"):
            path = os.path.abspath(script)
            if not os.path.exists(path):
                _refuse(f"tinyreg: can't open file {path!r}: no such file")
            if pkgutil.get_importer(path):  # a folder or an archive with a __main__.py
                _run(arguments, path, lambda: _run_module("__main__", alter_argv=False))
            else:
                _run(arguments, os.path.dirname(os.path.realpath(path)), lambda: _run_file(path))
        case _:
            _refuse(USAGE)


def _refuse(message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(2)


def _run(argv: list[str], folder: str, start: Callable[[], None]) -> None:
    aliases.install()
    sys.argv[:] = argv
    if not sys.flags.safe_path:
        sys.path[0] = folder
    sys.path[-1] = _PathEntry(sys.path[-1])
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    gc.freeze()  # the modules loaded so far are never freed, so the collector can skip them
    try:
        start()
    except BaseException:
        _hide_own_frames()
        raise


def _run_file(path: str) -> None:
    loader, names = SourceFileLoader("__main__", path), vars(sys.modules["__main__"])
    names.update(__file__=path, __cached__=None, __loader__=loader)
    exec(compile(loader.get_data(path), path, "exec"), names)


def _hide_own_frames() -> None:
    """Start the coming traceback at the script. Python still reports it and sets the exit code."""
    report = sys.excepthook

    def shortened(kind: Any, error: BaseException, trace: TracebackType | None) -> None:
        while trace and trace.tb_frame.f_code is not _run.__code__:
            trace = trace.tb_next
        while trace and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        report(kind, error.with_traceback(trace), trace)

    sys.excepthook = shortened


class _PathEntry(str):
    """An entry of `sys.path` that installs the aliases wherever it is unpickled.

    multiprocessing and joblib send `sys.path` to a new worker before it imports the script, which
    would otherwise load the real PyTorch there.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return _install_in_worker, (str(self),)


def _install_in_worker(entry: str) -> str:
    aliases.install()
    return _PathEntry(entry)
