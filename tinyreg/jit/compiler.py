"""The `kernel` decorator, built on the internals of Numba's dispatcher and compiler.

A kernel allocates nothing and returns nothing. Its annotations fix its native signature, so it is
compiled once per dtype and rank, and a tape can call that same machine code by address.
"""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, ClassVar, get_args

import numba
import numpy as np
from numba import types
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin
from numpy.typing import NDArray

from tinyreg.jit.cache import KernelCache
from tinyreg.jit.pipeline import OPTIONS, KernelCompiler, compile_helper

Array = Annotated[NDArray[Any], "contiguous"]
Out = Annotated[NDArray[Any], "contiguous", "written"]
Strided = Annotated[NDArray[Any], "strided"]

_STAND_INS: dict[tuple[Any, ...], Callable[..., Any]] = {}  # by helper and argument types


class Kernel(CPUDispatcher):
    """A Numba function whose arguments are `Array`, `Out`, `Strided`, None, int or float."""

    __call__: Callable[..., None]
    # Set by `tape`: calls the kernel on contiguous copies of its strided arguments.
    on_copies: ClassVar[Callable[..., Any]]

    def __init__(self, function: Callable[..., None], **options: Any) -> None:
        super().__init__(function, {}, OPTIONS | options, pipeline_class=KernelCompiler)
        annotations = [kind for name, kind in function.__annotations__.items() if name != "return"]
        self.floats = [float in (kind, *get_args(kind)) for kind in annotations]
        self.traits = [_traits(kind) for kind in annotations]
        self.numbers = [i for i, traits in enumerate(self.traits) if not traits]
        self._dense = [i for i, traits in enumerate(self.traits) if "contiguous" in traits]
        self.whole = functools.partial(self, 0, 1)  # calls with part=0 and parts=1
        self._entries: dict[tuple[Any, ...], int] = {}
        self._routed: set[tuple[Any, ...]] = set()

    def entry(self, args: Sequence[Any]) -> int:
        """The address of the function that reads such arguments from a row of a tape."""
        key = tuple([(a.dtype, a.ndim) if type(a) is np.ndarray else a is None for a in args])
        if (entry := self._entries.get(key)) is None:
            compiled = self._specialize(args)
            name = compiled.fndesc.llvm_cfunc_wrapper_name
            entry = self._entries[key] = compiled.library.get_pointer_to_function(name)
        return entry

    def strided(self, args: Sequence[Any]) -> list[int]:
        """The positions of the arguments that must be contiguous and are not."""
        return [i for i in self._dense if args[i] is not None and not args[i].flags.c_contiguous]

    def _specialize(self, args: Sequence[Any]) -> Any:
        signature = tuple(map(_native_type, args, self.floats, self.traits))
        with global_compiler_lock:
            if signature not in self.overloads:
                self._cache = caching.NullCache()
                with contextlib.suppress(RuntimeError):  # no folder is writable
                    self._cache = KernelCache(self.py_func)
                self.compile(signature)
            return self.overloads[signature]

    @global_compiler_lock
    def _compile_for_args(self, *args: Any) -> Any:
        """Numba calls this for argument types that are new to it, and then calls the result."""
        if self.strided(args):
            return self.on_copies
        compiled, given = self._specialize(args), tuple(map(self.typeof_pyval, args))
        if given not in self.overloads and given not in self._routed:
            self._routed.add(given)
            self._insert([kind._code for kind in given], compiled.entry_point, False)
        return compiled.entry_point

    def compile(self, signature: Any) -> Any:
        """Compile, and replace Numba's obscure error if a kernel for floats got another dtype."""
        try:
            with _collector_paused():
                return super().compile(signature)
        except Exception as error:
            kinds = sorted({str(kind.dtype) for kind in signature if isinstance(kind, types.Array)})
            if all(kind.startswith("float") for kind in kinds):
                raise
            raise TypeError(
                f"the kernel {self.__name__} has no version for {' and '.join(kinds)}: "
                "convert the values with .float()"
            ) from error


def kernel(function: Callable[..., None]) -> Kernel:
    """Compile a loop on first use and keep it on disk."""
    return Kernel(function)


def helper(function: Callable[..., Any], inline: bool = True) -> Any:
    """Compile a function into each kernel that calls it, with positional arguments only."""

    def compiled(kinds: tuple[Any, ...]) -> Any:
        return compile_helper(_STAND_INS.get((function, kinds), function), kinds, inline)

    class Typing(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, kinds: tuple[Any, ...], keywords: Any) -> Any:
            return None if keywords else compiled(kinds).signature

    @lower_builtin(function, types.VarArg(types.Any))
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        callee = compiled(signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, args)

    infer_global(function, types.Function(Typing))
    return function


def large_helper(function: Callable[..., Any]) -> Any:
    """A helper that is called and not inlined, since LLVM is slow on one huge function."""
    return helper(function, inline=False)


def in_float32(general: Callable[[Any], Any]) -> Callable[[Callable[[Any], Any]], None]:
    """Let the decorated function stand in for the helper `general` when it is given a float32."""
    return functools.partial(_STAND_INS.__setitem__, (general, (types.float32,)))


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes so many objects that Python would search the whole heap for cycles often."""
    was_running = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_running:
            gc.enable()


def _traits(annotation: Any) -> tuple[str, ...]:
    options = (annotation, *get_args(annotation))  # the second part looks into `Array | None`
    return next((kind.__metadata__ for kind in options if hasattr(kind, "__metadata__")), ())


def _native_type(value: Any, is_float: bool, traits: tuple[str, ...]) -> Any:
    if value is None:
        return types.none
    if not traits:
        return types.float64 if is_float else types.int64
    if value.dtype == np.float16:
        raise TypeError("this operation has no float16 version: convert with .float()")
    if "written" in traits and not value.flags.writeable:
        raise RuntimeError("cannot write to read-only or expanded memory: clone() it first")
    layout = "C" if "contiguous" in traits else "A"
    element = numba.from_dtype(value.dtype)
    return types.Array(element, value.ndim, layout, readonly="written" not in traits)
