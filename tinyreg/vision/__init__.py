"""torchvision's data sets, transforms and image grids. Each is loaded on first use."""

from tinyreg.vision._missing import submodule_or_missing

__version__ = "0.28.0"  # the release of torchvision that goes with the PyTorch that tinyreg follows
__getattr__ = submodule_or_missing(__name__)
