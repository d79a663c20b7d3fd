"""`torchvision.transforms.v2`. One set of classes and functions serves both versions."""

from tinyreg.vision._missing import submodule_or_missing
from tinyreg.vision.transforms import *  # noqa: F403
from tinyreg.vision.transforms import functional as functional

__getattr__ = submodule_or_missing(__name__)
