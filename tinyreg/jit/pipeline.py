"""Numba's compiler without the steps that kernels do not need, which shortens a first run.

What is left out does not change a kernel's machine code.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite.binding import Linkage
from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from tinyreg.jit.calling import emit_entry

# Of the fastmath flags, only fused multiply-add is on: others may assume that no NaN exists.
OPTIONS = {"nopython": True, "_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}

# Kernels have no `with`, inner functions, comprehensions, `literal_unroll` or array expressions.
_NEEDLESS_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonRewrites,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
)


class _Library(codegen.JITCodeLibrary):
    """The LLVM code of one function."""

    def add_linking_library(self, library: Any) -> None:
        if library is not rtsys.library:  # Numba's memory management: kernels allocate nothing
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        """Simplify the function before inlining. Numba also does so for each one that it calls."""
        module.data_layout = self.codegen._data_layout
        if module.name in ("wrapper", "entry"):  # these only unpack arguments
            return
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self.codegen._function_pass_manager()
                passes.run(function, builder)


class _KernelLibrary(_Library):
    def _optimize_final_module(self) -> None:
        # A helper that is private to the kernel can be specialized for its constant arguments.
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class _HelperLibrary(_Library):
    """A helper never runs on its own, so it needs neither optimizing nor machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        [pipeline] = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0] not in _NEEDLESS_PASSES]
        pipeline.finalize()
        return [pipeline]


class KernelCompiler(_Compiler):
    """Builds a kernel's entry in place of the wrapper that Numba makes for callers in C."""

    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        library = _KernelLibrary(target.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)
        context = self.state.targetctx  # a copy, made for this compilation alone
        context.create_cfunc_wrapper = functools.partial(emit_entry, context)


@functools.cache
def compile_helper(function: Callable[..., Any], kinds: tuple[Any, ...], inline: bool) -> Any:
    """Translate a function to LLVM for these argument types, once for all its callers."""
    typing, target, flags = cpu_target.typing_context, cpu_target.target_context, compiler.Flags()
    cpu_target.options.parse_as_flags(flags, OPTIONS | {"forceinline": inline})
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    library = _HelperLibrary(target.codegen(), "helper")
    compiled = _Compiler(typing, target, library, kinds, None, flags, {}).compile_extra(function)
    if not inline:
        library.get_function(compiled.fndesc.llvm_func_name).add_function_attribute("noinline")
    return compiled
