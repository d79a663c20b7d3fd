"""Single steps of recurrent layers, and what whole layers share with them."""

from collections.abc import Sequence
from typing import Any

from tinyreg._arguments import checks_flags, require_choice, require_range
from tinyreg._tensor import Tensor
from tinyreg.kernels.layers import recurrent as kinds
from tinyreg.nn import functional as F
from tinyreg.nn import init
from tinyreg.nn.functional.recurrence import Plan, scan, scan_in_plain_ops
from tinyreg.nn.module import Module
from tinyreg.nn.parameter import blank_parameter
from tinyreg.ops.base.operands import kernel_dtype

__all__ = ["GRUCell", "LSTMCell", "RNNCell", "RNNCellBase"]

_KINDS = {"RNN_TANH": kinds.TANH, "RNN_RELU": kinds.RELU, "GRU": kinds.GRU, "LSTM": kinds.LSTM}
_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


def elman_mode(nonlinearity: str) -> str:
    require_choice(nonlinearity, "nonlinearity", ("tanh", "relu"))
    return f"RNN_{nonlinearity.upper()}"


class Recurrent(Module):
    """The weights and states of layers and cells alike. A suffix names one set of weights."""

    @checks_flags
    def __init__(self, mode: str, input_size: int, hidden_size: int, bias: bool, proj: int) -> None:
        super().__init__()
        require_range(hidden_size, "hidden_size", above=0)
        self.mode, self.input_size, self.hidden_size = mode, input_size, hidden_size
        self.bias, self.proj_size = bias, proj

    def _add_weights(self, suffix: str, inputs: int, **factory: Any) -> None:
        width, size = _GATES[self.mode] * self.hidden_size, self.hidden_size
        shapes: dict[str, tuple[int, ...]] = {
            "weight_ih": (width, inputs),
            "weight_hh": (width, self.proj_size or size),
        }
        shapes |= {"bias_ih": (width,), "bias_hh": (width,)} if self.bias else {}
        shapes |= {"weight_hr": (self.proj_size, size)} if self.proj_size else {}
        for name, shape in shapes.items():
            setattr(self, name + suffix, blank_parameter(*shape, **factory))

    def reset_parameters(self) -> None:
        """Draw weights and biases evenly from ±1/√hidden_size."""
        for parameter in self.parameters():
            init.uniform_(parameter, -(self.hidden_size**-0.5), self.hidden_size**-0.5)

    def _states(self, hx: Any, leading: tuple[int, ...], like: Tensor) -> list[Tensor]:
        """h, and c for an LSTM: checked, or zeros if `hx` is None."""
        sizes = [self.proj_size or self.hidden_size] + [self.hidden_size] * (self.mode == "LSTM")
        if hx is None:
            return [like.new_zeros(*leading, size) for size in sizes]
        states = list(hx) if isinstance(hx, (tuple, list)) else [hx]
        if len(states) != len(sizes):
            wanted = "a pair (h, c)" if self.mode == "LSTM" else "one tensor"
            raise TypeError(f"the state of {type(self).__name__} is {wanted}")
        for state, size in zip(states, sizes, strict=True):
            if state._array.shape != (*leading, size):
                raise RuntimeError(
                    f"expected a hidden state of shape {(*leading, size)}, not "
                    f"{tuple(state.shape)}: batch_first does not apply to states"
                )
        return states

    def _scan(
        self, suffix: str, rows: Tensor, states: list[Tensor], sizes: list[int]
    ) -> Sequence[Tensor]:
        """Run one set of weights over packed rows, from states that `_states` has checked."""
        bias_ih = getattr(self, "bias_ih" + suffix, None)
        x = F.linear(rows, getattr(self, "weight_ih" + suffix), bias_ih)
        weight, bias = getattr(self, "weight_hh" + suffix), getattr(self, "bias_hh" + suffix, None)
        kernel_dtype(type(self).__name__, x, weight, bias, *states)
        width, size = _GATES[self.mode] * self.hidden_size, self.proj_size or self.hidden_size
        gates, biases = x._array.shape[1], (width,) if bias is None else bias._array.shape
        if gates != width or weight._array.shape != (width, size) or biases != (width,):
            raise RuntimeError(
                f"{type(self).__name__} needs weights of {width} rows, and weight_hh{suffix} needs "
                f"{size} columns, not {gates} rows, shape {weight._array.shape} and biases {biases}"
            )
        operands = (x, weight, bias, *states, None)[:5]
        plan = Plan(_KINDS[self.mode], tuple(sizes), suffix.endswith("reverse"))
        if self.proj_size:
            return scan_in_plain_ops(operands, plan, getattr(self, "weight_hr" + suffix))
        return scan(*operands, plan)

    def extra_repr(self) -> str:
        defaults = {"proj_size": 0, "num_layers": 1, "bias": True, "batch_first": False}
        defaults |= {"dropout": 0, "bidirectional": False}
        changed = [
            f"{k}={getattr(self, k)}" for k, v in defaults.items() if getattr(self, k, v) != v
        ]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])


class RNNCellBase(Recurrent):
    """One step of a recurrent layer. It returns the next state."""

    mode: str

    @checks_flags
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(self.mode, input_size, hidden_size, bias, 0)
        self._add_weights("", input_size, device=device, dtype=dtype)
        if not bias:
            self.bias_ih = self.bias_hh = None
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        if input.ndim not in (1, 2):
            raise ValueError(f"expected 1 or 2 dimensions, not shape {tuple(input.shape)}")
        states = self._states(hx, input._array.shape[:-1], input)
        if input.ndim == 2:
            _, *states = self._scan("", input, states, [len(input)])
        else:
            states = [s[0] for s in self._scan("", input[None], [s[None] for s in states], [1])[1:]]
        return tuple(states) if self.mode == "LSTM" else states[0]


class RNNCell(RNNCellBase):
    """One step of an `RNN`."""

    @checks_flags
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.mode, self.nonlinearity = elman_mode(nonlinearity), nonlinearity
        super().__init__(input_size, hidden_size, bias, device, dtype)


class LSTMCell(RNNCellBase):
    """One step of an `LSTM`."""

    mode = "LSTM"


class GRUCell(RNNCellBase):
    """One step of a `GRU`."""

    mode = "GRU"
