"""The graph, the engine that walks it, and the ways to extend and check it."""

from tinyreg.autograd.checks import GradcheckError, gradcheck, gradgradcheck
from tinyreg.autograd.engine import backward, grad
from tinyreg.autograd.function import Function
from tinyreg.autograd.modes import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
)
