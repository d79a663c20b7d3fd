"""Losses and distances as modules. The functions of `nn.functional` say more."""

from collections.abc import Callable
from dataclasses import KW_ONLY, InitVar

from tinyreg._tensor import Tensor
from tinyreg.nn import functional as F
from tinyreg.nn.functional.reduction import Flag, chosen
from tinyreg.nn.layers.function_layer import Thin

__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "CosineEmbeddingLoss", "CosineSimilarity", "CrossEntropyLoss",
    "GaussianNLLLoss", "HingeEmbeddingLoss", "HuberLoss", "KLDivLoss", "L1Loss", "MSELoss",
    "MarginRankingLoss", "MultiLabelMarginLoss", "MultiLabelSoftMarginLoss", "MultiMarginLoss",
    "NLLLoss", "PairwiseDistance", "PoissonNLLLoss", "SmoothL1Loss", "SoftMarginLoss",
    "TripletMarginLoss", "TripletMarginWithDistanceLoss",
]  # fmt: skip


class _Loss(Thin):
    """The base of every loss. Each built-in one replaces this constructor with its own fields."""

    def __init__(
        self, size_average: Flag = None, reduce: Flag = None, reduction: str = "mean"
    ) -> None:
        self.reduction = reduction
        _Loss.__post_init__(self, size_average, reduce)

    def __post_init__(self, size_average: Flag = None, reduce: Flag = None) -> None:
        if size_average is not None or reduce is not None:
            self.reduction = chosen("mean", size_average, reduce)
        for name in ("weight", "pos_weight"):
            if name in self._settings:
                self.register_buffer(name, vars(self).pop(name, None))


class _PlainLoss(_Loss):
    size_average: InitVar[Flag] = None
    reduce: InitVar[Flag] = None
    reduction: str = "mean"


class _WeightedLoss(_Loss):
    weight: Tensor | None = None
    size_average: InitVar[Flag] = None
    reduce: InitVar[Flag] = None
    reduction: str = "mean"


class _MarginLoss(_Loss):
    margin: float = 0.0
    size_average: InitVar[Flag] = None
    reduce: InitVar[Flag] = None
    reduction: str = "mean"


class _ClassLoss(_Loss):
    weight: Tensor | None = None
    size_average: InitVar[Flag] = None
    ignore_index: int = -100
    reduce: InitVar[Flag] = None
    reduction: str = "mean"


class CrossEntropyLoss(_ClassLoss, function=F.cross_entropy):
    """The cross-entropy of logits and class indices or probabilities."""

    label_smoothing: float = 0.0

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        weight, ignored, smoothing = self.weight, self.ignore_index, self.label_smoothing
        return F.cross_entropy(
            input, target, weight, None, ignored, None, self.reduction, smoothing
        )


class NLLLoss(_ClassLoss, function=F.nll_loss):
    """The cross-entropy of log-probabilities and class indices."""


class KLDivLoss(_PlainLoss, function=F.kl_div):
    """The divergence of log-probabilities from target probabilities."""

    log_target: bool = False


class BCELoss(_WeightedLoss, function=F.binary_cross_entropy):
    """The binary cross-entropy of probabilities."""


class BCEWithLogitsLoss(_WeightedLoss, function=F.binary_cross_entropy_with_logits):
    """The binary cross-entropy of logits."""

    pos_weight: Tensor | None = None


class SoftMarginLoss(_PlainLoss, function=F.soft_margin_loss):
    """The logistic loss for targets of ±1."""


class MultiLabelSoftMarginLoss(_WeightedLoss, function=F.multilabel_soft_margin_loss):
    """The binary cross-entropy of logits, averaged over each example's labels."""


class MSELoss(_PlainLoss, function=F.mse_loss):
    """The squared error."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(input, target, None, None, self.reduction)


class L1Loss(_PlainLoss, function=F.l1_loss):
    """The absolute error."""


class SmoothL1Loss(_PlainLoss, function=F.smooth_l1_loss):
    """The absolute error, rounded off below `beta`."""

    beta: float = 1.0


class HuberLoss(_Loss, function=F.huber_loss):
    """Half the squared error up to `delta`, and a straight line beyond."""

    reduction: str = "mean"
    delta: float = 1.0


class PoissonNLLLoss(_Loss, function=F.poisson_nll_loss):
    """The negative log-likelihood of counts."""

    log_input: bool = True
    full: bool = False
    size_average: InitVar[Flag] = None
    eps: float = 1e-8
    reduce: InitVar[Flag] = None
    reduction: str = "mean"


class GaussianNLLLoss(_Loss, function=F.gaussian_nll_loss):
    """The negative log-likelihood of (input, target, var) under a normal distribution."""

    _: KW_ONLY
    full: bool = False
    eps: float = 1e-6
    reduction: str = "mean"


class MarginRankingLoss(_MarginLoss, function=F.margin_ranking_loss):
    """A hinge on the order of two scores."""


class HingeEmbeddingLoss(_MarginLoss, function=F.hinge_embedding_loss):
    """Shrinks the distances of like pairs, and widens the others to the margin."""

    margin: float = 1.0


class CosineEmbeddingLoss(_MarginLoss, function=F.cosine_embedding_loss):
    """Aligns like pairs of vectors, and turns the others apart."""


class MultiMarginLoss(_Loss, function=F.multi_margin_loss):
    """The hinge loss over classes."""

    p: int = 1
    margin: float = 1.0
    weight: Tensor | None = None
    size_average: InitVar[Flag] = None
    reduce: InitVar[Flag] = None
    reduction: str = "mean"


class MultiLabelMarginLoss(_PlainLoss, function=F.multilabel_margin_loss):
    """The hinge loss for several labels to an example."""


class TripletMarginLoss(_Loss, function=F.triplet_margin_loss):
    """Keeps an anchor nearer to its positive than to its negative."""

    margin: float = 1.0
    p: float = 2.0
    eps: float = 1e-6
    swap: bool = False
    size_average: InitVar[Flag] = None
    reduce: InitVar[Flag] = None
    reduction: str = "mean"


class TripletMarginWithDistanceLoss(_Loss, function=F.triplet_margin_with_distance_loss):
    """`TripletMarginLoss` with a distance of one's own."""

    _: KW_ONLY
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None
    margin: float = 1.0
    swap: bool = False
    reduction: str = "mean"


class CosineSimilarity(Thin, function=F.cosine_similarity):
    """The cosine of the angle between vectors along `dim`."""

    dim: int = 1
    eps: float = 1e-8


class PairwiseDistance(Thin, function=F.pairwise_distance):
    """The distance between vectors along the last dimension."""

    p: float = 2.0
    eps: float = 1e-6
    keepdim: bool = False
