"""PyTorch's small modules that hold type aliases, or repeat names from elsewhere."""

import contextlib
from typing import Any

from tinyreg import autograd, nn, onnx, utils
from tinyreg._absent import stub_module
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import Hook
from tinyreg.compat.stubs import compile
from tinyreg.ops import public

__all__ = ["export", "functional", "fx", "profiler", "types"]


class record_function(contextlib.ContextDecorator, contextlib.nullcontext[None]):
    """A label for a block or function. No profiler reads it."""

    def __init__(self, name: str, args: str | None = None) -> None:
        super().__init__()


def _add(parent: Any, name: str, **members: Any) -> None:
    path = f"{parent.__name__}.{name}".partition(".")[2]
    setattr(parent, name, stub_module(path, **members))


def _size_aliases() -> dict[str, Any]:
    """`_size_2_t` and the like: one number, or one for each dimension."""
    ranks = ("any", *"123456")
    kinds: dict[str, Any] = {"size_{}": int, "size_{}_opt": int | None, "ratio_{}": float}
    return {f"_{name.format(n)}_t": kind | tuple for name, kind in kinds.items() for n in ranks}


_FUNCTIONAL = "broadcast_tensors cdist einsum meshgrid norm split tensordot unique"
functional = stub_module(
    "functional",
    F=nn.functional,
    Tensor=Tensor,
    **{name: getattr(public, name) for name in _FUNCTIONAL.split()},
)
export = stub_module("export", Dim=onnx.Dim)
fx = stub_module("fx", wrap=compile)
profiler = stub_module("profiler", record_function=record_function)
types = stub_module(
    "types",
    Device=public.device | str | int | None,
    Number=int | float | bool,
    Tensor=Tensor,
    _device=public.device,
    _dtype=public.dtype,
    _size=list[int] | tuple[int, ...],
)
_add(autograd, "profiler", record_function=record_function)
vars(autograd)["grad_mode"] = autograd
_add(nn, "common_types", **_size_aliases())
_add(nn, "parallel", DataParallel=nn.DataParallel)
_add(utils, "hooks", RemovableHandle=Hook)
