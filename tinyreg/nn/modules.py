"""The layers under the paths that PyTorch files them by, such as `nn.modules.conv.Conv2d`."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from tinyreg import _absent
from tinyreg.nn import *  # noqa: F403
from tinyreg.nn.layers import batch_norm as _batch_norm
from tinyreg.nn.layers import convolution as _convolution
from tinyreg.nn.layers import dropout as _dropout
from tinyreg.nn.layers import losses as _losses


def _repeater(count: int) -> Callable[[Any], tuple[Any, ...]]:
    """A function that makes a tuple of `count` from one value, and leaves several as they are."""
    return lambda value: tuple(value) if isinstance(value, Iterable) else (value,) * count


# These are private in PyTorch, but scripts use them all the same.
_BatchNorm, _InstanceNorm = _batch_norm.BatchNorm, _batch_norm._InstanceNorm
_ConvNd, _DropoutNd = _convolution.Convolution, _dropout._Dropout
_Loss, _WeightedLoss = _losses._Loss, _losses._WeightedLoss
_single, _pair, _triple = _repeater(1), _repeater(2), _repeater(3)

# This one module stands for each of PyTorch's files.
_this: Any = sys.modules[__name__]
activation = batchnorm = container = conv = distance = dropout = flatten = instancenorm = _this
linear = loss = module = normalization = padding = pooling = rnn = sparse = transformer = _this
upsampling = utils = _this

_absent.explain(__name__)
