"""Augmentation of images, signals and text. The image transforms have torchvision's names."""

from tinyreg.transforms.base import *
from tinyreg.transforms.containers import *
from tinyreg.transforms.windows import *
