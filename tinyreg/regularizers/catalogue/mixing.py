"""Training on mixtures of two examples."""

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from tinyreg import _nested, tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.kernels.tensor.lookups import take_rows
from tinyreg.kernels.tensor.random import permutation
from tinyreg.kernels.training import noise
from tinyreg.nn import Module
from tinyreg.ops.elementwise.choices import where
from tinyreg.ops.random.tensors import randint
from tinyreg.regularizers.catalogue.batches import (
    Shape,
    as_examples,
    as_rows,
    blend,
    checked_shape,
    fitting_parts,
    require_floats,
)
from tinyreg.regularizers.inputs import is_float
from tinyreg.regularizers.protocol import Batch, InactiveError, Regularizer
from tinyreg.regularizers.selectors import Selector
from tinyreg.regularizers.settings import Strength, option
from tinyreg.regularizers.site import Site


def _partners(nest: Any, order: np.ndarray) -> Any:
    return _nested.map_leaves(lambda x: None if x is None else _reordered(x, order), nest)


def _count_examples(owner: Regularizer, input: Any, target: Any) -> int:
    """The size of a batch, whose parts must all have the examples along their first dimension."""
    shapes = {
        _nested.part_name(noun, path) if path else f"the {noun}s": tuple(as_rows(owner, x).shape)
        for noun, nest in (("input", input), ("target", target))
        for path, x in _nested.named_leaves(nest)
        if x is not None or not path
    }
    count, *others = {shape[0] for shape in shapes.values()}
    if others:
        listed = " and ".join(f"{shape} in {name}" for name, shape in shapes.items())
        raise ValueError(
            f"{owner} needs the examples along the first dimension of every part, but the shapes "
            f"are {listed}"
        )
    return count


def _blended(site: Site, input: Any, partners: Any, share: np.ndarray, done: Any = ()) -> Any:
    """Blends measurements, and takes codes, masks and marks from the example of larger share.

    `done` holds the parts that are mixed already, by their paths.
    """
    own = wrap(share.reshape(()))
    mine, theirs = (dict(_nested.named_leaves(site.symbols(x))) for x in (input, partners))

    def mix(path: _nested.Path, part: Any, partner: Any) -> Any:
        if part is None or path in done:
            return None if part is None else done[path]
        if is_float(part) and mine.get(path) is None:
            return blend(part, partner, own)
        larger = where(own < 0.5, partner, part)
        if not is_float(part):
            return larger
        return where(mine[path] | theirs[path], larger, blend(part, partner, own))

    return _nested.map_named(mix, input, partners)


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

    def mixed(self, site: Site, input: Any, order: np.ndarray, share: np.ndarray) -> Any:
        """Inputs that are `share[0]` their own, and else `input[order]`. It may edit `share`."""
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
        alpha, count = site.levels["alpha"], _count_examples(self, input, target)
        site.derived[count] = min(2, site.derived[count] + 1)
        share, order = tape.empty((1,), alpha.tensor._array.dtype), tape.empty((count,), np.int64)
        tape.run(noise.mixing_share, site.generator.state, alpha.array, share)
        tape.run(permutation, site.generator.state, order)
        input = self.mixed(site, input, order, share)
        own = wrap(share.reshape(()))

        def mixed_loss(output: Any, target: Any) -> Tensor:
            others = _partners(target, order)
            return blend(criterion(output, target), criterion(output, others), own)

        return Batch(input, target, mixed_loss)


@dataclasses.dataclass
class _Draw:
    """How a batch is mixed at a hidden layer, and how far the model's present call has come."""

    order: np.ndarray
    share: Tensor
    layer: Tensor  # its index among the selected layers
    inputs: list[Any] = dataclasses.field(default_factory=list)
    done: set[Module] = dataclasses.field(default_factory=set)
    applies: bool = True
    in_objective: bool = False


def _before_call(site: Site, model: Module, args: Any, kwargs: Any) -> None:
    """Mix in each pass that trains on the batch, and not when a penalty runs other rows."""
    for draw in site.notes:
        inputs = _nested.leaves((args, kwargs))
        draw.inputs = draw.inputs if site.repeating else inputs
        same = list(map(id, inputs)) == list(map(id, draw.inputs))
        draw.applies = same or draw.in_objective
        draw.done.clear()


