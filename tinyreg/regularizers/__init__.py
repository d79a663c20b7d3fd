"""Regularizers: each is one item in a list, for `fit` or for `attach`."""

from tinyreg.regularizers.activations import ActivationL1, ActivationL2, ActivationPenalty
from tinyreg.regularizers.attachment import Attachment, attach
from tinyreg.regularizers.averaging import EMA, SWA
from tinyreg.regularizers.batches import Augment, CutMix, Mixup
from tinyreg.regularizers.checking import CheckError, check
from tinyreg.regularizers.constraints import MagnitudePruning, MaxNorm, MaxSpectralNorm
from tinyreg.regularizers.conventions import strength_from, strength_to
from tinyreg.regularizers.ensembles import (
    classic_to_inverted,
    inverted_to_classic,
    monte_carlo,
    subnetworks,
)
from tinyreg.regularizers.gradients import SAM, Adversarial, InputGradientPenalty
from tinyreg.regularizers.noise import (
    ChannelDropout,
    DropConnect,
    Dropout,
    GaussianNoise,
    StochasticDepth,
)
from tinyreg.regularizers.penalties import L1, L2, L2SP, Orthogonality, Penalty
from tinyreg.regularizers.protocol import Batch, Compose, InactiveError, Pass, Regularizer
from tinyreg.regularizers.settings import UpTo
from tinyreg.regularizers.site import Site
from tinyreg.regularizers.steps import ElasticNet, GroupLasso, ProximalL1, WeightDecay
from tinyreg.regularizers.stopping import EarlyStopping
from tinyreg.regularizers.targets import ConfidencePenalty, LabelSmoothing
