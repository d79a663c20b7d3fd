"""Averages of the weights over steps."""

from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from tinyreg import _nested, tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.modes import mode
from tinyreg.kernels.training import averages
from tinyreg.nn import Module
from tinyreg.nn.layers.normalization import Normalization
from tinyreg.nn.modes import evaluation_mode
from tinyreg.nn.parameter import aligned_copy
from tinyreg.regularizers.protocol import NO_EPOCHS, InactiveError, Regularizer
from tinyreg.regularizers.selectors import Selector, or_all_parameters
from tinyreg.regularizers.settings import Strength, require_count
from tinyreg.regularizers.site import Site, held_by

STORED_ROWS, STORED_VALUES = 1024, 2**22  # the most of the inputs to keep for batch norm


class _Average(Regularizer):
    """A mean of the weights after each step, in which each step counts `decay` times the next."""

    on: Selector = field(default=None, kw_only=True)
    order: ClassVar = 1  # it sees the weights after the constraints
    sole_role: ClassVar = "decide which weights are scored and returned"

    def decay_of(self, site: Site) -> np.ndarray:
        raise NotImplementedError

    def start(self, site: Site) -> None:
        site.select_weights(or_all_parameters(self.on))
        site.state.update(mass=np.zeros(1), means={})
        site.derived = _Statistics(site)

    def carry_over(self, site: Site, state: dict[str, Any], new: list[str]) -> None:
        """Earlier weights do not go with a new layer that is trained, so the mean starts again."""
        if held_by(site.optimizer).isdisjoint(map(site.weights.get, new)):
            means = {name: mean for name, mean in state["means"].items() if name in site.weights}
            site.state.update(state, means=means, tracking=[])
        elif "begun" in state:
            site.state["begun"] = state["begun"]

    def after_step(self, site: Site) -> None:
        mass, means = site.state["mass"], site.state["means"]
        site.derived.note_tracking()
        tape.run(averages.count_step, self.decay_of(site), mass)
        for name, tensor in (site.weights | site.derived.buffers()).items():
            array = tensor._array
            mean = means.get(name)
            if mean is None or mean.shape != array.shape:  # as lazy layers take shape
                tape.prevent_replay("starts an average")
                mean = means[name] = aligned_copy(array, array.dtype)._array
            tape.run(averages.follow, mass, array, mean)

    def present(self, site: Site) -> None:
        if site.state["mass"][0] <= 1:  # the average is the weights themselves
            return
        sparse = site.sparse_weights()
        for name, tensor in (site.weights | site.derived.buffers()).items():
            array = tensor._array
            mean = site.state["means"].get(name, array)  # none if it was only just unfrozen
            array[...] = mean * (array != 0) if tensor in sparse else mean
        site.derived.measure()

    def end_epoch(self, site: Site, validation_loss: float | None) -> bool:
        site.derived.end_epoch()
        return False


class EMA(_Average):
    """An exponential moving average of the parameters, updated after each step.

    After t steps it is Σ decayᵗ⁻ⁱ·wᵢ / Σ decayᵗ⁻ⁱ, so the initial weights get no share. It is
    what validation scores, early stopping keeps and the user gets. A weight that a proximal step or
    pruning holds at zero is zero in it. Batch norm's statistics are measured anew for it, on a
    random sample of up to 1,024 clean training inputs. They are averaged instead if the inputs vary
    in shape, are not all tensors with a row per example, or are several in a call of your own.
    Batch norm that is in evaluation mode during training keeps its statistics.
    """

    decay: Strength = 0.99
    strengths: ClassVar = {"decay": 1}

    def decay_of(self, site: Site) -> np.ndarray:
        return site.levels["decay"].array


class SWA(_Average):
    """The plain mean of the parameters after each step from `first_epoch` (Izmailov et al., 2018).

    Epochs count from 0. Keep the learning rate fairly high while it averages. In all else it is
    like `EMA`.
    """

    first_epoch: int

    def __post_init__(self) -> None:
        require_count(self, "first_epoch", 0)

    def decay_of(self, site: Site) -> np.ndarray:
        return site.state["begun"]

    def start(self, site: Site) -> None:
        super().start(site)
        site.state["begun"] = np.zeros(1)

    def start_epoch(self, site: Site) -> None:
        if site.epoch >= self.first_epoch and not site.state["begun"][0]:
            site.state["begun"][0], site.state["mass"][0] = 1, 0

    def verify(self, site: Site) -> None:
        if site.ending and not site.epoch and site.state["mass"][0] and self.first_epoch:
            raise InactiveError(f"{self} {NO_EPOCHS}")

    def finish(self, site: Site) -> None:
        """This is no error: the run may have stopped early, or go on from a checkpoint."""
        if site.epoch and site.state["mass"][0] and not site.state["begun"][0]:
            site.warn(
                f"averaged nothing, as training ended after {site.epoch} epochs: lower first_epoch"
            )


