"""`check`: tests a regularizer or a layer of one's own."""

import contextlib
import copy
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tinyreg import _nested, nn, tape
from tinyreg._tensor import Tensor
from tinyreg.autograd import enable_grad, grad, set_grad_enabled
from tinyreg.autograd.graph import wrap
from tinyreg.nn.modes import evaluation_mode
from tinyreg.ops.base.creation import as_tensor
from tinyreg.ops.random import streams
from tinyreg.ops.random.tensors import randint, randn
from tinyreg.optim import SGD
from tinyreg.regularizers import snapshots
from tinyreg.regularizers.inputs import float_parts
from tinyreg.regularizers.protocol import Criterion, flatten, leading
from tinyreg.regularizers.runtime.attachment import Attachment, attach

NUDGE = 1e-6


class CheckError(AssertionError):
    """A regularizer or layer failed `check`."""


def check(
    subject: Any,
    input: Any = None,
    target: Any = None,
    *,
    model: nn.Module | None = None,
    loss: Criterion | None = None,
    capture: bool = True,
) -> None:
    """Raise `CheckError` unless a regularizer, a recipe or a layer behaves. It works on copies.

    - It is inert in evaluation mode: no noise, and no change of outputs, data loss or buffers.
    - It leaves its inputs, its targets and its own settings as they were.
    - Its draws follow the seed, and with those fixed its gradients match finite differences.
      A regularizer that stops a gradient on purpose skips that with `exact_gradient = False`.
    - A recorded step replays what eager steps do. `capture=False` skips this.

    A layer needs an example `input`. A regularizer runs by default on a small classifier of 16
    features, or of 4 × 4 images if it needs those. Give `model`, `input`, `target` and `loss` for
    another problem. With a model or a layer, `input` and `target` may be tuples or dicts.
    """
    if model is not None or isinstance(subject, nn.Module):
        if input is None:
            raise ValueError("check needs an example input for this model: check(subject, input)")
        return _check(subject, capture, lambda: (model, input, target, loss))
    if _nested.has_parts(input):
        raise ValueError("check's own model takes one input: for several, pass model= too")
    errors = []
    for convolves in (False, True):
        try:
            problem = partial(_classification, input, target, loss, convolves)
            return _check(subject, capture, problem)
        except ValueError as error:
            errors.append(error)
    errors[0].add_note("This is check's own small model. For yours, pass model= and an input.")
    raise errors[0]


def _check(subject: Any, capture: bool, problem: Callable[[], tuple[Any, ...]]) -> None:
    with streams.drawing_from(streams.stream(0, "check")), enable_grad():
        trial = _Trial(subject, *problem())
        trial.check_evaluation()
        trial.check_training()
        if all(regularizer.exact_gradient for regularizer in trial.recipe):
            # One step is too short a run for an average, which would say so.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                trial.check_gradients()
        if capture:
            trial.check_capture()


