"""`torchvision.transforms`: those of `tinyreg.transforms`, and the rest that scripts use."""

import sys

from tinyreg.serialization import homes
from tinyreg.transforms import *
from tinyreg.vision._missing import submodule_or_missing
from tinyreg.vision.transforms.automatic import *
from tinyreg.vision.transforms.choices import *
from tinyreg.vision.transforms.conversions import *
from tinyreg.vision.transforms.mixing import *
from tinyreg.vision.transforms.projective import *
from tinyreg.vision.transforms.tones import *

__getattr__ = submodule_or_missing(__name__)
homes.publish(sys.modules[__name__])
transforms = autoaugment = sys.modules[__name__]  # torchvision's files, which scripts import from
