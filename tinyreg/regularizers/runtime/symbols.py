"""Keeps regularizers off the symbols in a float input: codes, masks, and marks such as -1."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tinyreg import _nested, tape
from tinyreg._masks import is_mask
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.nn import Module
from tinyreg.ops.base import exact_reads
from tinyreg.ops.elementwise.choices import where
from tinyreg.ops.random.streams import Generator
from tinyreg.regularizers.inputs import float_parts, is_float, with_parts
from tinyreg.regularizers.protocol import Batch, Criterion, InactiveError, Regularizer
from tinyreg.regularizers.runtime.symbol_search import Layout, find_layout


class ExactRead(BaseException):
    """Breaks off a pass before it misreads a value. A user's `except Exception` lets it through."""


class Symbols:
    """What one model reads as symbols.

    Most models read none, and should not pay for an extra call. So the first training pass is only
    watched. If it is about to compare or truncate a float, it is broken off, the columns are
    searched for, and the pass starts over.
    """

    _unread_in_steps = ("layouts",)  # an entry never changes, and a new one needs a new shape

    def __init__(self, model: Module, masks: dict[_nested.Path, bool] | None = None) -> None:
        self.model = model
        # By the part of the input, and the shape of one example in it.
        self.layouts: dict[tuple[_nested.Path, tuple[int, ...]], Layout | None] = {}
        self.masks = masks or {}  # whether each float part of a nest is one
        # Whether there is a mask, or the model has been seen to compare or truncate floats.
        self.possible = any(self.masks.values())
        self.to_watch = True  # whether a training pass must go through `watching`
        self.listening = False  # whether the model must be called through `listen_to`

    def watching(
        self, run: Callable[[Any], Any], input: Any, generators: Iterable[Generator]
    ) -> Any:
        """Make the training pass `run(input)`, with the symbols in such an input known."""
        self.find_masks(input)
        if self.possible:
            self.look_at(input)
            return run(input)
        if not _searchable(input):
            return run(input)
        positions = [(generator.state, generator.state.copy()) for generator in generators]
        arrays = [tensor._array for tensor in (*_tensors(input), *self.model.buffers())]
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
        self._search(*_without_tensors(input))
        return run(input)

    def find_masks(self, input: Any) -> None:
        """Judge each float part of a nest by the first rows seen: all of them, or else a batch."""
        for path, part in _nested.named_leaves(input):
            if path and path not in self.masks:
                array = part._array if isinstance(part, Tensor) else getattr(part, "values", part)
                floats = isinstance(array, np.ndarray) and array.dtype.kind == "f" and array.ndim
                self.masks[path] = bool(floats) and is_mask(array)
                self.possible |= self.masks[path]

    def listen_to(self, model: Callable[[Any], Any], input: Any) -> Any:
        with exact_reads.listening(_break_off):
            return model(input)

    def look_at(self, input: Any) -> None:
        """Search a clean batch, if its examples have a new shape."""
        self.find_masks(input)
        if any((path, x.shape[1:]) not in self.layouts for path, x in _searchable(input).items()):
            outline, *arrays = _without_tensors(input)
            tape.call_python(functools.partial(self._search, outline), *arrays)

    def __call__(self, input: Any) -> Any:
        """True where a batch holds a symbol. None if the model reads none.

        Several inputs give a nest like theirs, with None for each part that needs no mask.
        """
        if not (layouts := self._layouts(input)):
            return None

        def held(path: _nested.Path, part: Any) -> Tensor | None:
            layout = layouts.get(path)
            return layout and wrap(tape.call_python(functools.partial(_held, layout), part._array))

        return _nested.map_named(held, input)

    def after(self, owner: Regularizer, stage: Callable[[Batch], Batch], batch: Batch) -> Batch:
        """Run a `batch` stage, and put back the symbols that it spoiled."""
        if not (layouts := self._layouts(batch.input)):
            return stage(batch)
        clean = {path: part.clone() for path, part in float_parts(batch.input).items()}
        changed = stage(batch)
        same_labels = changed.target is batch.target and changed.criterion is batch.criterion
        rows = len(clean[next(iter(layouts))])
        parts = {
            path: part
            for path, part in float_parts(changed.input).items()
            if path in layouts and part.shape[1:] == clean[path].shape[1:]
        }
        if same_labels and all(len(part) == rows for part in parts.values()):
            kept = self.kept(owner, with_parts(batch.input, clean), changed.input, may_move=True)
            return changed._replace(input=kept)
        # An example's own codes would be wrong for one that has become mostly another.
        for path, part in parts.items():
            check = functools.partial(_refuse_blends, owner, layouts[path], path)
            tape.call_python(check, clean[path]._array, part._array)
        return changed

    def kept(self, owner: object, clean: Any, changed: Any, may_move: bool = False) -> Any:
        """`changed`, with the symbols of `clean`. With `may_move`, deliberate edits stand."""
        if not (layouts := self._layouts(clean)):
            return changed
        before, restored, only_codes = float_parts(clean), {}, self._only_codes(clean)
        for path, part in float_parts(changed).items():
            if path in layouts and part.shape == (old := before[path]).shape:
                find = functools.partial(_to_restore, owner, layouts[path], may_move, only_codes)
                spoiled = wrap(tape.call_python(find, old._array, part._array))
                restored[path] = where(spoiled, old, part)
        return with_parts(changed, restored)

    def require_measurements(self, owner: object, input: Any) -> None:
        """Raise if the model reads the whole input as codes."""
        if self._only_codes(input):
            raise _no_measurements(owner)

    def _only_codes(self, input: Any) -> bool:
        codes = [each for each in self._layouts(input).values() if each.mask or each.codes.all()]
        return 0 < len(codes) == len(float_parts(input))

    def _layouts(self, input: Any) -> dict[_nested.Path, Layout]:
        """Those of the parts that hold symbols."""
        parts = float_parts(input).items() if self.layouts else ()
        found = {path: self.layouts.get((path, part._array.shape[1:])) for path, part in parts}
        return {path: layout for path, layout in found.items() if layout}

    def _search(self, outline: Any, *arrays: np.ndarray) -> None:
        def filled(replaced: dict[_nested.Path, Tensor]) -> Any:
            copies = (wrap(array.copy()) for array in arrays)
            input = _nested.map_leaves(lambda x: next(copies) if x is Tensor else x, outline)
            return with_parts(input, replaced)

        def around(path: _nested.Path) -> Callable[[Tensor], Any]:
            return lambda traced: filled({path: traced})

        for path, part in _searchable(filled({})).items():
            if (key := (path, part._array.shape[1:])) not in self.layouts:  # a replay comes again
                layout = find_layout(self.model, part._array, around(path))
                self.possible = self.to_watch = True
                layout = layout._replace(mask=self.masks.get(path, False))
                found = layout.mask or layout.codes.any() or layout.marks
                self.layouts[key] = layout if found else None


