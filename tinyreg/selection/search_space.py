"""The recipes that `search` may try: each is a point in a unit cube."""

import contextlib
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tinyreg import optim
from tinyreg import regularizers as reg
from tinyreg._masks import is_mask
from tinyreg._nested import leaves, map_leaves, named_leaves
from tinyreg._ranges import Template, ranges_in
from tinyreg.autograd.graph import wrap
from tinyreg.nn import Module
from tinyreg.ops.random import streams
from tinyreg.regularizers.catalogue.dropout import WEIGHTED
from tinyreg.regularizers.protocol import flatten
from tinyreg.regularizers.runtime.symbols import Symbols
from tinyreg.selection import built_in_space
from tinyreg.selection.built_in_space import HASTE, RATE
from tinyreg.selection.candidates import Candidate
from tinyreg.selection.dials import Dial, filled, switched, try_out, unique, with_dials
from tinyreg.selection.running.runner import Runner
from tinyreg.selection.running.trials import build
from tinyreg.selection.splitting.rows import spread_sample, take
from tinyreg.training import DivergenceError, predict
from tinyreg.transforms.base import Transform

SAMPLE = 256  # rows used to find the inputs that the model treats as codes or masks


class Space:
    """Turns points into candidates that suit one model, loss and data set."""

    # Older pickles lack these.
    include: Sequence[Any] = ()
    fixed: Sequence[Any] = ()
    exclude: tuple[type, ...] = ()
    first_matrix: str | None = None
    has_unlabeled = False
    _users_kinds: Sequence[Any] = ()

    def __init__(
        self,
        runner: Runner,
        shape: Sequence[int] | None,
        batch_size: int,
        include: Any = None,
        fixed: Any = None,
        exclude: Any = None,
    ) -> None:
        x = take(runner.splits.x, runner.splits.final.train)
        self.shape = _example_shape(x, shape)
        self.model, self.batch_size = runner.specimen, batch_size
        self.deep = sum(parameter.ndim > 1 for parameter in self.model.parameters()) > 1
        spare = build(runner.problem.make_model, runner.seed)
        layers = _layers_as_run(spare, take(x, slice(2)), runner.seed)
        self.opens_linear = bool(layers) and isinstance(layers[0], WEIGHTED)  # not, say, an LSTM
        names = {parameter: name for name, parameter in spare.named_parameters()}
        matrices = (names[p] for layer in layers for p in layer.parameters(False) if p.ndim == 2)
        self.first_matrix = next(matrices, None)
        margin = "margin" in repr(runner.problem.loss).lower()
        self.log_loss = runner.converter.task not in (None, "regression") and not margin
        variances = _measured_variances(build(runner.problem.make_model, runner.seed), x)
        self.continuous, self.flat = variances.size > 0, max(p.ndim for p in leaves(x)) == 2
        self.deviation = math.sqrt(variances.mean()) if variances.size else 0.0
        self.spread = math.sqrt(variances.sum())  # a row's usual distance from the mean
        self.has_unlabeled = runner.problem.unlabeled is not None
        self.exclude = _classes(exclude)
        self._take_in(runner, _parts(include, "include"), _parts(fixed, "fixed"))
        if self.has_unlabeled:  # everything is switched on at this point
            runner.require_use_of_unlabeled(
                self.candidate(np.ones(len(self.dials)), 1).regularizers
            )

    def _take_in(self, runner: Runner, include: list[Any], fixed: list[Any]) -> None:
        """Give the user's regularizers their dials, and raise if one of them cannot act."""
        taken = set(self.dials)
        self.fixed = [with_dials(part, taken) for part in fixed]
        include = [with_dials(part, taken) for part in include]
        if len(fixed) > 1:
            self._attempt(runner, self.fixed_at(0.5))
        for part in (*self.fixed, *include):
            others = _at([other for other in self.fixed if other is not part], 0.5)
            try_out(part, partial(self._attempt, runner, beside=others))
        self._users_kinds = [_kind(part) for part in _at([*self.fixed, *include], 0.5)]
        self.include = [
            Template(switched, Dial(unique("switch", taken), 1, 1, off=0.5), part)
            for part in include
        ]

    def _attempt(self, runner: Runner, parts: Any, beside: Sequence[Any] = ()) -> None:
        """Train briefly. A part may need those `beside` it, as `RDrop` needs dropout."""
        recipe = list(flatten([parts]))
        recipe[:0] = [other for other in beside if not any(_clash(p, other) for p in recipe)]
        with warnings.catch_warnings(), contextlib.suppress(DivergenceError):
            # A regularizer whose time has not come in so short a run would say so.
            warnings.simplefilter("ignore", UserWarning)
            runner.problem.fit(self.training(recipe, RATE.low, 1), runner.splits.folds[0])

    @property
    def dials(self) -> dict[str, Dial]:
        """The coordinates of a point, by name."""
        own = [*built_in_space.DIALS, *built_in_space.shape_dials(self)]
        others = ranges_in([*built_in_space.templates(self), *self.fixed, *self.include])
        return {dial.name: dial for dial in (*own, *others)}

    def candidate(self, point: np.ndarray, epochs: int) -> Candidate:
        """The candidate at a point, with at most `epochs`."""
        value = self._values(point)
        epochs = math.ceil(epochs / (value[HASTE.name] or 1))
        return self.training(self._regularizers(value), value[RATE.name], epochs)

    def fixed_at(self, position: float) -> list[reg.Regularizer]:
        """The parts that are always on, with all their dials at one position."""
        return _at(self.fixed, position)

    def is_baseline(self, point: np.ndarray) -> bool:
        """Whether only the fixed parts are on at a point."""
        value = self._values(point)
        return self._regularizers(value) == _switched_on(self.fixed, value)

    def left_out(self, point: np.ndarray) -> Iterator[tuple[reg.Regularizer, list[Any]]]:
        """Each part at a point that is not fixed, with the recipe that lacks it."""
        value = self._values(point)
        recipe, fixed = self._regularizers(value), _switched_on(self.fixed, value)
        for index, part in enumerate(recipe):
            if part not in fixed:
                displaced = [each for each in fixed if each not in recipe and _clash(part, each)]
                yield part, [*recipe[:index], *displaced, *recipe[index + 1 :]]

    def at_their_most(self, point: np.ndarray) -> list[str]:
        """The dials that are at their maximum at this point, and that affect its candidate."""

        def outcome(point: np.ndarray) -> tuple[str, str]:
            candidate = self.candidate(point, 1)
            return candidate.name, repr(candidate.optimizer)

        nudged = point - 0.05 * np.eye(len(point))
        dials = zip(self.dials, point, nudged, strict=True)
        return [name for name, at, less in dials if at > 0.98 and outcome(less) != outcome(point)]

    def training(self, recipe: Sequence[reg.Regularizer], rate: float, epochs: int) -> Candidate:
        """Adam, at a rate that falls to zero along a cosine."""
        schedule = partial(optim.lr_scheduler.CosineAnnealingLR, T_max=epochs)
        return Candidate(recipe, partial(optim.Adam, lr=rate), epochs, self.batch_size, schedule)

    def _values(self, point: np.ndarray) -> dict[str, float]:
        pairs = zip(self.dials.values(), point, strict=True)
        return {dial.name: dial.at(float(position)) for dial, position in pairs}

    def _regularizers(self, value: dict[str, float]) -> list[reg.Regularizer]:
        fixed, included = _switched_on(self.fixed, value), _switched_on(self.include, value)
        built_in = [
            part
            for part in _switched_on(built_in_space.templates(self), value)
            if not isinstance(part, self.exclude)
            and _kind(part) not in self._users_kinds
            and not any(_clash(part, other) for other in (*fixed, *included))
            and self._suits_model(part)
        ]
        recipe = fixed
        for part in included:
            recipe = [*(other for other in recipe if not _clash(part, other)), part]
        return [*built_in, *recipe]

    def _suits_model(self, regularizer: reg.Regularizer) -> bool:
        try:
            reg.attach(self.model, optim.Adam(self.model.parameters()), regularizer, seed=0)
        except ValueError:  # it finds no layer or weight to act on
            return False
        return True


