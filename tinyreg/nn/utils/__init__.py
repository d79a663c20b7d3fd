"""Tools for a model's parameters and gradients."""

from tinyreg import _absent
from tinyreg.nn.utils import parametrizations, parametrize, prune, rnn
from tinyreg.nn.utils.clip_grad import (
    clip_grad_norm_,
    clip_grad_value_,
    clip_grads_with_norm_,
    get_total_norm,
)
from tinyreg.nn.utils.convert_parameters import parameters_to_vector, vector_to_parameters
from tinyreg.nn.utils.reparametrize import (
    remove_spectral_norm,
    remove_weight_norm,
    spectral_norm,
    weight_norm,
)

clip_grad_norm = clip_grad_norm_  # the name in many published scripts

_absent.explain(__name__)
