"""Runs a script as `python` would, but with `torch` resolving to tinyreg."""

import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import Any

from tinyreg.compat import aliases

USAGE = """\
usage: python -m tinyreg script.py [arguments]
       python -m tinyreg -m module [arguments]

Runs a PyTorch script with tinyreg in the place of torch."""


def main(arguments: list[str]) -> None:
    """Run what the command line names."""
    match arguments:
        case ["-h" | "--help", *_]:
            print(USAGE)
        case ["-m", module, *rest]:
            _run(["-m", *rest], os.getcwd(), _run_module, module)
        case [script, *_] if not script.startswith("-"):
            if not os.path.exists(script):
                _refuse(f"tinyreg: can't open file {os.path.abspath(script)!r}: no such file")
            if pkgutil.get_importer(script):  # a folder or an archive with a __main__.py
                _run(arguments, os.path.abspath(script), _run_folder, script)
            else:
                _run(arguments, os.path.dirname(os.path.realpath(script)), _run_file, script)
        case _:
            _refuse(USAGE)


def _refuse(message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(2)


def _run(argv: list[str], folder: str, start: Any, target: str) -> None:
    aliases.install()
    sys.argv[:] = argv
    if not sys.flags.safe_path:
        sys.path[0] = folder
    sys.path[-1] = _Carrier(sys.path[-1])
    try:
        start(target)
    except BaseException:
        _hide_own_frames()
        raise


def _run_file(script: str) -> None:
    # Unlike `runpy.run_path`, this leaves `__main__` in place for threads and exit handlers.
    path = os.path.abspath(script)
    loader = SourceFileLoader("__main__", path)
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins)
    exec(compile(loader.get_data(path), path, "exec"), vars(module))


def _run_folder(folder: str) -> None:
    runpy.run_path(folder, run_name="__main__")


def _run_module(name: str) -> None:
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _hide_own_frames() -> None:
    """Start the coming traceback at the script. Python still reports it and sets the exit code."""
    report = sys.excepthook
    own = (__name__, "runpy", "tinyreg.__main__")

    def shortened(kind: Any, error: BaseException, trace: TracebackType | None) -> None:
        while trace and getattr(trace.tb_frame.f_globals.get("__spec__"), "name", "") in own:
            trace = trace.tb_next
        report(kind, error.with_traceback(trace), trace)

    sys.excepthook = shortened


class _Carrier(str):
    """An entry of `sys.path` that installs the aliases wherever it is unpickled.

    multiprocessing and joblib send `sys.path` to a new worker before it imports the script, which
    would otherwise load the real PyTorch there.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (str(self),)


def _arrive(entry: str) -> str:
    aliases.install()
    return _Carrier(entry)