def _example_shape(nest: Any, shape: Any) -> tuple[int, ...]:
    """The shape of the images or signals to transform, or () if there are none."""
    # Among several inputs, `Augment` leaves integer codes and masks alone.
    inputs = [x for x in leaves(nest) if x is nest or (x.dtype.kind == "f" and not is_mask(x))]
    if shape is None:
        spatial = [x for x in inputs if x.ndim > 2]
        return spatial[0].shape[1:] if [x.ndim for x in spatial] == [4] else ()
    sizes = [x[0].size for x in inputs]
    if np.shape(shape) not in ((2,), (3,)) or min(shape) < 1 or math.prod(shape) not in sizes:
        raise ValueError(
            "shape must be (channels, height, width) or (channels, length), and hold the "
            f"{' or '.join(map(str, sizes)) or 'floating-point'} values of a row, not {shape!r}"
        )
    return tuple(map(int, shape))


def _measured_variances(model: Module, x: Any) -> np.ndarray:
    """The variance of each column, without the codes and masks, which get no noise."""
    symbols = Symbols(model)
    symbols.find_masks(x)
    symbols.look_at(map_leaves(lambda part: wrap(part.copy()), spread_sample(x, SAMPLE)))
    held, variances = dict(named_leaves(symbols(map_leaves(wrap, x)))), [np.empty(0)]
    for path, part in named_leaves(x):
        if part.dtype.kind == "f" and not symbols.masks.get(path):
            mask = np.ma.nomask if held.get(path) is None else held[path].numpy()
            measured = np.ma.masked_array(part, mask).reshape(len(part), -1)
            variances.append(measured.var(axis=0, dtype=np.float64).compressed())
    return np.concatenate(variances)


