"""Random transforms of the training examples."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.kernels.tensor.random import bernoulli
from tinyreg.ops.elementwise.choices import where
from tinyreg.reach import is_ours
from tinyreg.regularizers.catalogue.batches import Shape, as_examples, checked_shape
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


def require_transform(owner: Any) -> None:
    if not callable(owner.transform) or isinstance(owner.transform, type | Regularizer):
        raise TypeError(
            f"{type(owner).__name__} takes a transform such as transforms.RandomShift(1), or "
            f"several in transforms.Compose([...]), not {owner.transform!r}"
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
        self.shape = checked_shape(self.shape)
        require_transform(self)

    def start(self, site: Site) -> None:
        site.derived = list(_built_in_parts(self.transform))
        if any(isinstance(part, Normalize) for part in site.derived):
            raise ValueError(
                f"{self} normalizes training batches alone, so validation and prediction would see "
                "another scale: normalize all the data beforehand, or inside the model"
            )

    def batch(self, site: Site, batch: Batch) -> Batch:
        examples = as_examples(self, batch.input, self.shape, bool(site.derived))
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
        if not (site.symbols.possible and type(self.transform) is Compose):
            return on_batch(self.transform, examples)
        # Part by part, since a mark that was moved and then blurred could not be found again.
        for part in self.transform.transforms:
            before, examples = examples, on_batch(part, examples)
            if examples.shape == before.shape and examples.numel() == input.numel():
                pair = before.reshape(input.shape), examples.reshape(input.shape)
                examples = site.symbols.kept(self, *pair, may_move=True).reshape(before.shape)
        return examples
