"""Layers and losses as plain functions."""

from tinyreg import _absent
from tinyreg.nn.functional.activations import *
from tinyreg.nn.functional.attention import *
from tinyreg.nn.functional.axiswise import *
from tinyreg.nn.functional.binary import *
from tinyreg.nn.functional.classification import *
from tinyreg.nn.functional.convolution import *
from tinyreg.nn.functional.dropouts import *
from tinyreg.nn.functional.embeddings import *
from tinyreg.nn.functional.grids import *
from tinyreg.nn.functional.margins import *
from tinyreg.nn.functional.normalization import *
from tinyreg.nn.functional.pooling import *
from tinyreg.nn.functional.regression import *
from tinyreg.nn.functional.shuffles import *
from tinyreg.nn.functional.spatial import *
from tinyreg.nn.functional.vectors import *
from tinyreg.ops.layers.linear import linear

_absent.explain(__name__)