def _parts(parts: Any, name: str) -> list[Any]:
    """The regularizers and templates of an argument. A `Compose` stays one part."""
    if isinstance(parts, Template) and issubclass(parts.make, reg.Regularizer):  # type: ignore[arg-type]
        return [parts]
    if isinstance(parts, reg.Regularizer):
        return [parts]
    if isinstance(parts, Iterable) and not isinstance(parts, str | Module):
        return [each for part in parts for each in _parts(part, name)]
    if parts is None:
        return []
    raise TypeError(
        f"{name}= lists regularizers such as reg.L2(reg.Between(1e-5, 1e-2)), not {parts!r}. "
        "A transform goes inside Augment(...)"
    )


def _classes(exclude: Any) -> tuple[type, ...]:
    kinds = (
        exclude if isinstance(exclude, list | tuple | set) else [exclude] * (exclude is not None)
    )
    for kind in kinds:
        if not (isinstance(kind, type) and issubclass(kind, reg.Regularizer | Transform)):
            raise TypeError(
                f"exclude= lists classes such as reg.Mixup or transforms.RandomShift, not {kind!r}"
            )
    return tuple(kinds)


def _at(templates: Sequence[Any], position: float) -> list[reg.Regularizer]:
    return _switched_on(templates, {dial.name: dial.at(position) for dial in ranges_in(templates)})


def _switched_on(templates: Iterable[Any], value: dict[str, float]) -> list[reg.Regularizer]:
    return list(flatten([filled(template, value) for template in templates]))


def _kind(part: reg.Regularizer) -> tuple[Any, ...]:
    """A class and its modes: noise on the weights is of another kind than noise on the inputs."""
    return type(part), *(v for name, v in vars(part).items() if isinstance(v, str) and name != "on")


def _clash(a: reg.Regularizer, b: reg.Regularizer) -> bool:
    """Whether two regularizers do the same thing to the same layers, or cannot share a run."""
    if a.sole_role and a.sole_role == b.sole_role:
        return True
    return _kind(a) == _kind(b) and _scope(a) == _scope(b)


def _scope(part: reg.Regularizer) -> tuple[Any, ...]:
    return repr(getattr(part, "on", None)), type(getattr(part, "transform", None))


def _layers_as_run(model: Module, x: Any, seed: int) -> list[Module]:
    """The layers with a weight matrix or kernel in the order that they run, and then the others."""
    called: list[Module] = []
    for module in model.modules():
        module.register_forward_pre_hook(lambda layer, _: called.append(layer))
    # The trials will report a model that cannot run.
    with contextlib.suppress(Exception), streams.drawing_from(streams.stream(seed, "prediction")):
        predict(model, x, capture=False)
    layers = dict.fromkeys([*called, *model.modules()])
    return [layer for layer in layers if any(p.ndim > 1 for p in layer.parameters(False))]
