"""Whether the user's code can get hold of a step's optimizer, or of a part of it.

If it cannot, no name that it uses or computes refers to the optimizer's settings. So a model
that calls `getattr(self, name)` needs no new recording when the learning rate changes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tinyreg.autograd.graph import tensor_types
from tinyreg.reach.kinds import CONTAINERS, LEAVES
from tinyreg.reach.origin import is_ours, is_users
from tinyreg.reach.walk import Step

_ROOTS = ("optimizer", "optimizer's hooks")  # a hook is called with the optimizer


class Exposure:
    """Follows a walk. A recipe's runner holds the optimizer, so the two are exposed together."""

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self._optimizer, self._runner = roots.get("optimizer"), roots.get("runner")
        self._parts, self._exposed = {id(self._runner)}, False

    def hides(self, value: Any) -> bool:
        return not self._exposed and id(value) in self._parts

    def note(self, step: Step) -> None:
        if not (self._exposed or _leads_nowhere(step.value)):
            self._exposed = self._exposes(step)

    def _exposes(self, step: Step) -> bool:
        value, inside = step.value, _is_inside(step)
        if value is self._runner:
            return step.parent is not None
        if step.earlier:
            return inside != _is_inside(step.earlier)
        if inside:
            self._parts.add(id(value))
            is_plain = isinstance(value, CONTAINERS) and not is_users(type(value))
            return not (is_plain or is_ours(value))
        if self._optimizer is None:
            return False
        # A walk visits a class once, so its patches would not be found inside the optimizer.
        if value is type(self._optimizer) or type(value) is type(self._optimizer):
            return True
        # The methods of one of tinyreg's objects may hand out what it holds.
        return is_ours(value) and getattr(value, "__dict__", {}).get("optimizer") is self._optimizer


def _leads_nowhere(value: Any) -> bool:
    """Whether sharing this with the optimizer gives no access to the rest of it."""
    if type(value) in tensor_types or value is dict:
        return True
    return isinstance(value, (*LEAVES, np.ndarray)) and not is_users(type(value))


def _is_inside(step: Step) -> bool:
    """Whether the way from the optimizer leads here. What a weight holds belongs to the model."""
    while step.parent is not None:
        step = step.parent
        if type(step.value) in tensor_types:
            return False
    return step.key in _ROOTS
