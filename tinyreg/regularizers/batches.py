"""Regularizers that change the training batch."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.op import op
from tinyreg.kernels.tensor.lookups import take_rows
from tinyreg.kernels.tensor.random import bernoulli, permutation
from tinyreg.kernels.training import noise
from tinyreg.ops.elementwise.choices import where
from tinyreg.reach import is_ours
from tinyreg.regularizers.protocol import Batch, InactiveError, Regularizer
from tinyreg.regularizers.settings import Strength, UpTo
from tinyreg.regularizers.site import Site
from tinyreg.transforms.base import Transform
from tinyreg.transforms.containers import Compose, on_batch
from tinyreg.transforms.values import Normalize

Shape = tuple[int, ...] | None


def _blend_forward(own: np.ndarray, other: np.ndarray, share: np.ndarray) -> np.ndarray:
    out = tape.empty(own.shape, own.dtype)
    flat = tape.reshape(own, (-1,)), tape.reshape(other, (-1,))
    tape.run(noise.blend, *flat, share.reshape(1), out.reshape(-1))
    return out


# share · own + (1 − share) · other, for two tensors of one shape and a scalar.
blend = op(
    _blend_forward,
    lambda g, share: g * share,
    lambda g, share: g * (1 - share),
    name="blend",
    native=True,
)


def _reordered(examples: Tensor, order: np.ndarray) -> Tensor:
    """`examples[order]`. Data has no gradient, and can skip the cost of general indexing."""
    array = examples._array
    if examples._node is not None or array.dtype == np.float16:
        return examples[wrap(order)]
    out = tape.empty(array.shape, array.dtype)
    tape.run(take_rows, array, order, out)
    return wrap(out)


def require_floats(owner: Regularizer, input: Any, advice: str) -> None:
    """Raise unless a batch's input is a floating-point tensor."""
    if _tensor(owner, input)._array.dtype.kind != "f":
        raise TypeError(
            f"{owner} needs floating-point inputs, not {input.dtype}: for indices, {advice}"
        )


def _tensor(owner: Regularizer, value: Any) -> Tensor:
    if not isinstance(value, Tensor) or not value._array.ndim:
        raise TypeError(f"{owner} needs a tensor with a row per example, not {value!r:.60}")
    return value


def _checked_shape(shape: Any) -> Shape:
    if shape is None:
        return None
    sizes = shape if isinstance(shape, tuple | list) else ()
    if not sizes or not all(isinstance(n, int | np.integer) and n > 0 for n in sizes):
        raise ValueError(f"shape must be that of one example, such as (1, 8, 8), not {shape!r}")
    return tuple(map(int, sizes))


def _examples(owner: Regularizer, input: Any, shape: Shape, spatial: bool) -> Tensor:
    """The batch as (N, *shape)."""
    count, *given = _tensor(owner, input)._array.shape
    if shape is not None and math.prod(shape) != math.prod(given):
        raise ValueError(
            f"{owner}: shape holds {math.prod(shape)} values, but each example has "
            f"{math.prod(given)}, in shape {tuple(given)}"
        )
    if spatial and len(shape or given) < 2:
        raise ValueError(
            f"{owner} needs images or signals, and each example is a flat row of "
            f"{math.prod(given)}: pass shape=(channels, height, width) or (channels, length)"
        )
    return input if shape is None else input.reshape(count, *shape)


def _built_in_parts(transform: Any) -> Iterator[Transform]:
    """The transforms of images and signals that a transform is or holds, but not a user's own."""
    if hasattr(transform, "transforms"):
        for part in transform.transforms:
            yield from _built_in_parts(part)
    elif isinstance(transform, Transform) and is_ours(type(transform)):
        yield transform


def _is_per_pixel(target: Any, input: Tensor, examples: Tensor) -> bool:
    """Whether targets are laid out like the images, as for segmentation or an autoencoder."""
    shape = getattr(target, "shape", ())
    return shape == input.shape or (
        len(shape) > 2 and shape[2 - examples.ndim :] == examples.shape[2:]
    )


