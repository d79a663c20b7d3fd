"""Finds out which values of its input a model reads as symbols, by running it on a clean batch."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tinyreg import _nested
from tinyreg._tensor import Tensor
from tinyreg.autograd import enable_grad, grad
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.views import node_of
from tinyreg.nn import Module, Parameter
from tinyreg.nn.modes import evaluation_mode
from tinyreg.nn.parameter import is_lazy
from tinyreg.ops.base import exact_reads
from tinyreg.ops.random import streams
from tinyreg.regularizers import snapshots
from tinyreg.regularizers.inputs import is_float
from tinyreg.regularizers.runtime.origins import leaves_behind


class Layout(NamedTuple):
    """Where symbols lie. Each mask has the shape of one example.

    codes: the places where every value is a symbol, as the categories in `x[:, 0].long()`.
    marks: the places where one value is a symbol, by that value, as the -1 in `x == -1`.
    mask: whether all values are symbols, in each batch where they are those of a mask.
    """

    codes: np.ndarray
    marks: dict[float, np.ndarray]
    mask: bool = False


def find_layout(model: Module, batch: np.ndarray, inputs_with: Callable[[Tensor], Any]) -> Layout:
    """Trace each comparison and conversion to integers back to the columns that it reads.

    `inputs_with` gives all the model's inputs, with a tensor in the place of `batch`.
    """
    tracer = _Tracer(batch)
    # Frozen weights get gradients for now, so that the graph shows which values depend on them.
    frozen = [p for p in model.parameters() if p._node is None and is_float(p) and not is_lazy(p)]
    with contextlib.ExitStack() as stack:
        for weight in frozen:
            stack.callback(weight.requires_grad_().requires_grad_, False)
        stack.enter_context(streams.drawing_from(streams.Generator()))
        stack.enter_context(snapshots.preserved(model))
        stack.enter_context(evaluation_mode(model))
        # What was read before a failure still counts. The real pass reports the user's own errors.
        with enable_grad(), exact_reads.listening(tracer.note), contextlib.suppress(Exception):
            _nested.call(model, inputs_with(tracer.input.clone()))
    return tracer.layout


class _Tracer:
    def __init__(self, batch: np.ndarray) -> None:
        self.batch, self.input = batch, wrap(batch.copy()).requires_grad_()
        self.layout = Layout(np.zeros(batch.shape[1:], bool), {})

    def note(self, test: np.ufunc, first: Any, second: Any) -> None:
        for value, other in ((first, second), (second, first)):
            if not is_float(value) or not value._array.size or _is_learned(value):
                continue
            if other is value:  # `x != x` tests for NaN
                self._note_marks(value, np.nan, np.equal)
            elif other is not None and (constant := exact_reads.constant_of(other)) is not None:
                self._note_marks(value, constant, test)
            elif test in (np.trunc, np.equal):
                self._note_codes(value)

    def _note_codes(self, value: Tensor) -> None:
        """A value with fractions is a measurement that the model sorts into bins."""
        array = value._array
        half = (array % 1 == 0.5).all()  # adding a half is a way to round
        whole = half | np.isclose(array, array.round(), 1e-5, 1e-4)  # codes may have been rescaled
        codes = self._sources(value, whole).any(0) & ~self._sources(value, ~whole).any(0)
        self.layout.codes[...] |= codes

    def _note_marks(self, value: Tensor, constant: float, test: np.ufunc) -> None:
        array, marks = value._array, {constant}
        sides = [] if test is np.equal else [array < constant, array > constant]
        for hits in (array == constant, *sides):  # all that `x < 0` finds may be one value
            found = self.batch[self._sources(value, hits)]
            if len(found) > 1 and (found == found[0]).all():
                marks.add(float(found[0]))
        read = self._sources(value, np.ones(array.shape, bool)).any(0)
        for mark in marks if read.any() else ():
            # `abs` has no slope at 0, which hides the places where all examples are padded.
            hidden = (self.batch == mark).all(0) & (array.size < read.sum() * len(self.batch))
            self.layout.marks[mark] = self.layout.marks.get(mark, False) | read | hidden

    def _sources(self, value: Tensor, chosen: np.ndarray) -> np.ndarray:
        """Which values of the batch the chosen ones of `value` come from."""
        sources, array = np.zeros(self.batch.shape, bool), value._array
        if node_of(value) is not None and (self._slopes(value, np.ones(array.shape, bool))).any():
            return self._slopes(value, chosen)
        # `detach` and `no_grad` leave no slope to follow, but the columns can still be recognized.
        rows = len(self.batch)
        if array.shape[:1] == (rows,):
            picks = {
                column.tobytes(): picked
                for column, picked in zip(_columns(array), _columns(chosen), strict=True)
            }
            for place, column in enumerate(_columns(self.batch.astype(array.dtype))):
                sources.reshape(rows, -1)[:, place] = picks.get(column.tobytes(), False)
        return sources

    def _slopes(self, value: Tensor, chosen: np.ndarray) -> np.ndarray:
        seed = wrap(np.asarray(chosen, value._array.dtype))
        (slope,) = grad(value, self.input, seed, retain_graph=True, materialize_grads=True)
        return slope._array != 0


def _columns(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), -1).T


def _is_learned(value: Tensor) -> bool:
    return any(isinstance(leaf, Parameter) for leaf in leaves_behind([node_of(value)]))
