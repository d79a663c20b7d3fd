"""`torchvision.transforms`."""

from tinyreg.transforms import *
from tinyreg.vision._missing import submodule_or_missing

__getattr__ = submodule_or_missing(__name__)
