"""Augmentation of images, signals and text. The image transforms have torchvision's names."""

from tinyreg import _absent
from tinyreg.transforms.base import *
from tinyreg.transforms.boxes import *
from tinyreg.transforms.containers import *
from tinyreg.transforms.elastic import *
from tinyreg.transforms.filters import *
from tinyreg.transforms.interpolation import *
from tinyreg.transforms.lexicon import *
from tinyreg.transforms.text import *
from tinyreg.transforms.values import *
from tinyreg.transforms.warps import *
from tinyreg.transforms.windows import *

_absent.explain(__name__)
