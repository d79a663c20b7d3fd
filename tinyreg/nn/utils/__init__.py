"""Tools for a model's parameters and gradients."""

from tinyreg.nn.utils import rnn
