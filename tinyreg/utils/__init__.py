"""Datasets and loaders, under PyTorch's path."""

from tinyreg.utils import data
