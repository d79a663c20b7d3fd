"""Forward passes with other values in the place of weights, and passes that repeat the last."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.nn import Module
from tinyreg.ops import streams


class Passes:
    """Nothing here edits a weight's memory, so no interruption can leave noise in it."""

    def __init__(self, model: Module) -> None:
        self.model = model
        self.repeating = False
        self._originals: list[tuple[Tensor, Any, Any, Any]] = []

    @contextlib.contextmanager
    def substituting(self, pairs: Iterable[tuple[Tensor, Tensor]]) -> Iterator[None]:
        """Let the first tensor of each pair be the second. A graph made meanwhile stays valid."""
        depth = len(self._originals)
        try:
            for old, new in pairs:
                self._originals.append((old, old._array, old._node, old._version))
                old._array, old._node, old._version = new._array, new._node, new._version
            yield
        finally:
            self.unwind(depth)

    def unwind(self, depth: int = 0) -> None:
        """Undo the substitutions beyond the first `depth`."""
        while len(self._originals) > depth:
            tensor, *fields = self._originals[-1]
            tensor._array, tensor._node, tensor._version = fields
            self._originals.pop()  # last, so that an interrupted undo can be done again

    def mark(self, generators: Iterable[streams.Generator]) -> list[tuple[Any, Any]]:
        """Where the random streams stand, for `again`."""
        return [(g.state, tape.copy(g.state)) for g in (streams.current.generator, *generators)]

    @contextlib.contextmanager
    def again(self, mark: list[tuple[Any, Any]]) -> Iterator[None]:
        """For a pass that draws what was drawn after `mark`, and updates copies of the buffers."""
        for state, position in mark:
            tape.assign(state, position)
        copies = [(b, wrap(tape.copy(b._array), b._node)) for b in self.model.buffers()]
        try:
            self.repeating = True
            with self.substituting(copies):
                yield
        finally:
            self.repeating = False
