"""Random transforms of the training examples."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from tinyreg import _nested, tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.kernels.tensor.random import bernoulli
from tinyreg.ops.elementwise.choices import where
from tinyreg.reach import is_ours
from tinyreg.regularizers.catalogue.batches import Shape, as_examples, checked_shape, fitting_parts
from tinyreg.regularizers.inputs import float_parts, with_parts
from tinyreg.regularizers.protocol import Batch, Regularizer
from tinyreg.regularizers.settings import Strength, UpTo
from tinyreg.regularizers.site import Site
from tinyreg.transforms.base import Transform
from tinyreg.transforms.containers import Compose, on_batch
from tinyreg.transforms.values import Normalize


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


def _is_laid_out_alike(part: Any, input: Tensor, examples: Tensor) -> bool:
    """Whether another input has a value for each pixel or time step, as a padding mask does."""
    steps = getattr(part, "shape", ())[1:]
    return steps == examples.shape[2:] != () or _is_per_pixel(part, input, examples)


class Transforming(Regularizer):
    """The base of regularizers that apply a `transform` to a share `p` of a batch's examples.

    Each subclass declares those two and `shape`, in its own order.
    """

    def _check_transform(self: Any) -> None:
        if not callable(self.transform) or isinstance(self.transform, type | Regularizer):
            raise TypeError(
                f"{type(self).__name__} takes a transform such as transforms.RandomShift(1), or "
                f"several in transforms.Compose([...]), not {self.transform!r}"
            )

    def start(self: Any, site: Site) -> None:
        site.derived = list(_built_in_parts(self.transform))
        if any(isinstance(part, Normalize) for part in site.derived):
            raise ValueError(
                f"{self} normalizes training batches alone, so validation and prediction would see "
                "another scale: normalize all the data beforehand, or inside the model"
            )

    def _augmented(self: Any, site: Site, batch: Batch) -> Batch:
        parts = fitting_parts(self, site, batch.input, self.shape, bool(site.derived))
        (path, input), *others = parts.items()
        if others:
            names = " and ".join(_nested.part_name("input", each) for each in parts)
            raise ValueError(
                f"{self} transforms one input, and cannot choose between {names}: pass the shape= "
                "of one, or stack them as channels"
            )
        examples = as_examples(self, input, self.shape, bool(site.derived))
        if self.p == 0:
            return batch
        moves = any(part.moves_pixels for part in site.derived)
        for other, part in _nested.named_leaves(batch.input) if moves else ():
            if other != path and _is_laid_out_alike(part, input, examples):
                raise ValueError(
                    f"{self} moves {_nested.part_name('input', path)}, and not "
                    f"{_nested.part_name('input', other)} that is laid out like it: stack the two "
                    "as channels"
                )
        if moves and any(_is_per_pixel(y, input, examples) for y in _nested.leaves(batch.target)):
            raise ValueError(
                f"{self} moves the inputs, and not the targets that are laid out like them: "
                "stack the two as channels and transform them together, in a loop of your own"
            )
        changed = self._transformed(site, examples, batch.input, path)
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
        changed = changed.reshape(input.shape) if self.shape else changed
        return batch._replace(input=with_parts(batch.input, {path: changed}))

    def _transformed(
        self: Any, site: Site, examples: Tensor, inputs: Any, path: _nested.Path
    ) -> Tensor:
        if not (site.symbols.possible and type(self.transform) is Compose):
            return on_batch(self.transform, examples)
        input = float_parts(inputs).get(path, examples)
        # Part by part, since a mark that was moved and then blurred could not be found again.
        for part in self.transform.transforms:
            before, examples = examples, on_batch(part, examples)
            if examples.shape == before.shape and examples.numel() == input.numel():
                old, new = (
                    with_parts(inputs, {path: x.reshape(input.shape)}) for x in (before, examples)
                )
                kept = dict(_nested.named_leaves(site.symbols.kept(self, old, new, may_move=True)))
                examples = kept[path].reshape(before.shape)
        return examples


class Augment(Transforming):
    """Transforms each training example with probability `p`, with a fresh draw each time.

    `shape` views flat rows as images (C, H, W) or signals (C, L). The transform is one of
    `tinyreg.transforms`, or any function of one example. Targets stay as they are. Of several
    inputs, it transforms the one floating-point input that fits `shape`, or else the transform.
    """

    transform: Callable[[Any], Any]
    shape: Shape = None
    p: Strength = 1.0
    strengths: ClassVar = {"p": UpTo(1)}

    def __post_init__(self) -> None:
        super().__post_init__()
        self.shape = checked_shape(self.shape)
        self._check_transform()

    def batch(self, site: Site, batch: Batch) -> Batch:
        return self._augmented(site, batch)
