"""Recurrent layers, which run over whole sequences."""

import warnings
from typing import Any

from tinyreg._arguments import checks_flags, require_range
from tinyreg._tensor import Tensor
from tinyreg.nn import functional as F
from tinyreg.nn.layers.cells import Recurrent, elman_mode
from tinyreg.nn.utils.rnn import PackedSequence, checked_sizes
from tinyreg.ops import public as ops
from tinyreg.ops.base.dtypes import require_tensor

__all__ = ["GRU", "LSTM", "RNN", "RNNBase"]


class RNNBase(Recurrent):
    """A stack of recurrent layers. It returns each step's output, and the last state."""

    @checks_flags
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
        require_range(num_layers, "num_layers", above=0)
        if isinstance(dropout, bool) or not 0 <= dropout <= 1:
            raise ValueError(f"dropout must be a probability, not {dropout}")
        if not 0 <= proj_size < (hidden_size if mode == "LSTM" else 1):
            raise ValueError(f"proj_size={proj_size} needs an LSTM of a larger hidden_size")
        if dropout and num_layers == 1:
            message = f"dropout={dropout} acts between layers, so with num_layers=1 it does nothing"
            warnings.warn(message, stacklevel=4)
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
        """Do nothing, as in PyTorch on a CPU."""

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        run: Any = self._on_packed if isinstance(input, PackedSequence) else self._on_padded
        output, states = run(input, hx, self.num_layers * (1 + self.bidirectional))
        return output, tuple(states) if self.mode == "LSTM" else states[0]

    def _on_packed(self, input: PackedSequence, hx: Any, depth: int) -> tuple[Any, list[Tensor]]:
        sizes = checked_sizes(input)
        states = self._states(hx, (depth, sizes[0]), input.data)
        if input.sorted_indices is not None:
            states = [state.index_select(1, input.sorted_indices) for state in states]
        rows, states = self._stack(input.data, states, sizes)
        if input.unsorted_indices is not None:
            states = [state.index_select(1, input.unsorted_indices) for state in states]
        return input._replace(data=rows), states

    def _on_padded(self, input: Tensor, hx: Any, depth: int) -> tuple[Any, list[Tensor]]:
        if require_tensor(input).ndim not in (2, 3):
            raise ValueError(f"expected 2 or 3 dimensions, not shape {tuple(input.shape)}")
        turned = self.batch_first and input.ndim == 3
        input = input.transpose(0, 1) if turned else input
        steps, *batch, _ = input._array.shape
        if not steps:
            raise RuntimeError("a sequence needs at least one step")
        states = self._states(hx, (depth, *batch), input)
        if not batch:
            rows, states = self._stack(input, [s.unsqueeze(1) for s in states], [1] * steps)
            return rows, [state.squeeze(1) for state in states]
        rows, states = self._stack(input.flatten(0, 1), states, batch * steps)
        output = rows.reshape(steps, *batch, rows.size(1))
        return output.transpose(0, 1) if turned else output, states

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
        mode = elman_mode(nonlinearity)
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
