"""Dropout as an ensemble of subnetworks."""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tinyreg import _nested
from tinyreg._tensor import Tensor
from tinyreg.autograd import enable_grad, no_grad
from tinyreg.autograd.graph import wrap
from tinyreg.nn import Module, Parameter
from tinyreg.nn.layers.normalization import Normalization
from tinyreg.nn.locking import ModelLock
from tinyreg.nn.members import model_dtype
from tinyreg.nn.modes import evaluation_mode
from tinyreg.nn.utils.reparametrize import settled_spectral_norms
from tinyreg.ops.base.creation import as_tensor
from tinyreg.ops.random import streams
from tinyreg.optim import SGD
from tinyreg.regularizers.catalogue.dropout import WEIGHTED, Dropout
from tinyreg.regularizers.protocol import InactiveError, Regularizer, flatten, leading
from tinyreg.regularizers.runtime.attachment import Attachment, attach
from tinyreg.regularizers.selectors import select_layers
from tinyreg.regularizers.settings import follows_schedule
from tinyreg.replay import Replayer

MAX_UNITS = 16  # 65,536 subnetworks


class Spread(NamedTuple):
    """Predictions over random passes: their mean, their deviation, and all of them stacked."""

    mean: Any  # each is a tensor, or a tuple or dict of them if the model has several outputs
    std: Any
    samples: Any


class Subnetworks(NamedTuple):
    """Every mask of a layer's inputs, with its probability and the model's outputs under it."""

    masks: Tensor
    probabilities: Tensor
    outputs: Tensor

    def mean(self) -> Tensor:
        """The outputs' mean, weighted by the probabilities."""
        return (self.outputs.movedim(0, -1) * self.probabilities).sum(-1)


def monte_carlo(
    model: Module,
    x: Any,
    recipe: Any = (),
    *,
    samples: int = 100,
    transform: Callable[[Any], Any] | None = None,
    seed: int | None = None,
) -> Spread:
    """Predict with dropout left on, `samples` times (Gal and Ghahramani, 2016).

    The noise is that of the model's own dropout layers, and of those regularizers of `recipe` that
    act inside the model. Batch norm stays in evaluation mode, and the model is left as it was.
    `transform` applies to each output before the mean, such as `lambda out: out.softmax(1)`.
    """
    if not isinstance(samples, int | np.integer) or samples < 2:
        raise ValueError(f"a spread needs at least 2 samples, not {samples!r}")
    noises = list(filter(_is_noise, flatten(recipe)))
    for noise in noises:
        if follows_schedule(noise):
            raise ValueError(f"{noise} follows a schedule: give it the number to predict with")
    seed = streams.current.generator.draw_seed() if seed is None else seed
    with ModelLock(model, waking=True), evaluation_mode(model), contextlib.ExitStack() as stack:
        input = _as_input(model, x)
        stack.enter_context(settled_spectral_norms(model))
        stack.enter_context(_undone(model, parameters=True))
        _switch_noise_on(model, input)
        stack.enter_context(streams.drawing_from(streams.stream(seed, "layers")))
        forward: Callable[[Any], Any] = functools.partial(_nested.call, model)
        if noises:
            unused = SGD(model.parameters(), lr=0)
            forward = _noisy_pass(stack.enter_context(attach(model, unused, noises, seed=seed)))
        outputs = []
        for _ in range(samples):
            with _undone(model):
                output = _copied(forward(_copied(input)))
            outputs.append(transform(output) if transform else output)
        stacked = _nested.map_leaves(lambda *xs: np.stack([x._array for x in xs]), *outputs)
    if all((part == part[0]).all() for part in _nested.leaves(stacked)):
        raise InactiveError(
            "every pass gave the same output: the model needs dropout layers, or pass the recipe "
            "that it was trained with, as in monte_carlo(model, x, [Dropout(0.5)])"
        )
    return Spread(
        _nested.map_leaves(lambda part: wrap(np.asarray(part.mean(0))), stacked),
        _nested.map_leaves(lambda part: wrap(np.asarray(part.std(0, ddof=1))), stacked),
        _nested.map_leaves(wrap, stacked),
    )


def subnetworks(
    model: Module, x: Any, layer: str | Module, p: float, *, scaled: bool = True
) -> Subnetworks:
    """Run the model once for each way to drop, with probability `p`, the inputs of a linear layer.

    The layer may have up to 16 inputs. Without `scaled`, those that stay are not divided by 1 − p.
    Of several outputs, the first is kept.
    """
    p = Dropout(p).strength_at("p", 0)
    target = model.get_submodule(layer) if isinstance(layer, str) else layer
    units = getattr(target, "in_features", None)
    if units is None or units > MAX_UNITS or target not in model.modules():
        raise ValueError(
            f"subnetworks needs a linear layer of the model with at most {MAX_UNITS} inputs, "
            f"not {target}: for a larger one, use monte_carlo"
        )
    masks = np.array(list(itertools.product((0, 1), repeat=units)), model_dtype(model))
    with ModelLock(model), evaluation_mode(model):
        input, outputs = _as_input(model, x), []
        for mask in masks / (1 - p) if scaled else masks:
            with target.register_forward_pre_hook(lambda _, args, m=mask: args[0] * wrap(m)):
                outputs.append(leading(_nested.call(model, _copied(input)))._array)
    probabilities = np.where(masks, 1 - p, p).prod(1).astype(masks.dtype)
    return Subnetworks(wrap(masks), wrap(probabilities), wrap(np.stack(outputs)))


