"""Regularizers: each is one item in a list, for `fit` or for `attach`."""

from tinyreg.regularizers.attachment import Attachment, attach
from tinyreg.regularizers.batches import Augment
from tinyreg.regularizers.noise import Dropout
from tinyreg.regularizers.penalties import L1, L2, Penalty
from tinyreg.regularizers.protocol import Batch, Compose, Pass, Regularizer
from tinyreg.regularizers.site import Site
from tinyreg.regularizers.steps import ProximalL1, WeightDecay
from tinyreg.regularizers.stopping import EarlyStopping
