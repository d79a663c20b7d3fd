"""PyTorch's names for taking nested tuples, lists and dicts apart and putting them together."""

from collections.abc import Callable, Iterable
from typing import Any

from tinyreg import _absent, _nested


def tree_flatten(tree: Any) -> tuple[list[Any], Any]:
    """The leaves, and the structure that `tree_unflatten` needs."""
    return _nested.leaves(tree), _nested.layout(tree)


def tree_unflatten(leaves: Iterable[Any], treespec: Any) -> Any:
    """The reverse of `tree_flatten`."""
    leaves, needed = list(leaves), len(_nested.leaves(treespec))
    if len(leaves) != needed:
        raise ValueError(f"the structure holds {needed} leaves, not {len(leaves)}")
    return _nested.rebuild(treespec, leaves)


def tree_map(func: Callable[..., Any], tree: Any, *rests: Any) -> Any:
    """Call a function on the matching leaves of the trees, and nest the results alike."""
    return _nested.map_leaves(func, tree, *rests)


_absent.explain(__name__)
