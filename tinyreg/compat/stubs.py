"""PyTorch's switches for devices and compilers, answering as on a machine without a GPU."""

import contextlib
from collections.abc import Callable
from typing import Any, Final, NoReturn

from tinyreg._absent import stub_module
from tinyreg._arguments import require_choice
from tinyreg._tensor import Tensor
from tinyreg.compat.precision import GradScaler, autocast, bfloat16, cuda_autocast
from tinyreg.nn import Module

__all__ = [
    "_C",
    "GradScaler",
    "OutOfMemoryError",
    "ScriptModule",
    "_dynamo",
    "accelerator",
    "amp",
    "are_deterministic_algorithms_enabled",
    "autocast",
    "backends",
    "bfloat16",
    "compile",
    "compiler",
    "cpu",
    "cuda",
    "distributed",
    "get_default_device",
    "get_float32_matmul_precision",
    "get_num_interop_threads",
    "is_autocast_enabled",
    "jit",
    "mps",
    "set_default_device",
    "set_float32_matmul_precision",
    "set_flush_denormal",
    "set_num_interop_threads",
    "use_deterministic_algorithms",
    "version",
    "xpu",
]

_settings: dict[str, Any] = {"deterministic": False, "precision": "highest", "interop": 1}


def _always(answer: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: answer


def _no_gpu(*args: Any, **kwargs: Any) -> NoReturn:
    raise RuntimeError("tinyreg runs on the CPU only: check torch.cuda.is_available() first")


def compile(model: Any = None, **options: Any) -> Any:
    """The model or function itself, also as a decorator. The options tune a compiler only."""
    return compile if model is None else model


class ScriptModule(Module):
    """An ordinary module to subclass. `jit.script` never makes one."""


class OutOfMemoryError(RuntimeError):
    """What a full GPU would raise, for `except` clauses."""


class TracerWarning(Warning):
    """What tracing would warn with, for warning filters."""


def set_default_device(device: Any) -> None:
    """Accept the CPU, and refuse any other device."""
    if device is not None and str(device).partition(":")[0] != "cpu":
        raise RuntimeError(f"tinyreg runs on the CPU only, not on {device}")


def get_default_device() -> Any:
    """The CPU."""
    return Tensor().device


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Remember the setting. tinyreg's algorithms are deterministic either way."""
    _settings["deterministic"] = mode


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` was last given."""
    return _settings["deterministic"]


def set_float32_matmul_precision(precision: str) -> None:
    """Remember the lowest precision allowed. Products always use the highest."""
    require_choice(precision, "precision", ("highest", "high", "medium"))
    _settings["precision"] = precision


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` was last given."""
    return _settings["precision"]


def set_num_interop_threads(count: int) -> None:
    """Remember the limit. Ops always run one after another."""
    _settings["interop"] = count


def get_num_interop_threads() -> int:
    """What `set_num_interop_threads` was last given."""
    return _settings["interop"]


def set_flush_denormal(mode: bool) -> bool:
    """False, which says that the mode cannot be set."""
    return False


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Always False."""
    return False


def _absent_device(name: str, **members: Any) -> Any:
    idle = ("empty_cache", "manual_seed", "manual_seed_all", "seed", "seed_all", "synchronize")
    members |= dict.fromkeys(idle, _always(None))
    return stub_module(name, is_available=_always(False), device_count=_always(0), **members)


def _absent_backend(name: str, **members: Any) -> Any:
    no = _always(False)
    return stub_module(f"backends.{name}", is_available=no, is_built=no, **members)


def _amp(name: str, block: Any) -> Any:
    module = stub_module(name, autocast=block, GradScaler=GradScaler)
    module.custom_fwd = module.custom_bwd = compile
    module.autocast_mode = module.grad_scaler = module
    return module


amp = _amp("amp", autocast)
accelerator = _absent_device("accelerator", current_accelerator=_always(None))
mps, xpu = _absent_device("mps"), _absent_device("xpu")
cuda = _absent_device(
    "cuda",
    amp=_amp("cuda.amp", cuda_autocast),
    OutOfMemoryError=OutOfMemoryError,
    get_rng_state_all=lambda: [],
    **dict.fromkeys(("is_initialized", "is_bf16_supported"), _always(False)),
    **dict.fromkeys(("set_rng_state_all", "reset_peak_memory_stats"), _always(None)),
    **dict.fromkeys(("memory_allocated", "max_memory_allocated"), _always(0)),
    **dict.fromkeys(("memory_reserved", "max_memory_reserved"), _always(0)),
    **dict.fromkeys(("current_device", "set_device"), _no_gpu),
    # These are classes, because scripts ask `isinstance` where a tensor is.
    **{name: type(name, (), {"__new__": _no_gpu}) for name in ("FloatTensor", "LongTensor")},
    **dict.fromkeys(("get_device_name", "get_device_properties", "get_device_capability"), _no_gpu),
)
cpu = stub_module(
    "cpu", is_available=_always(True), device_count=_always(1), synchronize=_always(None)
)
backends = stub_module(
    "backends",
    cuda=_absent_backend("cuda", matmul=stub_module("backends.cuda.matmul", allow_tf32=False)),
    cudnn=_absent_backend(
        "cudnn",
        allow_tf32=True,
        benchmark=False,
        deterministic=False,
        enabled=True,
        flags=_always(contextlib.nullcontext()),
        version=_always(None),
    ),
    mkldnn=_absent_backend("mkldnn", enabled=True),
    mps=_absent_backend("mps"),
)
distributed = stub_module("distributed", is_available=_always(False), is_initialized=_always(False))
_COMPILER = {
    **dict.fromkeys(("compile", "disable", "allow_in_graph", "assume_constant_result"), compile),
    **dict.fromkeys(("is_compiling", "is_dynamo_compiling", "is_exporting"), _always(False)),
    **dict.fromkeys(("reset", "graph_break", "mark_dynamic"), _always(None)),
}
compiler = stub_module("compiler", **_COMPILER)
_dynamo = stub_module("_dynamo", config=stub_module("_dynamo.config"), **_COMPILER)
_C = stub_module("_C", _log_api_usage_once=_always(None), _get_tracing_state=_always(None))
jit = stub_module(
    "jit",
    **dict.fromkeys(("script", "export", "ignore", "unused"), compile),
    **dict.fromkeys(("script_method", "script_if_tracing", "interface"), compile),
    annotate=lambda the_type, the_value: the_value,
    Final=Final,
    ScriptModule=ScriptModule,
    TracerWarning=TracerWarning,
    **dict.fromkeys(("is_scripting", "is_tracing"), _always(False)),
)
version = stub_module("version", cuda=None, hip=None)
