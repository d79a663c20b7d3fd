"""Keeps regularizers off the symbols in a float input: category codes, and marks such as -1."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.nn import Module
from tinyreg.ops.base import exact_reads
from tinyreg.ops.elementwise.choices import where
from tinyreg.ops.random.streams import Generator
from tinyreg.regularizers.protocol import Batch, Criterion, InactiveError, Regularizer
from tinyreg.regularizers.runtime.symbol_search import Layout, find_layout, is_float


class ExactRead(BaseException):
    """Breaks off a pass before it misreads a value. A user's `except Exception` lets it through."""


class Symbols:
    """What one model reads as symbols.

    Most models read none, and should not pay for an extra call. So the first training pass is only
    watched. If it is about to compare or truncate a float, it is broken off, the columns are
    searched for, and the pass starts over.
    """

    def __init__(self, model: Module) -> None:
        self.model = model
        self.layouts: dict[tuple[int, ...], Layout | None] = {}  # by the shape of an example
        self.possible = False  # whether the model has been seen to compare or truncate floats
        self.to_watch = True  # whether a training pass must go through `watching`
        self.listening = False  # whether the model must be called through `listen_to`

    def watching(
        self, run: Callable[[Any], Any], input: Any, generators: Iterable[Generator]
    ) -> Any:
        """Make the training pass `run(input)`, with the symbols in such an input known."""
        if self.possible:
            self.look_at(input)
            return run(input)
        if not (is_float(input) and input._array.ndim and input._array.size):
            return run(input)
        positions = [(generator.state, generator.state.copy()) for generator in generators]
        arrays = [tensor._array for tensor in (input, *self.model.buffers())]
        saved = [*positions, *((array, array.copy()) for array in arrays)]
        try:
            self.listening, self.to_watch = True, False
            return run(input)
        except ExactRead:
            tape.prevent_replay("looks for the symbols in its input")
            for array, values in saved:
                if array.flags.writeable:
                    array[...] = values
        finally:
            self.listening = False
        self._search(input._array)
        return run(input)

    def listen_to(self, model: Callable[[Any], Any], input: Any) -> Any:
        with exact_reads.listening(_break_off):
            return model(input)

    def look_at(self, input: Any) -> None:
        """Search a clean batch, if its examples have a new shape."""
        if is_float(input) and input._array.size and input._array.shape[1:] not in self.layouts:
            tape.call_python(self._search, input._array)

    def __call__(self, input: Any) -> Tensor | None:
        """True where a batch holds a symbol. None if the model reads none."""
        layout = self._layout(input)
        return layout and wrap(tape.call_python(functools.partial(_held, layout), input._array))

    def after(self, owner: Regularizer, stage: Callable[[Batch], Batch], batch: Batch) -> Batch:
        """Run a `batch` stage, and put back the symbols that it spoiled."""
        if not (layout := self._layout(batch.input)):
            return stage(batch)
        clean, changed = batch.input.clone(), stage(batch)
        if not is_float(changed.input) or changed.input.shape[1:] != clean.shape[1:]:
            return changed
        same_labels = changed.target is batch.target and changed.criterion is batch.criterion
        if same_labels and len(changed.input) == len(clean):
            return changed._replace(input=self.kept(owner, clean, changed.input, may_move=True))
        # An example's own codes would be wrong for one that has become mostly another.
        check = functools.partial(_refuse_blends, owner, layout)
        tape.call_python(check, clean._array, changed.input._array)
        return changed

    def kept(self, owner: object, clean: Any, changed: Any, may_move: bool = False) -> Any:
        """`changed`, with the symbols of `clean`. With `may_move`, deliberate edits stand."""
        layout = self._layout(clean)
        if not layout or not is_float(changed) or changed.shape != clean.shape:
            return changed
        find = functools.partial(_to_restore, owner, layout, may_move)
        return where(wrap(tape.call_python(find, clean._array, changed._array)), clean, changed)

    def require_measurements(self, owner: object, input: Any) -> None:
        """Raise if the model reads the whole input as codes."""
        if layout := self._layout(input):
            _require_measurements(owner, layout)

    def _layout(self, input: Any) -> Layout | None:
        return self.layouts.get(input._array.shape[1:]) if is_float(input) else None

    def _search(self, batch: np.ndarray) -> None:
        if batch.shape[1:] not in self.layouts:  # a replay calls this again
            layout = find_layout(self.model, batch)
            self.possible = self.to_watch = True
            self.layouts[batch.shape[1:]] = layout if layout.codes.any() or layout.marks else None