def _searchable(input: Any) -> dict[_nested.Path, Tensor]:
    return {path: x for path, x in float_parts(input).items() if x._array.ndim and x._array.size}


def _tensors(input: Any) -> list[Tensor]:
    return [part for part in _nested.leaves(input) if isinstance(part, Tensor)]


def _without_tensors(input: Any) -> tuple[Any, ...]:
    """The input with the class `Tensor` in place of each tensor, and then their arrays."""
    outline = _nested.map_leaves(lambda x: Tensor if isinstance(x, Tensor) else x, input)
    return outline, *(tensor._array for tensor in _tensors(input))


def guarding_marks(owners: list[Regularizer], criterion: Criterion, clean: Any) -> Criterion:
    """A criterion that raises if it looks for a mark that `owners` erased from `clean` targets.

    NaN is a mark too. Arithmetic does not erase it but spreads it, which is refused as well.
    """
    parts = [part._array for part in float_parts(clean).values()]

    def compare(test: np.ufunc, target: Any, other: Any) -> None:
        if test is not np.equal or not is_float(target) or target._node is not None:
            return
        if not (originals := [part for part in parts if part.size == target._array.size]):
            return
        mark = np.nan if other is target else exact_reads.constant_of(other)
        if mark is None or 0 <= mark <= 1:  # those are labels, or say nothing of the targets
            return
        tape.call_python(require_marks, mark, target._array, *originals)

    def require_marks(mark: float, target: np.ndarray, *originals: np.ndarray) -> None:
        count, counts = _equal(target, mark).sum(), [_equal(x, mark).sum() for x in originals]
        if np.isnan(mark) and count not in counts:
            raise ValueError(
                f"one of {owners} changes which targets are NaN, which the loss reads as missing: "
                "leave those as they are, or mix losses in place of targets"
            )
        if count < min(counts):
            raise ValueError(
                f"one of {owners} changes targets of {mark:g}, which the loss reads as a mark: "
                f"keep them with tinyreg.where(target == {mark:g}, target, changed), or mix losses "
                "in place of targets"
            )

    def guarded(output: Any, target: Any) -> Tensor:
        with exact_reads.listening(compare):
            return criterion(output, target)

    return guarded if parts else criterion


def _break_off(test: np.ufunc, first: Any, second: Any) -> None:
    if is_float(first) or is_float(second):
        raise ExactRead


def _equal(first: np.ndarray, second: Any) -> np.ndarray:
    return (first == second) | (np.isnan(first) & np.isnan(second))


def _held(layout: Layout, batch: np.ndarray) -> np.ndarray:
    held = np.broadcast_to(layout.codes | (layout.mask and is_mask(batch)), batch.shape).copy()
    for mark, places in layout.marks.items():
        held |= _equal(batch, mark) & places
    return held


def _spoiled(layout: Layout, may_move: bool, clean: np.ndarray, changed: np.ndarray) -> np.ndarray:
    differs = ~_equal(clean, changed)
    if layout.mask and is_mask(clean):
        return differs & (not (may_move and is_mask(changed)))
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
    owner: object,
    layout: Layout,
    may_move: bool,
    only_codes: bool,
    clean: np.ndarray,
    changed: np.ndarray,
) -> np.ndarray:
    if (spoiled := _spoiled(layout, may_move, clean, changed)).any() and only_codes:
        raise _no_measurements(owner)
    return spoiled


def _no_measurements(owner: object) -> InactiveError:
    return InactiveError(
        f"{owner} has nothing to act on, as the model reads all its input as codes or masks: "
        'use Dropout, or GaussianNoise(where="activations")'
    )


def _refuse_blends(
    owner: object, layout: Layout, path: _nested.Path, clean: np.ndarray, changed: np.ndarray
) -> None:
    if len(clean) == len(changed):
        wrong = _spoiled(layout, True, clean, changed)
        wrong[wrong] = ~np.isin(changed[wrong], clean)  # another example's value will do
    else:
        blended_mask = layout.mask and is_mask(clean) and not is_mask(changed)
        wrong = (changed % 1 != 0) & (layout.codes | blended_mask)
    if wrong.any():
        place = ", ".join(map(str, np.argwhere(wrong)[0, 1:]))
        raise ValueError(
            f"{owner} changes the labels or the rows, and spoils column [{place}] of the "
            f"{_nested.part_name('input', path)}, which the model reads as a code or a mark: "
            "wherever site.symbols(input) is true, take the value of one example as it is"
        )
