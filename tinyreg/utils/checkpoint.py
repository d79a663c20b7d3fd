"""Activation checkpointing, which tinyreg accepts without effect."""

from collections.abc import Callable
from typing import Any

from tinyreg import _absent


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """Call the function. Its activations are kept and not recomputed, so no memory is saved."""
    return function(*args, **kwargs)


_absent.explain(__name__)
