"""What users' own distributions need, under PyTorch's path."""

from tinyreg import _absent
from tinyreg.distributions.distribution import broadcast_all

__all__ = ["broadcast_all"]

_absent.explain(__name__)
