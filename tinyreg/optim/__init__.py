"""Optimizers and learning-rate schedulers."""

from tinyreg import _absent
from tinyreg.optim import lr_scheduler, swa_utils
from tinyreg.optim.adam import Adam, AdamW, NAdam, RAdam, SparseAdam
from tinyreg.optim.adaptive import Adadelta, Adagrad, Adamax, RMSprop, Rprop
from tinyreg.optim.lbfgs import LBFGS
from tinyreg.optim.optimizer import Optimizer, StepSize
from tinyreg.optim.sgd import ASGD, SGD

_absent.explain(__name__, file_per_class=True)