def _classification(input: Any, target: Any, loss: Any, convolves: bool) -> tuple[Any, ...]:
    """A small model, with whichever of the input, the target and the loss were not given."""
    input = _double(randn((6, 1, 4, 4) if convolves else (6, 16)) if input is None else input)
    first: list[nn.Module] = []
    if not input.is_floating_point():
        first = [nn.Embedding(int(input.max()) + 1, 2)]
    elif convolves and input.ndim in (3, 4):
        kind = nn.Conv1d if input.ndim == 3 else nn.Conv2d
        first = [kind(input.shape[1], 2, 3, padding=1), nn.Tanh(), kind(2, 2, 1)]
    features = nn.Sequential(*first, nn.Flatten()).double()
    hidden = nn.Linear(features(input).shape[1], 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh()
    classes = 3 if target is None or loss else max(3, int(_double(target).max()) + 1)
    model = nn.Sequential(features, *hidden, nn.Linear(8, classes))
    target = randint(3, (len(input),)) if target is None else target
    return model, input, target, loss or nn.CrossEntropyLoss()


class _Trial:
    def __init__(self, subject: Any, model: Any, input: Any, target: Any, loss: Any) -> None:
        is_layer = isinstance(subject, nn.Module)
        self.name, self.recipe = repr(subject), [] if is_layer else list(flatten(subject))
        self.input = _double(input)
        if (target is None) != (loss is None):
            raise ValueError("check needs both target and loss, or neither")
        self.model = copy.deepcopy(_Probe(subject) if is_layer else model).double()
        with evaluation_mode(self.model):
            output = leading(
                _nested.call(self.model, _clone(self.input))
            )  # lazy layers take shape too
        self.target = _double(randn(output.shape) if target is None else target)
        loss = copy.deepcopy(loss).double() if isinstance(loss, nn.Module) else loss
        self.loss = loss or (lambda output, target: ((leading(output) - target) ** 2).mean())

    def check_evaluation(self) -> None:
        # A recipe gets a graph even here, since a penalty may call `autograd.grad`.
        graph, input = bool(self.recipe), _clone(self.input)
        for part in float_parts(input).values():
            part.requires_grad_(graph)
        with self._attached() as active, active.evaluating(), set_grad_enabled(graph):
            before, plain = snapshots.snapshot(active.model), copy.deepcopy(self.model)
            if active.runner.at["present"]:  # whose job is to choose the weights that are scored
                snapshots.restore(plain, before)
            with evaluation_mode(plain):
                expected = self.loss(_nested.call(plain, _clone(input)), self.target)._array
            for _ in range(2):
                result = active.runner.training_pass(self.loss, _clone(input), self.target)
                self._require(
                    np.array_equal(result.data_loss._array, expected),
                    "is not inert in evaluation mode: act only if `self.training`",
                )
            self._compare(before, active.model, 0, "changes {} in evaluation mode")

    def check_training(self) -> None:
        settings = repr(self.recipe)
        first, second = (self._train(lambda step: step) for _ in range(2))
        self._require(repr(self.recipe) == settings, "changes its settings: use site.state")
        problem = "gives another {} from the same seed: draw with tinyreg, and use site.state"
        self._compare(snapshots.snapshot(first), second, 0, problem)

    def check_gradients(self) -> None:
        input = _clone(self.input)
        with self._attached() as active:
            self._step(active, _clone(self.input), _clone(self.target))  # away from any start
            state, buffers = active.state_dict(), dict(active.model.named_buffers())
            values = {name: buffer._array.copy() for name, buffer in buffers.items()}

            def value() -> Tensor:
                active.load_state_dict(state)
                snapshots.restore(active.model, values)
                streams.current.generator.manual_seed(1)
                return active.loss(self.loss, _clone(input), self.target)

            varied: dict[str, Tensor] = {
                name: p for name, p in active.model.named_parameters() if p.requires_grad
            }
            for path, part in float_parts(input).items() if not self.recipe else ():
                varied[f"the {_nested.part_name('input', path)}"] = part.requires_grad_()
            advice = ". If it stops a gradient on purpose, set exact_gradient = False in its class"
            advice = advice if self.recipe else ""
            slopes = grad(value(), list(varied.values()), materialize_grads=True)
            for (name, tensor), slope in zip(varied.items(), slopes, strict=True):
                direction = np.random.default_rng(0).normal(size=tensor.shape)
                exact = (slope._array * direction).sum()
                estimate = _difference(value, tensor._array, direction)
                self._require(
                    np.isclose(exact, estimate, rtol=1e-4, atol=1e-7),
                    f"has a wrong gradient for {name}: along a random direction backward gives "
                    f"{exact:.6g}, and finite differences give {estimate:.6g}" + advice,
                )
            with active.evaluating():
                active.end_epoch(0)

    def check_capture(self) -> None:
        def replayed(step: Callable[[], None]) -> Callable[[], None]:
            tapes: list[tape.Tape] = []

            def run() -> None:
                if tapes:
                    return tapes[0].play()
                result = tape.record(step)
                if isinstance(result, str):
                    raise CheckError(f"{self.name} cannot be captured, as {result}")
                tapes.append(result)

            return run

        eager = snapshots.snapshot(self._train(lambda step: step))
        problem = (
            "gives another {} when captured: compute with tensor operations, read strengths from "
            "site.levels, and keep no count in Python"
        )
        self._compare(eager, self._train(replayed), 1e-9, problem)

    def _train(self, prepare: Callable[[Callable[[], None]], Callable[[], None]]) -> nn.Module:
        """Five epochs of one step, on the rows in another order each time."""
        input, target = _clone(self.input), _clone(self.target)
        originals = _nested.leaves((self.input, self.target))
        parts = _nested.leaves((input, target))
        with self._attached() as active:
            step: Callable[[], None] = partial(self._step, active, input, target)
            later = prepare(step)  # after one step, in which state takes shape
            for epoch, run in enumerate([step, later, later, later, later]):
                batch = [np.roll(x._array, epoch, 0) for x in originals]
                for part, values in zip(parts, batch, strict=True):
                    part._array[...] = values
                active.refresh()
                run()
                self._require(
                    all(
                        map(
                            partial(np.array_equal, equal_nan=True),
                            batch,
                            (x._array for x in parts),
                        )
                    ),
                    "edits its input or its targets in place: work on a clone()",
                )
                with active.evaluating():
                    active.end_epoch(-epoch)
        return active.model

    def _step(self, active: Attachment, input: Any, target: Any) -> None:
        active.loss(self.loss, input, target).backward()
        active.optimizer.step()
        active.optimizer.zero_grad()
        active.forget()

    @contextlib.contextmanager
    def _attached(self) -> Iterator[Attachment]:
        model = copy.deepcopy(self.model).train()
        streams.current.generator.manual_seed(0)
        with attach(model, SGD(model.parameters(), lr=0.05), self.recipe, seed=0) as active:
            yield active

    def _compare(self, arrays: Any, model: nn.Module, tolerance: float, problem: str) -> None:
        for name, array in snapshots.snapshot(model).items():
            self._require(bool(np.isfinite(array).all()), f"makes {name} infinite or NaN")
            self._require(
                np.allclose(array, arrays[name], tolerance, tolerance), problem.format(name)
            )

    def _require(self, fine: Any, problem: str) -> None:
        if not fine:
            raise CheckError(f"{self.name} {problem}")


class _Probe(nn.Module):
    """A layer behind a trained gain, so that steps depend on it even if it has no parameters."""

    def __init__(self, layer: nn.Module) -> None:
        self.layer, self.gain = layer, nn.Parameter(wrap(np.ones(())))

    def forward(self, *inputs: Any, **named: Any) -> Tensor:
        input = named or (inputs if len(inputs) > 1 else inputs[0])
        return leading(_nested.call(self.layer, input)) * self.gain


def _difference(value: Callable[[], Tensor], array: np.ndarray, direction: np.ndarray) -> float:
    centre, ends = array.copy(), []
    for nudge in (NUDGE, -NUDGE):
        array[...] = centre + nudge * direction
        ends.append(value().item())
    array[...] = centre
    return (ends[0] - ends[1]) / (2 * NUDGE)


def _clone(nest: Any) -> Any:
    return _nested.map_leaves(Tensor.clone, nest)


def _double(data: Any) -> Any:
    def convert(path: _nested.Path, table: Any) -> Tensor:
        tensor = as_tensor(table).detach().clone()
        return tensor.double() if tensor.is_floating_point() else tensor

    return _nested.map_data(convert, data)
