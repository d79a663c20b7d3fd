"""Noise on inputs, activations and weights."""

import functools
import math
from dataclasses import field
from typing import ClassVar, Literal

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.op import op
from tinyreg.kernels.training.noise import add_normal
from tinyreg.nn import Module
from tinyreg.regularizers.catalogue.batches import map_floats
from tinyreg.regularizers.catalogue.dropout import WEIGHTED
from tinyreg.regularizers.protocol import Batch, Regularizer
from tinyreg.regularizers.selectors import Selector
from tinyreg.regularizers.settings import Strength, require_choice
from tinyreg.regularizers.site import Site


def _noisy_forward(x: np.ndarray, state: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    out = tape.empty(x.shape, x.dtype)
    tape.run(add_normal, state, deviation, tape.reshape(x, (-1,)), out.reshape(-1))
    return out


noisy = op(_noisy_forward, lambda g: g, name="gaussian_noise", native=True)


class GaussianNoise(Regularizer):
    """Adds normal noise of deviation `std`, drawn afresh for each step.

    where="inputs": to each floating-point input. For a linear model this is `L2(std²)` on average
    (Bishop, 1995).
    where="activations": to what enters each linear or convolution layer, but the model's input.
    where="weights": to the weights, for the forward and backward pass only.
    """

    std: Strength
    where: Literal["inputs", "activations", "weights"] = "inputs"
    on: Selector = field(default=None, kw_only=True)
    strengths: ClassVar = {"std": math.inf}
    _STAGES: ClassVar = {"inputs": "batch", "activations": "layer_input", "weights": "weight"}

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice(self, "where", *self._STAGES)
        if self.where == "inputs" and self.on is not None:
            raise ValueError('on= picks layers or weights: add where="activations" or "weights"')

    def acts_at(self, stage: str) -> bool:
        unused = stage in self._STAGES.values() and stage != self._STAGES[self.where]
        return super().acts_at(stage) and not unused

    def start(self, site: Site) -> None:
        if self.where == "weights":
            site.select_weights(self.on)
        elif self.where == "activations":
            site.watch_input()
            site.select_layers(self.on, WEIGHTED)

    def batch(self, site: Site, batch: Batch) -> Batch:
        add = functools.partial(self._added, site)
        return batch._replace(input=map_floats(self, add, batch.input, 'use where="activations"'))

    def weight(self, site: Site, weight: Tensor) -> Tensor:
        return self._added(site, weight)

    def layer_input(self, site: Site, layer: Module, input: Tensor) -> Tensor | None:
        return None if site.origins.is_input(layer, input) else self._added(site, input)

    def _added(self, site: Site, tensor: Tensor) -> Tensor:
        return noisy(tensor, site.generator.state, site.levels["std"].array)
