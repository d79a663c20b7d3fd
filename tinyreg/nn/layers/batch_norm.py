"""Normalization layers that can keep running statistics: batch norm and instance norm."""

from typing import Any

from tinyreg._arguments import checks_flags
from tinyreg._tensor import Tensor
from tinyreg.nn import functional as F
from tinyreg.nn.functional.normalization import counted_batch_norm
from tinyreg.nn.layers.normalization import Normalization
from tinyreg.nn.lazy import Lazy
from tinyreg.ops.base.creation import ones, zeros
from tinyreg.ops.base.dtypes import int64, require_tensor

__all__ = [
    "BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "InstanceNorm1d", "InstanceNorm2d",
    "InstanceNorm3d", "LazyBatchNorm1d", "LazyBatchNorm2d", "SyncBatchNorm",
]  # fmt: skip


class _Tracking(Normalization):
    """A layer that can keep running statistics of its channels."""

    _shown = "num_features eps= momentum= affine= bias= track_running_stats="
    _ranks: tuple[int, ...]  # how many dimensions an input may have

    @checks_flags
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        buffers = {
            "running_mean": zeros(num_features, dtype=dtype, device=device),
            "running_var": ones(num_features, dtype=dtype),
            "num_batches_tracked": zeros((), dtype=int64),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer if track_running_stats else None)
        self._create((num_features,), affine, bias, device=device, dtype=dtype)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        """Forget the running statistics, and set the weight to 1 and the bias to 0."""
        self.reset_running_stats()
        super().reset_parameters()

    def _check_rank(self, input: Tensor) -> None:
        if require_tensor(input)._array.ndim not in self._ranks:
            ranks = " or ".join(f"{rank}D" for rank in self._ranks)
            raise ValueError(
                f"{type(self).__name__} expected {ranks} input, not shape {input._array.shape}"
            )


class BatchNorm(_Tracking):
    """The base of the layers that standardize each channel over a batch.

    Evaluation uses running statistics. With `momentum=None` they are the mean over all batches.
    """

    def forward(self, input: Tensor) -> Tensor:
        self._check_rank(input)
        frozen = self.training and not self.track_running_stats
        return counted_batch_norm(
            input,
            (None, None) if frozen else (self.running_mean, self.running_var),
            self.weight,
            self.bias,
            self.training or self.running_mean is None,
            self.momentum,
            self.eps,
            self.num_batches_tracked,
        )


class BatchNorm1d(BatchNorm):
    """Batch norm of (N, C) or (N, C, L)."""

    _ranks = (2, 3)


class BatchNorm2d(BatchNorm):
    """Batch norm of (N, C, H, W)."""

    _ranks = (4,)


class BatchNorm3d(BatchNorm):
    """Batch norm of (N, C, D, H, W)."""

    _ranks = (5,)


class SyncBatchNorm(BatchNorm):
    """Batch norm for inputs of any rank. With one process, there is nothing to synchronize."""

    _ranks = (2, 3, 4, 5)


class LazyBatchNorm1d(Lazy, BatchNorm1d):
    """A `BatchNorm1d` that takes `num_features` from its first input."""

    _input_dim = 1


class LazyBatchNorm2d(Lazy, BatchNorm2d):
    """A `BatchNorm2d` that takes `num_features` from its first input."""

    _input_dim = 1


class _InstanceNorm(_Tracking):
    @checks_flags
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = (eps, momentum, affine, track_running_stats, device, dtype)
        super().__init__(num_features, *settings, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        self._check_rank(input)
        unbatched = input.ndim == self._ranks[0]
        tensors = (self.running_mean, self.running_var, self.weight, self.bias)
        measured = self.training or not self.track_running_stats
        batch = input[None] if unbatched else input
        output = F.instance_norm(batch, *tensors, measured, self.momentum or 0.0, self.eps)
        return output[0] if unbatched else output


class InstanceNorm1d(_InstanceNorm):
    """Standardizes each channel of each example of (N, C, L) or (C, L)."""

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Standardizes each channel of each example of (N, C, H, W) or (C, H, W)."""

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Standardizes each channel of each example of (N, C, D, H, W) or (C, D, H, W)."""

    _ranks = (4, 5)
