"""The graph, the engine that walks it, and the ways to extend and check it."""

from typing import TYPE_CHECKING

from tinyreg import _absent
from tinyreg.autograd import modes as grad_mode
from tinyreg.autograd import profiler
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
from tinyreg.autograd.stubs import Variable, detect_anomaly, set_detect_anomaly

if TYPE_CHECKING:  # it needs the ops, so `tinyreg` imports it after them
    from tinyreg.autograd import functional

_absent.explain(__name__, file_per_class=True)