def guarding_marks(owners: list[Regularizer], criterion: Criterion, clean: Any) -> Criterion:
    """A criterion that raises if it looks for a mark that `owners` erased from `clean` targets."""

    def compare(test: np.ufunc, target: Any, other: Any) -> None:
        if test is not np.equal or not is_float(target) or target._node is not None:
            return
        mark = exact_reads.constant_of(other) if target._array.size == clean._array.size else None
        if mark is None or 0 <= mark <= 1:  # those are labels, or say nothing of the targets
            return
        tape.call_python(require_marks, target._array, clean._array, mark)

    def require_marks(target: np.ndarray, clean: np.ndarray, mark: float) -> None:
        if (target == mark).sum() < (clean == mark).sum():
            raise ValueError(
                f"one of {owners} changes targets of {mark:g}, which the loss reads as a mark: "
                f"keep them with tinyreg.where(target == {mark:g}, target, changed), or mix losses "
                "in place of targets"
            )

    def guarded(output: Any, target: Any) -> Tensor:
        with exact_reads.listening(compare):
            return criterion(output, target)

    return guarded if is_float(clean) else criterion


def _break_off(test: np.ufunc, first: Any, second: Any) -> None:
    if is_float(first) or is_float(second):
        raise ExactRead


def _equal(first: np.ndarray, second: Any) -> np.ndarray:
    return (first == second) | (np.isnan(first) & np.isnan(second))


def _held(layout: Layout, batch: np.ndarray) -> np.ndarray:
    held = np.broadcast_to(layout.codes, batch.shape).copy()
    for mark, places in layout.marks.items():
        held |= _equal(batch, mark) & places
    return held


def _spoiled(layout: Layout, may_move: bool, clean: np.ndarray, changed: np.ndarray) -> np.ndarray:
    differs = ~_equal(clean, changed)
    spoiled = differs & layout.codes
    if may_move and not ((new := changed[spoiled]) % 1).any():
        only_codes = not (differs & ~layout.codes).any()  # as when some become "unknown"
        if only_codes or (clean.ndim > 2 and np.isin(new[new != 0], clean[:, layout.codes]).all()):
            spoiled[...] = False
    for mark, places in layout.marks.items():
        before, after = _equal(clean, mark) & places, _equal(changed, mark) & places
        # A mark in a new place shows that the example was shifted or flipped, marks and all.
        moved = (after & ~before).any(tuple(range(1, clean.ndim)), keepdims=True) & may_move
        spoiled |= before & ~after & ~moved
    return spoiled


def _to_restore(
    owner: object, layout: Layout, may_move: bool, clean: np.ndarray, changed: np.ndarray
) -> np.ndarray:
    if (spoiled := _spoiled(layout, may_move, clean, changed)).any():
        _require_measurements(owner, layout)
    return spoiled


def _require_measurements(owner: object, layout: Layout) -> None:
    if layout.codes.all():
        raise InactiveError(
            f"{owner} has nothing to act on, as the model reads all its input as codes: "
            'use Dropout, or GaussianNoise(where="activations")'
        )


def _refuse_blends(owner: object, layout: Layout, clean: np.ndarray, changed: np.ndarray) -> None:
    if len(clean) == len(changed):
        wrong = _spoiled(layout, True, clean, changed)
        wrong[wrong] = ~np.isin(changed[wrong], clean)  # another example's value will do
    else:
        wrong = (changed % 1 != 0) & layout.codes
    if wrong.any():
        place = ", ".join(map(str, np.argwhere(wrong)[0, 1:]))
        raise ValueError(
            f"{owner} changes the labels or the rows, and spoils column [{place}] of the input, "
            "which the model reads as a code or a mark: wherever site.symbols(input) is true, "
            "take the value of one example as it is"
        )