class Augment(Regularizer):
    """Transforms each training example with probability `p`, with a fresh draw each time.

    `shape` views flat rows as images (C, H, W) or signals (C, L). The transform is one of
    `tinyreg.transforms`, or any function of one example. Targets stay as they are.
    """

    transform: Callable[[Any], Any]
    shape: Shape = None
    p: Strength = 1.0
    strengths: ClassVar = {"p": UpTo(1)}

    def __post_init__(self) -> None:
        super().__post_init__()
        self.shape = _checked_shape(self.shape)
        if not callable(self.transform) or isinstance(self.transform, type | Regularizer):
            raise TypeError(
                f"Augment takes a transform such as transforms.RandomShift(1), or several in "
                f"transforms.Compose([...]), not {self.transform!r}"
            )

    def start(self, site: Site) -> None:
        site.derived = list(_built_in_parts(self.transform))
        if any(isinstance(part, Normalize) for part in site.derived):
            raise ValueError(
                f"{self} normalizes training batches alone, so validation and prediction would see "
                "another scale: normalize all the data beforehand, or inside the model"
            )

    def batch(self, site: Site, batch: Batch) -> Batch:
        examples = _examples(self, batch.input, self.shape, bool(site.derived))
        if self.p == 0:
            return batch
        moves = any(part.moves_pixels for part in site.derived)
        if moves and _is_per_pixel(batch.target, batch.input, examples):
            raise ValueError(
                f"{self} moves the inputs, and not the targets that are laid out like them: "
                "stack the two as channels and transform them together, in a loop of your own"
            )
        changed = self._transformed(site, examples, batch.input)
        must_fit = self.shape is not None or self.p != 1 or examples.ndim < 3
        if changed.shape != examples.shape and (must_fit or changed.ndim != examples.ndim):
            raise ValueError(
                f"{self} turned examples of shape {tuple(examples.shape[1:])} into "
                f"{tuple(changed.shape[1:])}: the transform must return the shape that it is given"
            )
        if examples._array.dtype.kind == "f":
            changed = changed._cast(examples._array.dtype)
        if self.p != 1:
            if changed.dtype != examples.dtype:
                raise TypeError(
                    f"{self} would turn some examples into {changed.dtype} and leave others "
                    f"{examples.dtype}, on another scale: convert the data beforehand"
                )
            chosen = tape.empty((len(examples), *[1] * (examples.ndim - 1)), bool)
            tape.run(bernoulli, site.generator.state, site.levels["p"].array, chosen.reshape(-1))
            changed = where(wrap(chosen), changed, examples)
        return batch._replace(input=changed.reshape(batch.input.shape) if self.shape else changed)

    def _transformed(self, site: Site, examples: Tensor, input: Tensor) -> Tensor:
        if not (site.symbols.layouts and type(self.transform) is Compose):
            return on_batch(self.transform, examples)
        # Part by part, since a mark that was moved and then blurred could not be found again.
        for part in self.transform.transforms:
            before, examples = examples, on_batch(part, examples)
            if examples.shape == before.shape and examples.numel() == input.numel():
                pair = before.reshape(input.shape), examples.reshape(input.shape)
                examples = site.symbols.kept(self, *pair, may_move=True).reshape(before.shape)
        return examples


class _Mixing(Regularizer):
    alpha: Strength
    strengths: ClassVar = {"alpha": math.inf}

    def mixed(self, site: Site, input: Tensor, partners: Tensor, share: np.ndarray) -> Tensor:
        """Inputs that are `share[0]` their own. It may correct that number."""
        raise NotImplementedError

    def start(self, site: Site) -> None:
        site.derived = Counter()  # the batches by size

    def verify(self, site: Site) -> None:
        if site.derived[1] == site.derived.total() > 1:
            raise InactiveError(
                f"{self} mixed nothing, as each batch had one example: use larger batches"
            )

    def batch(self, site: Site, batch: Batch) -> Batch:
        input, target, criterion = batch
        if self.alpha == 0:
            return batch
        if len(_tensor(self, input)) != len(_tensor(self, target)):
            raise ValueError(
                f"{self} needs the examples along the first dimension of both, but the inputs "
                f"have shape {tuple(input.shape)} and the targets {tuple(target.shape)}"
            )
        alpha, count = site.levels["alpha"], len(input)
        site.derived[count] += 1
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
        self.shape = _checked_shape(self.shape)

    def mixed(self, site: Site, input: Tensor, partners: Tensor, share: np.ndarray) -> Tensor:
        examples = _examples(self, input, self.shape, True)
        plane = examples._array.shape[2:][-2:]
        kept = tape.empty(plane, bool)
        tape.run(noise.cut_box, site.generator.state, share, len(plane), np.atleast_2d(kept))
        return where(wrap(kept), examples, partners.reshape(examples.shape)).reshape(input.shape)
