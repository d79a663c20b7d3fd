"""Regularizers: each is one item in a list, for `fit` or for `attach`."""

from tinyreg._ranges import Between
from tinyreg.regularizers.catalogue.activations import ActivationL1, ActivationL2, ActivationPenalty
from tinyreg.regularizers.catalogue.augmentation import Augment
from tinyreg.regularizers.catalogue.averaging import EMA, SWA
from tinyreg.regularizers.catalogue.clipping import ClipGradients
from tinyreg.regularizers.catalogue.consistency import Consistency, RDrop, VirtualAdversarial
from tinyreg.regularizers.catalogue.constraints import MagnitudePruning, MaxNorm, MaxSpectralNorm
from tinyreg.regularizers.catalogue.dropout import (
    ChannelDropout,
    DropConnect,
    Dropout,
    StochasticDepth,
)
from tinyreg.regularizers.catalogue.gradients import SAM, Adversarial, InputGradientPenalty
from tinyreg.regularizers.catalogue.mixing import CutMix, Mixup
from tinyreg.regularizers.catalogue.noise import GaussianNoise
from tinyreg.regularizers.catalogue.penalties import L1, L2, L2SP, Orthogonality, Penalty
from tinyreg.regularizers.catalogue.proximal import ElasticNet, GroupLasso, ProximalL1, WeightDecay
from tinyreg.regularizers.catalogue.stopping import EarlyStopping
from tinyreg.regularizers.catalogue.targets import ConfidencePenalty, LabelSmoothing
from tinyreg.regularizers.inputs import float_parts, with_parts
from tinyreg.regularizers.protocol import Batch, Compose, InactiveError, Pass, Regularizer
from tinyreg.regularizers.runtime.attachment import Attachment, attach
from tinyreg.regularizers.settings import UpTo
from tinyreg.regularizers.site import Site
from tinyreg.regularizers.tools.check import CheckError, check
from tinyreg.regularizers.tools.conventions import strength_from, strength_to
from tinyreg.regularizers.tools.ensembles import (
    classic_to_inverted,
    inverted_to_classic,
    monte_carlo,
    subnetworks,
)
