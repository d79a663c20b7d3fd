"""Notices when anything that a walk reached has been replaced."""

from itertools import chain
from operator import is_

from tinyreg.reach.kinds import SCALARS
from tinyreg.reach.origin import same_members
from tinyreg.reach.walk import Walk


class Snapshot:
    """What each place that a walk reads holds now. The contents of arrays are no part of it."""

    def __init__(self, walk: Walk) -> None:
        for _ in walk:
            pass
        self._tables, self._namespaces = walk.tables, list(walk.namespaces.values())
        self._values = list(chain.from_iterable(self._tables))
        self._members = list(chain.from_iterable(self._namespaces))

    def holds(self) -> bool:
        """Whether nothing has changed."""
        values = list(chain.from_iterable(self._tables))
        return (
            len(values) == len(self._values)
            and (all(map(is_, values, self._values)) or all(map(_same, values, self._values)))
            and same_members(self._members, list(chain.from_iterable(self._namespaces)))
        )


def _same(a: object, b: object) -> bool:
    return a is b or (type(a) is type(b) and type(a) in SCALARS and a == b)
