"""Special functions, under the names that SciPy and PyTorch give them."""

from tinyreg import _absent
from tinyreg.ops.elementwise.special import log_ndtr, ndtr
from tinyreg.ops.public import (
    digamma,
    erf,
    erfc,
    erfinv,
    exp2,
    expm1,
    log1p,
    log_softmax,
    logit,
    logsumexp,
    softmax,
    xlogy,
)
from tinyreg.ops.public import lgamma as gammaln
from tinyreg.ops.public import sigmoid as expit

__all__ = [
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "exp2",
    "expit",
    "expm1",
    "gammaln",
    "log1p",
    "log_ndtr",
    "log_softmax",
    "logit",
    "logsumexp",
    "ndtr",
    "softmax",
    "xlogy",
]

_absent.explain(__name__)
