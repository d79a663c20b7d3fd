"""`fit`, `evaluate` and `predict`."""

from tinyreg.training.evaluation import evaluate, predict
from tinyreg.training.fitting import fit
from tinyreg.training.history import History
from tinyreg.training.run import DivergenceError
