"""`torchvision.transforms.v2`."""

from tinyreg.transforms import *  # noqa: F403