def classic_to_inverted(model: Module, rates: Mapping[Any, float]) -> Module:
    """A copy of a model that was trained with classic dropout, with its weights times 1 − p.

    Classic dropout scales nothing in training, and so must scale the weights to evaluate. The copy
    needs no such step. `rates` maps layers, named as for `on=`, to the p of what enters them.
    """
    return _rescaled(model, rates, 1)


def inverted_to_classic(model: Module, rates: Mapping[Any, float]) -> Module:
    """The inverse of `classic_to_inverted`: a copy with those weights divided by 1 − p."""
    return _rescaled(model, rates, -1)


def _rescaled(model: Module, rates: Mapping[Any, float], power: int) -> Module:
    twin, factors = copy.deepcopy(model), {}
    for on, p in rates.items():
        for name in select_layers(model, on, WEIGHTED, f"the rate for {on!r}"):
            layer = twin.get_submodule(name)
            if not isinstance(layer, WEIGHTED):
                raise ValueError(f"{name} is a {type(layer).__name__}: name the layer after it")
            factors[layer.weight] = (1 - Dropout(p).strength_at("p", 0)) ** power
    with no_grad():
        for weight, factor in factors.items():
            weight.mul_(factor)
    return twin


def _noisy_pass(active: Attachment) -> Callable[[Any], Any]:
    """The model's call under its regularizers, replayed as a whole where it may be."""

    @enable_grad()  # the graph is what tells the model's input from its activations
    def run(input: Any) -> Any:
        output = _nested.map_leaves(Tensor.detach, active.runner.forward(input))
        active.forget()
        return output

    replayer, roots = Replayer(), active._roots_of_pass
    return lambda input: replayer.call(active, run, (input,), {}, roots=roots)


def _switch_noise_on(model: Module, input: Any) -> None:
    """Training mode, except for layers that would gather statistics in it and add no noise."""
    for layer in model.train().modules():
        layer.training = not isinstance(layer, Normalization)

    def trial_pass(layer: Module) -> tuple[bytes, bool]:
        """How far a pass advances the random stream, and whether it changes the layer's buffers."""
        before, generator = _float_buffers(layer), streams.Generator().manual_seed(0)
        with _undone(model), streams.drawing_from(generator):
            _nested.call(model, _copied(input))
            return generator.state.tobytes(), _float_buffers(layer) != before

    for layer in model.modules():
        if layer.training and _float_buffers(layer):
            draws, gathers = trial_pass(layer)
            if gathers:
                layer.training = False
                layer.training = trial_pass(layer)[0] != draws


def _float_buffers(layer: Module) -> list[bytes]:
    return [b._array.tobytes() for b in layer.buffers(recurse=False) if b.is_floating_point()]


@contextlib.contextmanager
def _undone(model: Module, parameters: bool = False) -> Iterator[None]:
    """Put each layer's attributes back afterwards, and the values of its arrays and tensors.

    Parameters are large and a pass rarely edits them, so they are copied only on request.
    """
    # A lazy layer takes its size in its first pass, which cannot be undone.
    saved = {m: dict(vars(m)) for m in model.modules() if "_lazy_arguments" not in vars(m)}
    held = [value for attributes in saved.values() for value in attributes.values()]
    tensors = [
        (value, value._array, value._version[0])
        for value in held
        if isinstance(value, Tensor) and (parameters or not isinstance(value, Parameter))
    ]
    arrays = [array for _, array, _ in tensors] + [a for a in held if isinstance(a, np.ndarray)]
    copies = [(array, array.copy()) for array in arrays if array.flags.writeable]
    try:
        yield
    finally:
        for layer, attributes in saved.items():
            for name in vars(layer).keys() - attributes.keys():
                del vars(layer)[name]
            vars(layer).update(attributes)
        for tensor, array, version in tensors:
            tensor._array, tensor._version[0] = array, version
        for array, values in copies:
            array[...] = values


def _is_noise(regularizer: Regularizer) -> bool:
    inside = any(map(regularizer.acts_at, ("weight", "layer_input", "layer_output")))
    return inside and not regularizer.acts_at("penalty")


def _copied(nest: Any) -> Any:
    return _nested.map_leaves(lambda part: part.detach().clone(), nest)


def _as_input(model: Module, x: Any) -> Any:
    looks_up = any(hasattr(layer, "num_embeddings") for layer in model.modules())

    def convert(path: _nested.Path, table: Any) -> Tensor:
        input = as_tensor(
            table.to_numpy(copy=True) if hasattr(table, "to_numpy") else table
        ).detach()
        is_codes = (path or looks_up) and not input.is_floating_point()
        return input if is_codes else input._cast(model_dtype(model))

    several = isinstance(x, list) and _nested.arguments(model)[1] > 1
    return _nested.map_data(convert, tuple(x) if several else x)
