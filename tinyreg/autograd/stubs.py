"""Names that PyTorch scripts call, and that do little or nothing in tinyreg."""

from __future__ import annotations

import contextlib
import warnings
from typing import TYPE_CHECKING, Any

from tinyreg import tape
from tinyreg.autograd import graph

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor


def set_detect_anomaly(mode: bool, check_nan: bool = True) -> Any:
    """Warn that there is no such check. Works as a call and as a `with` block."""
    if mode and check_nan:
        message = "tinyreg has no anomaly detection: look for NaN with Tensor.register_hook"
        tape.prevent_replay("gives a warning", unless_promised=True)
        warnings.warn(message, stacklevel=2)
    return contextlib.nullcontext()


def detect_anomaly(check_nan: bool = True) -> Any:
    """`set_detect_anomaly(True)`."""
    return set_detect_anomaly(True, check_nan)


class _AnyTensor(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, graph.Variable)


class Variable(metaclass=_AnyTensor):
    """The old way to say `data.detach().requires_grad_(requires_grad)`."""

    def __new__(cls, data: Tensor, requires_grad: bool = False, volatile: bool = False) -> Any:
        if not (isinstance(data, graph.Variable) or graph.is_sparse(data)):
            raise TypeError(f"Variable takes a Tensor, not {type(data).__name__}")
        if volatile:
            tape.prevent_replay("gives a warning", unless_promised=True)
            warnings.warn("volatile has no effect: use `with torch.no_grad():`", stacklevel=2)
        return data.detach().requires_grad_(requires_grad)
