"""Distributions over classes, which have probabilities or logits."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.distributions.discrete import given_form, inside, other_form
from tinyreg.distributions.distribution import REAL, SIMPLEX, Distribution, Domain, Shape
from tinyreg.ops.elementwise.choices import where
from tinyreg.ops.random.tensors import multinomial
from tinyreg.ops.shape.shapes import broadcast_shapes
from tinyreg.ops.shape.views import widened


class _Classes(Distribution):
    _domains = {"probs": SIMPLEX, "logits": REAL}
    _one_hot = False

    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        given = given_form(probs, logits)
        if given.ndim == 0:
            raise ValueError("probs or logits need a last dimension that runs over the classes")
        if probs is None:
            self.logits = given.log_softmax(-1)
        else:
            self.probs = given / given.sum(-1, keepdim=True)
        self._count = given.shape[-1]
        super().__init__(given.shape[:-1], (self._count,) if self._one_hot else (), validate_args)

    @cached_property
    def probs(self) -> Tensor:
        """The probability of each class."""
        return other_form(Tensor.exp, self.logits)

    @cached_property
    def logits(self) -> Tensor:
        """The log-probability of each class."""
        return other_form(lambda p: inside(p).log(), self.probs)

    def _draw_classes(self, sample_shape: Shape) -> Tensor:
        rows = self.probs.detach().reshape(-1, self._count)
        drawn = multinomial(rows, math.prod(sample_shape), True)
        return drawn.T.reshape((*sample_shape, *self.batch_shape))

    def _log_prob_of(self, classes: Tensor) -> Tensor:
        if (shape := classes._array.shape) != self.batch_shape:
            shape = broadcast_shapes(shape, self.batch_shape)
        logits = widened(self.logits, (*shape, self._count))
        return logits.gather(-1, widened(classes, shape).unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * where(self.probs > 0, self.logits, 0.0)).sum(-1)


class Categorical(_Classes):
    """A class index. `probs` or `logits` run over the classes last, and need not be normalized."""

    _support = Domain(
        "the index of a class", lambda x, count: (x == np.trunc(x)) & (x >= 0) & (x < count)
    )

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._draw_classes(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_prob_of(self._outcome(value, wrap(np.array(self._count))).long())

    @property
    def mode(self) -> Tensor:
        """The most likely class."""
        return self.probs.argmax(-1)


class OneHotCategorical(_Classes):
    """A `Categorical` whose draws are one-hot vectors."""

    _one_hot = True
    _support = Domain("one-hot", lambda x: ((x == 0) | (x == 1)).all(-1) & (x.sum(-1) == 1))

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        chosen = self._draw_classes(sample_shape).unsqueeze(-1) == wrap(np.arange(self._count))
        return chosen.to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_prob_of(self._outcome(value).argmax(-1))

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)
