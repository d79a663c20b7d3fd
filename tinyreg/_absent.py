"""Names that PyTorch has and tinyreg lacks: most are missing, and some are placeholders."""

import functools
import sys
from types import ModuleType
from typing import Any, NoReturn

# Scripts import, annotate with, subclass or test for these on a path that never runs them. Each
# key is a module, and each word a placeholder in it. A name that scripts probe for, in order to
# fall back on something else, must stay out: the probe would take the wrong branch.
MENTIONED = {
    "": """BFloat16Tensor DoubleStorage FloatStorage Future LongStorage ScriptFunction ScriptObject
        Storage SymBool SymFloat SymInt TensorType TypedStorage UntypedStorage
        cdouble cfloat complex32 complex64 complex128 qint8 qint32 quint8""",
    "ao": "",
    "ao.quantization": "DeQuantStub QuantStub convert prepare quantize_dynamic",
    "autograd.profiler": "emit_nvtx profile",
    "cuda": """BoolTensor ByteTensor CUDAGraph DoubleTensor Event HalfTensor IntTensor Stream device
        stream""",
    "distributed": """ProcessGroup ReduceOp Store TCPStore all_gather all_gather_object all_reduce
        barrier broadcast broadcast_object_list destroy_process_group gather get_backend get_rank
        get_world_size group init_process_group new_group reduce reduce_scatter scatter""",
    "distributed.fsdp": "FullyShardedDataParallel MixedPrecision ShardingStrategy",
    "distributed.nn": "",
    "distributed.optim": "ZeroRedundancyOptimizer",
    "distributions": """Cauchy Geometric HalfCauchy HalfNormal Kumaraswamy Multinomial Pareto
        TransformedDistribution""",
    "distributions.constraints": "",
    "distributions.transforms": "AffineTransform SigmoidTransform TanhTransform Transform",
    "futures": "Future",
    "fx": "Graph GraphModule Interpreter Node Proxy Tracer symbolic_trace",
    "hub": "download_url_to_file get_dir load load_state_dict_from_url",
    "jit": "RecursiveScriptModule ScriptFunction TracedModule",
    "nn": """AdaptiveLogSoftmaxWithLoss CTCLoss ChannelShuffle CircularPad3d ConstantPad3d
        FractionalMaxPool2d FractionalMaxPool3d LPPool1d LPPool2d LPPool3d LazyBatchNorm3d
        LazyConv3d LazyConvTranspose3d LazyInstanceNorm1d LazyInstanceNorm2d LazyInstanceNorm3d
        ReflectionPad3d ReplicationPad3d UninitializedBuffer ZeroPad3d""",
    "nn.parallel": "DistributedDataParallel data_parallel gather parallel_apply replicate scatter",
    "nn.parallel.distributed": "DistributedDataParallel",
    "nn.parameter": "UninitializedBuffer",
    "profiler": "ProfilerActivity profile schedule tensorboard_trace_handler",
    "quantization": "DeQuantStub QuantStub convert prepare quantize_dynamic",
    "utils.cpp_extension": "BuildExtension CUDAExtension CppExtension load load_inline",
    "utils.data": "DistributedSampler IterDataPipe MapDataPipe",
    "utils.data.distributed": "DistributedSampler",
    "utils.model_zoo": "load_url",
}


def message(name: str) -> str:
    """What to tell someone who asked for a dotted name that does not exist."""
    inner = name.partition(".")[2]
    return f"tinyreg has no {inner}: it covers a part of PyTorch, listed in its docs/pytorch.md"


class Placeholder(type):
    """The type of a class without instances, which stands for an absent class or function."""

    _stands_for: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(message(cls._stands_for))

    def __getattr__(cls, name: str) -> Any:
        if not name.isupper():  # constants such as `ReduceOp.SUM` serve as default arguments
            raise AttributeError(message(f"{cls._stands_for}.{name}"))
        return _placeholder(f"{cls._stands_for}.{name}")

    def __getitem__(cls, parameters: Any) -> "Placeholder":
        return cls


@functools.cache
def _placeholder(name: str) -> Placeholder:
    module, _, own = name.rpartition(".")
    return Placeholder(own, (), {"_stands_for": name, "__module__": module})


def stub_module(name: str, **members: Any) -> Any:
    """A stub for one of PyTorch's modules, importable as `tinyreg.<name>`."""
    module = sys.modules[f"tinyreg.{name}"] = ModuleType(f"tinyreg.{name}")
    vars(module).update(members)
    explain(module.__name__)
    return module


def explain(module_name: str, *, file_per_class: bool = False) -> None:
    """Give the calling module a `__getattr__` that finds placeholders, or says what is missing.

    If the module defined one itself, type checkers would accept any name in it, even a typo.

    In some packages PyTorch has a file per class, as in `distributions.normal.Normal`. With
    `file_per_class`, the name of such a file gives the package itself.
    """
    module = sys.modules[module_name]
    placeholders = MENTIONED.get(module_name.partition(".")[2], "").split()

    def __getattr__(name: str) -> Any:
        dotted = f"{module_name}.{name}"
        if name in placeholders:
            return _placeholder(dotted)
        if (inner := dotted.partition(".")[2]) in MENTIONED:
            return sys.modules.get(dotted) or stub_module(inner)
        if file_per_class and not name.startswith("_"):
            classes = [key.lower() for key, x in vars(module).items() if isinstance(x, type)]
            if name.replace("_", "") in classes:
                return module
        raise AttributeError(message(dotted), name=name, obj=module)

    vars(module)["__getattr__"] = __getattr__
