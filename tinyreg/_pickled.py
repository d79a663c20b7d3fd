"""The one home that pickles give to inner classes and functions, wherever their files are.

Saved files depend on these names, so none may go. To rename one, list the new name and keep the
old one as an alias. The estimators' inner classes load late, so `tinyreg.sklearn` is their home.
"""

from tinyreg._ranges import Template
from tinyreg.autograd.function import Context, once_differentiable
from tinyreg.autograd.graph import Hook
from tinyreg.nn.calling import _WithOptions
from tinyreg.nn.layers.batch_norm import BatchNorm, _InstanceNorm
from tinyreg.nn.layers.convolution import Convolution
from tinyreg.nn.layers.dropout import _Dropout
from tinyreg.nn.layers.losses import _Loss, _WeightedLoss
from tinyreg.nn.parameter import _rebuild, is_lazy
from tinyreg.nn.state import IncompatibleKeys, StateDict
from tinyreg.nn.utils.reparametrize import _SpectralNorm, _WeightNorm
from tinyreg.ops.base.conversion import rebuild
from tinyreg.ops.matrix.factorizations import LinAlgError, svdvals
from tinyreg.ops.reduce.extremes import Range, Selection
from tinyreg.regularizers.runtime.hooks import Transient
from tinyreg.regularizers.tools.ensembles import Spread, Subnetworks
from tinyreg.selection.committee import Committee
from tinyreg.selection.dials import Dial, switched
from tinyreg.selection.running.runner import Runner
from tinyreg.selection.running.trials import Problem, Trial, _copy_of
from tinyreg.selection.scoring.scores import Score
from tinyreg.selection.scoring.uncertainty import HeldOut
from tinyreg.selection.search_budget import Budget
from tinyreg.selection.search_space import Space
from tinyreg.selection.splitting.folds import Fold, Splits
from tinyreg.training.arrays import Converter

__all__ = [
    "is_lazy",
    "Context",
    "once_differentiable",
    "svdvals",
    "Hook",
    "_WithOptions",
    "_rebuild",
    "IncompatibleKeys",
    "StateDict",
    "BatchNorm",
    "_InstanceNorm",
    "Convolution",
    "_Dropout",
    "_Loss",
    "_WeightedLoss",
    "_SpectralNorm",
    "_WeightNorm",
    "rebuild",
    "Range",
    "Selection",
    "LinAlgError",
    "Spread",
    "Subnetworks",
    "Transient",
    "Budget",
    "Fold",
    "Splits",
    "Runner",
    "Score",
    "Committee",
    "Space",
    "Dial",
    "Template",
    "switched",
    "Problem",
    "Trial",
    "HeldOut",
    "_copy_of",
    "Converter",
]
