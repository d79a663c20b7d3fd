"""Dropout layers. They pass their input through in eval mode."""

from tinyreg._arguments import require_fraction
from tinyreg._tensor import Tensor
from tinyreg.nn import functional as F
from tinyreg.nn.layers.function_layer import Thin

__all__ = [
    "AlphaDropout", "Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "FeatureAlphaDropout",
]  # fmt: skip


class _Dropout(Thin):
    _shown = "p= inplace="
    p: float = 0.5
    inplace: bool = False

    def __post_init__(self) -> None:
        require_fraction(self.p, "a dropout probability")


class Dropout(_Dropout):
    """Inverted dropout, with a fresh mask for each example and call."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)


class Dropout1d(_Dropout, function=F.dropout1d):
    """Drops whole channels of signals."""


class Dropout2d(_Dropout, function=F.dropout2d):
    """Drops whole channels of images."""


class Dropout3d(_Dropout, function=F.dropout3d):
    """Drops whole channels of volumes."""


class AlphaDropout(_Dropout, function=F.alpha_dropout):
    """Dropout that keeps mean 0 and variance 1, for SELU networks."""


class FeatureAlphaDropout(_Dropout, function=F.feature_alpha_dropout):
    """`AlphaDropout` of whole channels."""
