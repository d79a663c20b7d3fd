"""Recurrent layers and their single steps."""

import warnings
from collections.abc import Sequence
from typing import Any

from tinyreg._tensor import Tensor
from tinyreg.kernels import recurrent as kinds
from tinyreg.nn import functional as F
from tinyreg.nn import init
from tinyreg.nn.functional.recurrence import Scan
from tinyreg.nn.module import Module
from tinyreg.nn.parameter import blank_parameter
from tinyreg.nn.utils.rnn import PackedSequence, checked_sizes
from tinyreg.ops import public as ops

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

_KINDS = {"RNN_TANH": kinds.TANH, "RNN_RELU": kinds.RELU, "GRU": kinds.GRU, "LSTM": kinds.LSTM}
_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


def _elman_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Module):
    """The weights and states of layers and cells alike. A suffix names one set of weights."""

    def __init__(self, mode: str, input_size: int, hidden_size: int, bias: bool, proj: int) -> None:
        super().__init__()
        if hidden_size <= 0:
            raise ValueError(f"hidden_size must be positive, not {hidden_size}")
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
        sizes = [self.proj_size or self.hidden_size, self.hidden_size][: 1 + (self.mode == "LSTM")]
        if hx is None:
            return [like.new_zeros(*leading, size) for size in sizes]
        states = list(hx) if isinstance(hx, tuple | list) else [hx]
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
        bias_ih, bias_hh = (getattr(self, b + suffix, None) for b in ("bias_ih", "bias_hh"))
        x = F.linear(rows, getattr(self, "weight_ih" + suffix), bias_ih)
        weight = getattr(self, "weight_hh" + suffix)
        width = _GATES[self.mode] * self.hidden_size
        shapes = [(len(rows), width), (width, self.proj_size or self.hidden_size), (width,)]
        operands = (x, weight, bias_hh, *states, None)[:5]
        for tensor, shape in zip(operands, shapes + [s.shape for s in states], strict=False):
            if tensor is not None and (tensor._array.shape != shape or tensor.dtype != x.dtype):
                raise RuntimeError(
                    f"{type(self).__name__} needs a weight or state of shape {tuple(shape)} and "
                    f"{x.dtype}, not {tuple(tensor.shape)} and {tensor.dtype}"
                )
        scan = Scan(_KINDS[self.mode], sizes, suffix.endswith("reverse"))
        if self.proj_size:
            return scan.composed(*operands, projection=getattr(self, "weight_hr" + suffix))
        return scan(*operands)

    def extra_repr(self) -> str:
        defaults = {"proj_size": 0, "num_layers": 1, "bias": True, "batch_first": False}
        defaults |= {"dropout": 0, "bidirectional": False}
        changed = [
            f"{k}={getattr(self, k)}" for k, v in defaults.items() if getattr(self, k, v) != v
        ]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])


class RNNBase(_Recurrent):
    """A stack of recurrent layers. It returns each step's output, and the last state."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(mode, input_size, hidden_size, bias, proj_size)
        if num_layers <= 0:
            raise ValueError(f"num_layers must be positive, not {num_layers}")
        if isinstance(dropout, bool) or not 0 <= dropout <= 1:
            raise ValueError(f"dropout must be a probability, not {dropout}")
        if not 0 <= proj_size < (hidden_size if mode == "LSTM" else 1):
            raise ValueError(f"proj_size={proj_size} needs an LSTM of a larger hidden_size")
        if dropout and num_layers == 1:
            message = f"dropout={dropout} acts between layers, so with num_layers=1 it does nothing"
            warnings.warn(message, stacklevel=3)
        self.num_layers, self.batch_first = num_layers, batch_first
        self.dropout, self.bidirectional = float(dropout), bidirectional
        for layer in range(num_layers):
            inputs = (proj_size or hidden_size) * (1 + bidirectional) if layer else input_size
            for suffix in self._suffixes(layer):
                self._add_weights(suffix, inputs, device=device, dtype=dtype)
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each layer and direction."""
        suffixes = [suffix for layer in range(self.num_layers) for suffix in self._suffixes(layer)]
        return [[p for name, p in self.named_parameters() if name.endswith(s)] for s in suffixes]

    def flatten_parameters(self) -> None:
        """Nothing, as in PyTorch on a CPU."""

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        depth = self.num_layers * (1 + self.bidirectional)
        if isinstance(input, PackedSequence):
            sizes = checked_sizes(input)
            states = self._states(hx, (depth, sizes[0]), input.data)
            if input.sorted_indices is not None:
                states = [state.index_select(1, input.sorted_indices) for state in states]
            rows, states = self._stack(input.data, states, sizes)
            if input.unsorted_indices is not None:
                states = [state.index_select(1, input.unsorted_indices) for state in states]
            output: Any = input._replace(data=rows)
        else:
            if input.ndim not in (2, 3):
                raise ValueError(f"expected 2 or 3 dimensions, not shape {tuple(input.shape)}")
            turned = self.batch_first and input.ndim == 3
            input = input.transpose(0, 1) if turned else input
            steps, *batch, _ = input._array.shape
            if not steps:
                raise RuntimeError("a sequence needs at least one step")
            states = self._states(hx, (depth, *batch), input)
            if batch:
                rows, states = self._stack(input.flatten(0, 1), states, batch * steps)
                rows = rows.reshape(steps, *batch, rows.shape[1])
            else:
                rows, states = self._stack(input, [s.unsqueeze(1) for s in states], [1] * steps)
                states = [state.squeeze(1) for state in states]
            output = rows.transpose(0, 1) if turned else rows
        return output, tuple(states) if self.mode == "LSTM" else states[0]

    def _stack(
        self, rows: Tensor, states: list[Tensor], sizes: list[int]
    ) -> tuple[Tensor, list[Tensor]]:
        finals: list[list[Tensor]] = []
        for layer in range(self.num_layers):
            if layer and self.dropout:
                rows = F.dropout(rows, self.dropout, self.training)
            outputs = []
            for suffix in self._suffixes(layer):
                output, *final = self._scan(suffix, rows, [s[len(finals)] for s in states], sizes)
                outputs.append(output)
                finals.append(final)
            rows = ops.cat(outputs, 1) if self.bidirectional else output
        return rows, [ops.stack(parts) for parts in zip(*finals, strict=True)]


class RNN(RNNBase):
    """h′ = tanh(W·x + U·h + biases), or the same with ReLU."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        mode = _elman_mode(nonlinearity)
        super().__init__(mode, input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    """Long short-term memory. Its state is a pair (h, c); its arguments are `RNNBase`'s."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class GRU(RNNBase):
    """Gated recurrent units. Its arguments are `RNNBase`'s."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class RNNCellBase(_Recurrent):
    """One step of a recurrent layer. It returns the next state."""

    mode: str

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

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.mode, self.nonlinearity = _elman_mode(nonlinearity), nonlinearity
        super().__init__(input_size, hidden_size, bias, device, dtype)


class LSTMCell(RNNCellBase):
    """One step of an `LSTM`."""

    mode = "LSTM"


class GRUCell(RNNCellBase):
    """One step of a `GRU`."""

    mode = "GRU"