class _Statistics:
    """Fits running statistics to averaged weights. Their own average would not quite."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.layers = {
            name: layer
            for name, layer in site.model.named_modules()
            if isinstance(layer, Normalization) and getattr(layer, "running_mean", None) is not None
        }
        if self.layers:
            site.state.update(inputs=None, counts=np.zeros(2, np.int64), regular=True, tracking=[])
            site.watch(site.model, self._store)

    def buffers(self) -> dict[str, Any]:
        """Those that training moves."""
        return {
            f"{path}.{name}": getattr(self.layers[path], name)
            for path in self.site.state.get("tracking", ())
            for name in ("running_mean", "running_var")
        }

    def note_tracking(self) -> None:
        if self.layers:
            self.site.state.setdefault("tracking", [])[:] = [
                name
                for name, layer in self.layers.items()
                if layer.training and layer.momentum != 0 and layer.track_running_stats
            ]

    def end_epoch(self) -> None:
        """If the whole epoch fits, store from the top again, so that each row is stored once."""
        state = self.site.state
        stores = state.get("inputs")
        if stores is not None and state["counts"][0] <= len(_nested.leaves(stores)[0]):
            state["counts"][0] = 0

    def measure(self) -> None:
        state, model = self.site.state, self.site.model
        if not (self.layers and state["regular"] and state["counts"][1] > 1 and state["tracking"]):
            return
        layers = [self.layers[name] for name in state["tracking"]]
        settings = [(layer.momentum, layer.num_batches_tracked.item()) for layer in layers]
        try:
            with evaluation_mode(model):
                for layer in layers:
                    layer.training, layer.momentum = True, 1.0
                stores = _by_argument(state["inputs"]).items()
                rows = {key: wrap(store[: state["counts"][1]].copy()) for key, store in stores}
                args = [rows.pop(key) for key in list(rows) if isinstance(key, int)]
                model(*args, **rows)
        finally:
            for layer, (momentum, count) in zip(layers, settings, strict=True):
                layer.momentum, layer.num_batches_tracked._array[...] = momentum, count

    def _store(self, model: Module, args: Any, kwargs: Any) -> None:
        state = self.site.state
        if not (model.training and mode.enabled) or self.site.repeating:
            return
        given, clean = dict(enumerate(args)) | kwargs, self.site.clean_input
        lone = list(given) == [0]
        state["regular"] &= (lone or _nested.is_nest(clean)) and _are_rows(list(given.values()))
        if state["regular"] and not lone and state["inputs"] is None:
            # A graph's adjacency matrix fits no other choice of rows.
            state["regular"] = not any(_relates_rows(part._array) for part in given.values())
        if not state["regular"] or not all(part._array.size for part in given.values()):
            return
        originals = {(path or (0,))[0]: part for path, part in _nested.named_leaves(clean)}
        batch = {key: _cleanest(part._array, originals.get(key)) for key, part in given.items()}
        if len({len(part) for part in batch.values()}) > 1:  # a regularizer added rows
            batch = {key: part._array for key, part in given.items()}
        if state["inputs"] is None:
            width = sum(part[0].size for part in batch.values())
            rows = max(2, min(STORED_ROWS, STORED_VALUES // width))
            stores = {key: np.zeros((rows, *x.shape[1:]), x.dtype) for key, x in batch.items()}
            state["inputs"] = stores[0] if lone else stores
        stores = _by_argument(state["inputs"])
        state["regular"] &= _row_shapes(stores) == _row_shapes(batch)
        for left, key in enumerate(batch if state["regular"] else (), 1 - len(batch)):
            draws = self.site.generator.state, state["counts"]
            # Only the last part advances the stream and the counts, so all keep the same rows.
            stream, counts = map(tape.copy, draws) if left else draws
            new, stored = (tape.reshape(x, (len(x), -1)) for x in (batch[key], stores[key]))
            tape.run(averages.sample_rows, stream, new, counts, stored)


def _by_argument(stores: Any) -> dict[Any, np.ndarray]:
    return stores if isinstance(stores, dict) else {0: stores}


def _row_shapes(arrays: dict[Any, np.ndarray]) -> dict[Any, tuple[int, ...]]:
    return {key: array.shape[1:] for key, array in arrays.items()}


def _are_rows(parts: list[Any]) -> bool:
    """Whether all are tensors with a row per example."""
    if not all(isinstance(part, Tensor) and part.ndim for part in parts):
        return False
    return len({len(part) for part in parts}) == 1


def _relates_rows(part: np.ndarray) -> bool:
    """Whether it is square without negative values, as the weights of edges are."""
    return part.shape == (len(part), len(part)) and bool(part.min() >= 0)


def _cleanest(given: np.ndarray, original: Any) -> np.ndarray:
    """The clean rows, unless the model may take only what a transform makes of them."""
    clean = getattr(original, "_array", given)
    return clean if (clean.shape[1:], clean.dtype) == (given.shape[1:], given.dtype) else given
