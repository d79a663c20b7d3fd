"""Noise inside the network."""

from dataclasses import field
from typing import ClassVar

from tinyreg._tensor import Tensor
from tinyreg.nn import Linear, Module
from tinyreg.nn.layers.convolution import Convolution
from tinyreg.ops.dropout import _dropout
from tinyreg.regularizers.protocol import Regularizer, Strength
from tinyreg.regularizers.selectors import Selector, select_layers
from tinyreg.regularizers.site import Site


class Dropout(Regularizer):
    """Inverted dropout on what enters each linear or convolution layer (Srivastava et al., 2014).

    The rate is `inputs` where that is the model's own input, and `p` elsewhere.
    """

    p: Strength
    inputs: Strength = 0.0
    on: Selector = field(default=None, kw_only=True)
    strengths: ClassVar = {"p": 1, "inputs": 1}

    def start(self, site: Site) -> None:
        site.select_layers(self.on, (Linear, Convolution))
        site.state["first"] = next(
            iter(select_layers(site.model, None, (Linear, Convolution), self).values())
        )

    def layer_input(self, site: Site, layer: Module, input: Tensor) -> Tensor:
        name = "inputs" if layer is site.state["first"] else "p"
        if getattr(self, name) == 0:
            return input
        return _dropout(input, site.generator.state, site.levels[name].array)
