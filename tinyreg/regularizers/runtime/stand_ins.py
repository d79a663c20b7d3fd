"""Lets one tensor take the place of another, wherever the model refers to it."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from tinyreg._tensor import Tensor


class StandIns:
    """No memory is edited, so an interruption cannot leave noise in a weight."""

    def __init__(self) -> None:
        self._originals: list[tuple[Tensor, Any, Any, Any]] = []

    @contextlib.contextmanager
    def using(self, pairs: Iterable[tuple[Tensor, Tensor]]) -> Iterator[None]:
        """Let the first tensor of each pair be the second. A graph made meanwhile stays valid."""
        depth = len(self._originals)
        try:
            for old, new in pairs:
                self._originals.append((old, old._array, old._node, old._version))
                old._array, old._node, old._version = new._array, new._node, new._version
            yield
        finally:
            self.undo(depth)

    def undo(self, depth: int = 0) -> None:
        """Undo all but the first `depth` substitutions."""
        while len(self._originals) > depth:
            tensor, *fields = self._originals[-1]
            tensor._array, tensor._node, tensor._version = fields
            self._originals.pop()  # last, so that an interrupted undo can be done again
