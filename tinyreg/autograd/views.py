"""Views share another tensor's memory. After an in-place edit of it, each needs a new node."""

from collections.abc import Callable
from typing import Any

from tinyreg.autograd import graph
from tinyreg.autograd.graph import Leaf, Node, Variable, wrap
from tinyreg.autograd.modes import set_grad_enabled
from tinyreg.tape.recorder import unborrowed


class View:
    """How a view was taken, so that its place in the graph can follow edits of its memory."""

    __slots__ = ("_array", "_parent", "args", "take", "time")

    def __init__(self, take: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.take, self.args = take, args[1:]
        self._parent = parent = args[0]
        self._array, self.time = parent._array, parent._version[0]

    @property
    def parent(self) -> Any:
        """The tensor to which an edit of the view is passed on."""
        return self._source()

    def _source(self) -> Any:
        """What the view was taken from. An edit such as `t_` turns that into a view of itself."""
        while self._parent._array is not self._array and self._parent._view is not None:
            if unborrowed(self._parent._array) is unborrowed(self._array):
                break
            self._parent = self._parent._view._source()
        return self._parent

    def refresh(self, tensor: Variable) -> None:
        """Bring a view, and the views that it was taken from, up to date with the last edit."""
        edited, stale = tensor._version[0], []
        while tensor._view is not None and tensor._view.time != edited:
            stale.append(tensor)
            tensor = tensor._view._source()
        while stale:
            tensor = stale.pop()
            view = tensor._view
            view.follow(tensor)
            view.time = edited

    def follow(self, tensor: Variable) -> None:
        """Take the view again, from a parent that is up to date."""
        if self.parent._node is not None:
            with set_grad_enabled(True):
                graph.move(tensor, self.take(self.parent, *self.args)._node)


def node_of(tensor: Variable) -> Node | None:
    """A tensor's place in the graph, brought up to date if it is a view."""
    if tensor._view is not None and tensor._view.time != tensor._version[0]:
        tensor._view.refresh(tensor)
    return tensor._node


def as_view(grad: Variable, as_tensors: bool) -> Any:
    """A view of a user's gradient. The engine copies views before it keeps or edits them."""
    view = grad._array.view()
    return wrap(view, node_of(grad), grad._version) if as_tensors else view


def is_leaf(tensor: Variable) -> bool:
    """Whether a tensor was made by the user, or outside the graph."""
    return node_of(tensor) is None or type(tensor._node) is Leaf
