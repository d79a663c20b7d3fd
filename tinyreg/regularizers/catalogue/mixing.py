"""Training on mixtures of two examples."""

import math
from collections import Counter
from typing import Any, ClassVar

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.kernels.tensor.lookups import take_rows
from tinyreg.kernels.tensor.random import permutation
from tinyreg.kernels.training import noise
from tinyreg.ops.elementwise.choices import where
from tinyreg.regularizers.catalogue.batches import (
    Shape,
    as_examples,
    as_rows,
    blend,
    checked_shape,
    require_floats,
)
from tinyreg.regularizers.protocol import Batch, InactiveError, Regularizer
from tinyreg.regularizers.settings import Strength
from tinyreg.regularizers.site import Site


def _reordered(examples: Tensor, order: np.ndarray) -> Tensor:
    """`examples[order]`. Data has no gradient, and can skip the cost of general indexing."""
    array = examples._array
    if examples._node is not None or array.dtype == np.float16:
        return examples[wrap(order)]
    out = tape.empty(array.shape, array.dtype)
    tape.run(take_rows, array, order, out)
    return wrap(out)


class _Mixing(Regularizer):
    alpha: Strength
    strengths: ClassVar = {"alpha": math.inf}

    def mixed(self, site: Site, input: Tensor, partners: Tensor, share: np.ndarray) -> Tensor:
        """Inputs that are `share[0]` their own. It may correct that number."""
        raise NotImplementedError

    def start(self, site: Site) -> None:
        site.derived = Counter()  # for each batch size, whether it came once or more often

    def verify(self, site: Site) -> None:
        if site.derived[1] == site.derived.total() > 1:
            raise InactiveError(
                f"{self} mixed nothing, as each batch had one example: use larger batches"
            )

    def batch(self, site: Site, batch: Batch) -> Batch:
        input, target, criterion = batch
        if self.alpha == 0:
            return batch
        if len(as_rows(self, input)) != len(as_rows(self, target)):
            raise ValueError(
                f"{self} needs the examples along the first dimension of both, but the inputs "
                f"have shape {tuple(input.shape)} and the targets {tuple(target.shape)}"
            )
        alpha, count = site.levels["alpha"], len(input)
        site.derived[count] = min(2, site.derived[count] + 1)
        share, order = tape.empty((1,), alpha.tensor._array.dtype), tape.empty((count,), np.int64)
        tape.run(noise.mixing_share, site.generator.state, alpha.array, share)
        tape.run(permutation, site.generator.state, order)
        input = self.mixed(site, input, _reordered(input, order), share)
        own = wrap(share.reshape(()))

        def mixed_loss(output: Any, target: Tensor) -> Tensor:
            others = _reordered(target, order)
            return blend(criterion(output, target), criterion(output, others), own)

        return Batch(input, target, mixed_loss)


class Mixup(_Mixing):
    """Trains on t·x + (1 − t)·x′, with x′ from the same batch (Zhang et al., 2018).

    Each batch draws one t from Beta(alpha, alpha). The loss is t·loss(out, y) + (1 − t)·loss(out,
    y′), which suits any loss, with class weights and for regression too. Where either example has
    a code or a mark, the one with the larger share gives the value.
    """

    def mixed(self, site: Site, input: Tensor, partners: Tensor, share: np.ndarray) -> Tensor:
        require_floats(self, input, "use CutMix")
        own = wrap(share.reshape(()))
        mixed: Tensor = blend(input, partners, own)
        mine, theirs = site.symbols(input), site.symbols(partners)
        if mine is None or theirs is None:
            return mixed
        site.symbols.require_measurements(self, input)
        return where(mine | theirs, where(own < 0.5, partners, input), mixed)


class CutMix(_Mixing):
    """Pastes into each image a box from another of its batch (Yun et al., 2019).

    The box covers a share of the image drawn from Beta(alpha, alpha), less what falls off its
    edges. The loss is as in `Mixup`, with t the share that is left. `shape` is as in `Augment`; in
    signals the box is a stretch of time.
    """

    shape: Shape = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.shape = checked_shape(self.shape)

    def mixed(self, site: Site, input: Tensor, partners: Tensor, share: np.ndarray) -> Tensor:
        examples = as_examples(self, input, self.shape, True)
        plane = examples._array.shape[2:][-2:]
        kept = tape.empty(plane, bool)
        tape.run(noise.cut_box, site.generator.state, share, len(plane), np.atleast_2d(kept))
        return where(wrap(kept), examples, partners.reshape(examples.shape)).reshape(input.shape)
