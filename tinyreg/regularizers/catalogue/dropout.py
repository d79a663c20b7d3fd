"""Dropout of values, channels, weights and blocks."""

from dataclasses import KW_ONLY, field
from typing import Any, ClassVar

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.nn import Linear, Module
from tinyreg.nn.layers.convolution import Convolution
from tinyreg.ops.layers.dropout import _dropout
from tinyreg.regularizers.protocol import InactiveError, Regularizer
from tinyreg.regularizers.selectors import Selector
from tinyreg.regularizers.settings import Strength
from tinyreg.regularizers.site import Site

WEIGHTED = (Linear, Convolution)


def _mask(site: Site, rate: np.ndarray, shape: tuple[int, ...], like: Tensor) -> Tensor:
    """0 with probability `rate` and otherwise 1 / (1 − rate), to broadcast over `like`."""
    ones = np.ones((*shape, *[1] * (like.ndim - len(shape))), like._array.dtype)
    return _dropout(wrap(ones), site.generator.state, rate)


class Dropout(Regularizer):
    """Inverted dropout on what enters each linear or convolution layer (Srivastava et al., 2014).

    Each value is dropped with probability `p`, afresh for each example, and the rest are divided by
    1 − p. The rate is `inputs` for the model's own input: anything that no weight matrix has had a
    part in, even if it was flattened, rescaled or normalized. The output is never dropped.
    Recurrent and attention layers count only if `on` names them.
    """

    p: Strength = 0.5
    inputs: Strength = 0.0
    on: Selector = field(default=None, kw_only=True)
    strengths: ClassVar = {"p": 1, "inputs": 1}
    usual_layers: ClassVar[tuple[type, ...]] = WEIGHTED

    def start(self, site: Site) -> None:
        site.watch_input()
        site.select_layers(self.on, self.usual_layers)

    def layer_input(self, site: Site, layer: Module, input: Tensor) -> Tensor | None:
        name = "inputs" if site.origins.is_input(layer, input) else "p"
        if getattr(self, name) == 0:
            return None
        dropped = self._dropped(site, layer, input, site.levels[name].array)
        if name == "inputs" and not isinstance(layer, WEIGHTED):  # a block may read symbols
            return site.symbols.kept(self, input, dropped)
        return dropped

    def verify(self, site: Site) -> None:
        seen = site.origins.seen
        all_ran = site.ending or len(seen) == len(site.layers)  # a branch may run later
        if self.inputs != 0 and seen and all_ran and not any(seen.values()):
            raise InactiveError(
                f"{self} dropped no inputs, as none of {list(site.layers)} took the model's own: "
                "add the first layer to on=, or set inputs=0"
            )

    def _dropped(self, site: Site, layer: Module, input: Tensor, rate: np.ndarray) -> Tensor:
        return _dropout(input, site.generator.state, rate)


class ChannelDropout(Dropout):
    """`Dropout` of whole channels, on what enters each convolution (Tompson et al., 2015)."""

    usual_layers: ClassVar = (Convolution,)

    def _dropped(self, site: Site, layer: Module, input: Tensor, rate: np.ndarray) -> Tensor:
        leading = input.ndim - len(layer.kernel_size) if isinstance(layer, Convolution) else 2
        return input * _mask(site, rate, input._array.shape[:leading], input)


class DropConnect(Regularizer):
    """Drops each weight with probability `p`, and divides the rest by 1 − p (Wan et al., 2013).

    The examples of a batch share one mask.
    """

    p: Strength
    on: Selector = field(default=None, kw_only=True)
    strengths: ClassVar = {"p": 1}

    def start(self, site: Site) -> None:
        site.select_weights(self.on)

    def weight(self, site: Site, weight: Tensor) -> Tensor:
        return _dropout(weight, site.generator.state, site.levels["p"].array)


class StochasticDepth(Regularizer):
    """Skips each block that `on` picks with probability `p` per example (Huang et al., 2016).

    A residual block x + f(x) becomes x + f(x)·m/(1 − p), where m is 0 or 1. If the modules are the
    branches f and the sum is taken outside them, pass `branches=True`. With `ramp`, the rate of
    block l of L is p·l/L.

    For a block with a ReLU after the sum, relu(x + f(x)), select f and pass `branches=True`.
    Selecting the whole block would rescale after the ReLU, and could give negative outputs.
    """

    p: Strength
    _: KW_ONLY
    on: Selector
    branches: bool = False
    ramp: bool = False
    strengths: ClassVar = {"p": 1}

    def start(self, site: Site) -> None:
        site.select_layers(self.on)
        blocks = enumerate(site.layers.values(), 1)
        site.derived = {block: i / len(site.layers) if self.ramp else 1.0 for i, block in blocks}

    def layer_input(self, site: Site, layer: Module, input: Tensor) -> Tensor:
        site.notes.append(input)
        return input if self.branches else input.clone()  # the block may edit it, as in x += f(x)

    def layer_output(self, site: Site, layer: Module, input: Any, output: Any) -> Tensor:
        input = site.notes.pop()
        if not isinstance(output, Tensor) or not (self.branches or output.shape == input.shape):
            raise ValueError(
                f"{self} cannot skip a {type(layer).__name__} that turns shape "
                f"{tuple(input.shape)} into {tuple(getattr(output, 'shape', ()))}: "
                "leave it out with on="
            )
        if self.p == 0:
            return output
        batch_first = getattr(getattr(layer, "self_attn", layer), "batch_first", True)
        examples = (len(output),) if batch_first else (1, output.shape[1])
        rate = tape.apply(np.multiply, site.levels["p"].array, site.derived[layer])
        mask = _mask(site, rate, examples, output)
        return output * mask if self.branches else output * mask + input * (1 - mask)
