"""Modules, layers and losses."""

from tinyreg import _absent
from tinyreg.nn import common_types, functional, init, parallel, parameter, utils
from tinyreg.nn.layers.activations import *
from tinyreg.nn.layers.attention import *
from tinyreg.nn.layers.batch_norm import *
from tinyreg.nn.layers.cells import *
from tinyreg.nn.layers.containers import *
from tinyreg.nn.layers.convolution import *
from tinyreg.nn.layers.dropout import *
from tinyreg.nn.layers.embedding import *
from tinyreg.nn.layers.linear import *
from tinyreg.nn.layers.losses import *
from tinyreg.nn.layers.normalization import *
from tinyreg.nn.layers.pooling import *
from tinyreg.nn.layers.recurrent import *
from tinyreg.nn.layers.spatial import *
from tinyreg.nn.layers.transformer import *
from tinyreg.nn.layers.transformer_layers import *
from tinyreg.nn.module import Module
from tinyreg.nn.parameter import Buffer, Parameter, UninitializedParameter

# isort: split
from tinyreg.nn import modules  # last, since it repeats the names above

_absent.explain(__name__)