class Mixup(_Mixing):
    """Trains on t·x + (1 − t)·x′, with x′ from the same batch (Zhang et al., 2018).

    Each batch draws one t from Beta(alpha, alpha). The loss is t·loss(out, y) + (1 − t)·loss(out,
    y′), which suits any loss, with class weights and for regression too. Where either example has
    a code, a mask or a mark, the one with the larger share gives the value.

    With `on=` it mixes a layer's output in place of the input, which is Manifold Mixup (Verma et
    al., 2019). If `on` picks several layers, each batch draws one of them.
    """

    on: Selector = option(None)

    def acts_at(self, stage: str) -> bool:
        in_layers = stage in ("layer_output", "objective")
        return super().acts_at(stage) and not (in_layers and self.on is None)

    def start(self, site: Site) -> None:
        super().start(site)
        if self.on is not None:
            site.select_layers(self.on)
            site.watch(site.model, functools.partial(_before_call, site))

    def batch(self, site: Site, batch: Batch) -> Batch:
        mixed = super().batch(site, batch)
        if not site.notes:
            return mixed
        layers, done = site.layers, site.notes[0].done

        def checked_loss(output: Any, target: Any) -> Tensor:
            if missed := [name for name, layer in layers.items() if layer not in done]:
                raise InactiveError(
                    f"{self} mixed the targets, but {missed} did not run in training mode: "
                    "set on= to layers that every pass calls"
                )
            return mixed.criterion(output, target)

        return mixed._replace(criterion=checked_loss)

    def objective(self, site: Site, loss_at: Callable[[Any], Tensor], input: Any) -> Tensor:
        for draw in site.notes:
            draw.in_objective = True
        loss = loss_at(input)
        for draw in site.notes:
            draw.in_objective = False
        return loss

    def layer_output(self, site: Site, layer: Module, input: Any, output: Any) -> Any:
        if not site.notes or not (draw := site.notes[0]).applies:
            return output
        if layer in draw.done:
            raise ValueError(f"{self} needs layers that run once in a pass, unlike {layer!r}")
        if not (isinstance(output, Tensor) and output.shape[:1] == draw.order.shape):
            raise ValueError(
                f"{self} needs layers that give one tensor with a row per example, unlike {layer!r}"
            )
        draw.done.add(layer)
        share = where(draw.layer == list(site.layers.values()).index(layer), draw.share, 1.0)
        return blend(output, _reordered(output, draw.order), share)

    def mixed(self, site: Site, input: Any, order: np.ndarray, share: np.ndarray) -> Any:
        if self.on is not None:
            site.notes[:] = [_Draw(order, wrap(share.reshape(())), randint(len(site.layers), ()))]
            # Views tell this batch from `site.clean_input`, whose passes must not be mixed.
            return _nested.map_leaves(lambda x: x[...] if isinstance(x, Tensor) else x, input)
        require_floats(self, input, "use CutMix, or mix at a hidden layer with on=")
        site.symbols.require_measurements(self, input)
        return _blended(site, input, _partners(input, order), share)


class CutMix(_Mixing):
    """Pastes into each image a box from another of its batch (Yun et al., 2019).

    The box covers a share of the image drawn from Beta(alpha, alpha), less what falls off its
    edges. The loss is as in `Mixup`, with t the share that is left. `shape` is as in `Augment`; in
    signals the box is a stretch of time. Of several inputs, the images share one box, and the
    others are mixed as in `Mixup`.
    """

    shape: Shape = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.shape = checked_shape(self.shape)

    def mixed(self, site: Site, input: Any, order: np.ndarray, share: np.ndarray) -> Any:
        parts, partners = (
            fitting_parts(self, site, input, self.shape, True),
            _partners(input, order),
        )
        images = {path: as_examples(self, part, self.shape, True) for path, part in parts.items()}
        plane, *others = {image._array.shape[2:][-2:] for image in images.values()}
        if others:
            raise ValueError(
                f"{self} cannot cut one box from images of sizes {[plane, *others]}: "
                "pass the shape= of those to cut"
            )
        kept = tape.empty(plane, bool)
        tape.run(noise.cut_box, site.generator.state, share, len(plane), np.atleast_2d(kept))
        pasted = {
            path: where(wrap(kept), images[path], other.reshape(images[path].shape)).reshape(
                other.shape
            )
            for path, other in _nested.named_leaves(partners)
            if path in images
        }
        return _blended(site, input, partners, share, pasted)
