"""Mixed precision, switched off: tensors keep their dtypes, so no loss needs scaling."""

import contextlib
import warnings
from typing import Any

from tinyreg import tape


class _Bfloat16:
    """A name to hand to `autocast`. No tensor can have this dtype."""

    def __repr__(self) -> str:
        return "torch.bfloat16"


bfloat16 = _Bfloat16()


class autocast(contextlib.ContextDecorator):
    """A block or decorated function that runs in full precision all the same."""

    def __init__(
        self, device_type: str, dtype: Any = None, enabled: bool = True, cache_enabled: Any = None
    ) -> None:
        if enabled:
            tape.prevent_replay("gives a warning", unless_promised=True)
            warnings.warn("tinyreg has no mixed precision, so autocast is off", stacklevel=2)

    def __enter__(self) -> "autocast":
        return self

    def __exit__(self, *exception: object) -> None:
        pass


def cuda_autocast(enabled: bool = True, dtype: Any = None, cache_enabled: bool = True) -> autocast:
    """`autocast("cuda")`."""
    return autocast("cuda", dtype, enabled, cache_enabled)


class GradScaler:
    """A disabled scaler, as PyTorch's is without a GPU: it passes losses and steps through."""

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled:
            warnings.warn("tinyreg has no mixed precision, so GradScaler is off", stacklevel=2)

    def scale(self, outputs: Any) -> Any:
        """The loss as it is."""
        return outputs

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Call `optimizer.step`."""
        return optimizer.step(*args, **kwargs)

    def unscale_(self, optimizer: Any) -> None:
        """The gradients are unscaled already."""

    def update(self, new_scale: Any = None) -> None:
        """The scale stays 1."""

    def get_scale(self) -> float:
        """Always 1."""
        return 1.0

    def is_enabled(self) -> bool:
        """Always False."""
        return False

    def state_dict(self) -> dict[str, Any]:
        """An empty dict."""
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """A disabled scaler has no state to restore."""
