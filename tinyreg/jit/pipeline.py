"""Numba's compiler without the steps that kernels do not need, which shortens a first run."""

import copy
import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite.binding import Linkage
from numba import types
from numba.core import cgutils, codegen, compiler, typed_passes, untyped_passes
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import intrinsic

from tinyreg.jit.calling import emit_entry

# Of the fastmath flags, only fused multiply-add is on: others may assume that no NaN exists.
OPTIONS = {"nopython": True, "_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}

_NEEDLESS_PASSES = (
    # Kernels have no `with`, inner functions, comprehensions, forced literals or array expressions.
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonRewrites,
    typed_passes.IRLegalization,  # frees variables, but a kernel's variables own no memory
    typed_passes.AnnotateTypes,  # only for `inspect_types`
)


class _Library(codegen.JITCodeLibrary):
    """The LLVM code of one function."""

    def add_linking_library(self, library: Any) -> None:
        if library is not rtsys.library:  # Numba's memory management: kernels allocate nothing
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        """Simplify functions before inlining. Numba would set up passes for declarations too."""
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
        # One round is enough. Numba adds another to remove reference counts.
        passes, builder = self.codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_Library):
    """A helper never runs on its own, so it needs neither optimizing nor machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _LargeHelperLibrary(_HelperLibrary):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                function.attributes.add("noinline")
        super().add_ir_module(module)


def _extreme(beats: Any) -> Any:
    """`min` or `max` as a few instructions. Numba would compile a function for each type."""

    @intrinsic
    def pick(typing: Any, *arguments: Any) -> Any:
        is_tuple = len(arguments) == 1  # as in min(array.shape)
        kinds = arguments[0] if is_tuple else arguments
        kind = typing.unify_types(*map(types.unliteral, kinds))

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            compare = context.get_function(beats, types.boolean(kind, kind))
            values = builder.extract_value(args[0], 0) if is_tuple else args[0]
            given = zip(cgutils.unpack_tuple(builder, values), kinds, strict=True)
            best, *rivals = (context.cast(builder, *value, kind) for value in given)
            for rival in rivals:
                best = builder.select(compare(builder, (rival, best)), rival, best)
            return best

        return kind(types.StarArgTuple.from_types(arguments)), emit

    return pick


_MIN, _MAX = _extreme(operator.lt), _extreme(operator.gt)


@functools.cache
def _quick_typing(typing: Any) -> Any:
    """A copy of Numba's typing context that infers each signature, such as int + int, only once."""
    remembered = functools.cache(functools.partial(typing.resolve_function_type, kws={}))

    def type_of_call(callee: Any, kinds: Any, keywords: Any) -> Any:
        has_constant_index = not all(isinstance(kind, types.Type) for kind in kinds)
        if keywords or has_constant_index:
            return typing.resolve_function_type(callee, kinds, keywords)
        return remembered(callee, tuple(kinds))

    def type_of_global(value: Any) -> Any:
        return typing.resolve_value_type(_MIN if value is min else _MAX if value is max else value)

    quick = copy.copy(typing)
    quick.resolve_function_type, quick.resolve_value_type = type_of_call, type_of_global
    return quick


class _Compiler(compiler.Compiler):
    def __init__(self, typing: Any, *rest: Any) -> None:
        super().__init__(typing, *rest)
        self.state.typingctx = _quick_typing(typing)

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
    library = (_HelperLibrary if inline else _LargeHelperLibrary)(target.codegen(), "helper")
    return _Compiler(typing, target, library, kinds, None, flags, {}).compile_extra(function)
