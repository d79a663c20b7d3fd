"""Dividing a classifier's logits by a temperature."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from tinyreg._arguments import require_range
from tinyreg._tensor import Tensor
from tinyreg.autograd import no_grad
from tinyreg.autograd.graph import wrap
from tinyreg.nn import Module, Parameter
from tinyreg.nn.tasks import task_of
from tinyreg.ops.random import streams
from tinyreg.selection.splitting.rows import spread_sample
from tinyreg.training import predict
from tinyreg.training.arrays import Converter

Form = Literal["logits", "log probabilities", "probabilities"]

SAMPLE = 256  # rows on which to try whether some weights scale the logits
PAIRED = 8  # the last so many layers are also tried in pairs, as for the sum of two heads


@dataclasses.dataclass(frozen=True)
class Temperature:
    """Rescales outputs of some form, and keeps that form."""

    value: float
    form: Form

    def __call__(self, output: Tensor) -> Tensor:
        if self.form == "probabilities":
            return (output.logit(1e-7) / self.value).sigmoid()
        scaled = output / self.value
        return scaled.log_softmax(1) if self.form == "log probabilities" else scaled

    def hook(self, module: Module, args: Any, output: Tensor) -> Tensor:
        return self(output)


def apply_temperature(model: Module, temperature: float, x: Any, *, loss: Any) -> None:
    """Make a model for `loss` divide its logits by `temperature` from now on.

    The output layer's weights are divided, so the model keeps its class and `state_dict()` holds
    the result. The inputs `x` serve to find that layer. If no weights scale the logits, as after a
    final tanh, a forward hook divides them.
    """
    require_range(temperature, "temperature", above=0, below=np.inf)
    if (task := task_of(loss)) in (None, "regression"):
        raise ValueError(f"a temperature needs a built-in loss for classes, not {loss!r}")
    weights, form = scaling_weights(model, x, task)
    _divide(weights, temperature)
    if not weights:
        model.register_forward_hook(Temperature(temperature, form).hook)


def scaling_weights(model: Module, x: Any, task: str | None) -> tuple[Sequence[Parameter], Form]:
    """The weights that the logits are proportional to, if any, and the form of the outputs."""
    sample = spread_sample(Converter(model).inputs(x), SAMPLE)

    def outputs() -> np.ndarray:
        with streams.drawing_from(streams.stream(0, "prediction")):
            return predict(model, sample, capture=False).numpy()

    before, halving = outputs(), Temperature(2.0, "logits")
    usable = np.isfinite(before)
    if task == "probabilities":
        halving = Temperature(2.0, "probabilities")
        usable = np.abs(before - 0.5) < 0.499  # rounding has lost the logits of the others
    elif task == "classes" and np.allclose(np.logaddexp.reduce(before, axis=1), 0, atol=1e-4):
        halving = Temperature(2.0, "log probabilities")
    halved = halving(wrap(before)).numpy()[usable]
    for weights in _output_layers(model) if usable.any() else ():
        _divide(weights, 2)  # unlike the temperature, a power of two can be undone exactly
        try:
            found = np.allclose(outputs()[usable], halved, rtol=1e-4, atol=1e-5)
        finally:
            _divide(weights, 0.5)
        if found:
            return weights, halving.form
    return (), halving.form


def _output_layers(model: Module) -> Iterator[Sequence[Parameter]]:
    """Weights that may scale the logits, the likeliest first. Frozen ones may be shared."""
    owned = ([p for p in m.parameters(recurse=False) if p.requires_grad] for m in model.modules())
    layers = [weights for weights in owned if weights][::-1]
    yield from layers
    for first, second in itertools.combinations(layers[:PAIRED], 2):
        yield list(dict.fromkeys(first + second))


@no_grad()
def _divide(weights: Sequence[Parameter], divisor: float) -> None:
    for weight in weights:
        weight.div_(divisor)
