"""Datasets and loaders, under PyTorch's path."""

from tinyreg import _absent
from tinyreg.utils import _pytree, checkpoint, data, hooks

_absent.explain(__name__)
