"""The `kernel` decorator, built on the internals of Numba's dispatcher and cache.

A kernel allocates nothing and returns nothing. Its annotations fix its native signature, so it is
compiled once per dtype and rank, and a tape can call that same machine code by address.
"""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, get_args

import numba
import numpy as np
from numba import types
from numba.core import caching, codegen, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numpy.typing import NDArray

Array = Annotated[NDArray[Any], "contiguous"]
Out = Annotated[NDArray[Any], "contiguous", "written"]
Strided = Annotated[NDArray[Any], "strided"]

# Fused multiply-add is the only liberty: the other fastmath flags may assume that no NaN exists.
OPTIONS = {"nopython": True, "_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}


class Kernel(CPUDispatcher):
    """A Numba function whose arguments are `Array`, `Out`, `Strided`, None, int or float."""

    __call__: Callable[..., None]
    on_copies: ClassVar[Callable[..., Any]]  # what `tape` does about strided arguments

    def __init__(self, function: Callable[..., None], **options: Any) -> None:
        super().__init__(function, {}, OPTIONS | {"no_cfunc_wrapper": True} | options)
        self.annotations = [
            kind for name, kind in function.__annotations__.items() if name != "return"
        ]
        self.traits = [_traits(annotation) for annotation in self.annotations]
        self.whole = functools.partial(self, 0, 1)  # of a kernel that can work in parts
        self._addresses: dict[tuple[Any, ...], int] = {}
        self._routed: set[tuple[Any, ...]] = set()

    def address(self, args: Sequence[Any]) -> int:
        """Where the machine code for these arguments starts."""
        key = tuple([(a.dtype, a.ndim) if type(a) is np.ndarray else a is None for a in args])
        if key not in self._addresses:
            compiled = self._specialize(args)
            name = compiled.fndesc.llvm_func_name
            self._addresses[key] = compiled.library.get_pointer_to_function(name)
        return self._addresses[key]

    def strided(self, args: Sequence[Any]) -> list[int]:
        """The positions of the arguments that must be contiguous and are not."""
        return [
            position
            for position, (arg, traits) in enumerate(zip(args, self.traits, strict=True))
            if "contiguous" in traits and arg is not None and not arg.flags.c_contiguous
        ]

    def _specialize(self, args: Sequence[Any]) -> Any:
        signature = tuple(map(_native_type, args, self.annotations, self.traits))
        with global_compiler_lock:
            if signature not in self.overloads:
                self._cache = caching.NullCache()
                with contextlib.suppress(RuntimeError):  # no folder is writable
                    self._cache = _SignatureCache(self.py_func, signature, self.targetctx)
                self.compile(signature)
            return self.overloads[signature]

    @global_compiler_lock
    def _compile_for_args(self, *args: Any) -> Any:
        """Numba calls this for argument types that it has not met, and then what it returns."""
        if self.strided(args):
            return self.on_copies
        compiled, given = self._specialize(args), tuple(map(self.typeof_pyval, args))
        if given not in self.overloads and given not in self._routed:
            self._routed.add(given)
            self._insert([kind._code for kind in given], compiled.entry_point, False)
        return compiled.entry_point


def kernel(function: Callable[..., None]) -> Kernel:
    """Compile a loop on first use and keep it on disk."""
    return Kernel(function)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function into each kernel that calls it."""
    options = OPTIONS | {"forceinline": True, "pipeline_class": _HelperCompiler}
    return numba.extending.register_jitable(**options)(function)


class _HelperCompiler(compiler.Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _HelperLibrary(target.codegen(), "helper"), *rest)


class _HelperLibrary(codegen.JITCodeLibrary):
    """A helper never runs on its own, so it needs neither optimizing nor machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # keeps a copy for the kernels
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()


def _traits(annotation: Any) -> tuple[str, ...]:
    options = (annotation, *get_args(annotation))  # the second part looks into `Array | None`
    return next((kind.__metadata__ for kind in options if hasattr(kind, "__metadata__")), ())


def _native_type(value: Any, annotation: Any, traits: tuple[str, ...]) -> Any:
    if value is None:
        return types.none
    if not traits:
        return types.float64 if annotation is float else types.int64
    if value.dtype == np.float16:
        raise TypeError("this operation has no float16 version: convert with .float()")
    if "written" in traits and not value.flags.writeable:
        raise RuntimeError("cannot write to read-only or expanded memory: clone() it first")
    layout = "C" if "contiguous" in traits else "A"
    element = numba.from_dtype(value.dtype)
    return types.Array(element, value.ndim, layout, readonly="written" not in traits)


@functools.cache
def _source_digest(path: Path) -> str:
    """Covers the files that `path` imports too: Numba alone would miss an edited helper."""
    source = path.read_bytes()
    imported = re.findall(rb"^from tinyreg\.kernels\.(\w+) import", source, re.MULTILINE)
    digests = [_source_digest(Path(__file__).with_name(f"{name.decode()}.py")) for name in imported]
    return hashlib.sha256(source + "".join(digests).encode()).hexdigest()


class _SignatureCache(caching.FunctionCache):
    """Files for one signature alone: in a shared index, racing processes swap each other's code."""

    def __init__(self, function: Callable[..., None], signature: Any, context: Any) -> None:
        super().__init__(function)
        variant = repr((signature, context.codegen().magic_tuple(), numba.config.BOUNDSCHECK))
        digest = _source_digest(Path(function.__code__.co_filename))
        name = f"{function.__name__}-{hashlib.sha256((variant + digest).encode()).hexdigest()[:20]}"
        base = f"{self._impl.filename_base.rpartition('.')[2]}-{name}"
        self._cache_file = caching.IndexDataCacheFile(self._cache_path, base, digest)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first loads Numba's whole library, which cached kernels do not need.
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk should cost time, not the run
            super().save_overload(signature, compiled)
