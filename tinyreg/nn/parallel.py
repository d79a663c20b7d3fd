"""PyTorch's path to `DataParallel`. What needs several devices is a placeholder."""

from tinyreg import _absent
from tinyreg.nn.layers.containers import DataParallel

__all__ = ["DataParallel"]

_absent.explain(__name__)
