"""PyTorch's name for what registering a hook returns."""

from tinyreg.autograd.graph import Hook as RemovableHandle

__all__ = ["RemovableHandle"]
