"""Optimizers and learning-rate schedulers."""

from tinyreg.optim import lr_scheduler
from tinyreg.optim.adam import Adam, AdamW, NAdam, RAdam
from tinyreg.optim.adaptive import Adadelta, Adagrad, Adamax, RMSprop
from tinyreg.optim.lbfgs import LBFGS
from tinyreg.optim.optimizer import Optimizer
from tinyreg.optim.plain import ASGD, SparseAdam
from tinyreg.optim.sgd import SGD
