"""Optimizers and learning-rate schedulers."""

from tinyreg.optim.adam import Adam, AdamW
from tinyreg.optim.optimizer import Optimizer
from tinyreg.optim.sgd import SGD
