import numpy as np

from tests.table.rows import Row, any_shape, below, normal, positive, probability, sized

REDUCTIONS = ("mean", "sum", "none")


def signs(random, shape):
    return random.choice([-1, 1], shape)


def label_lists(random, shape):
    return np.where(random.random(shape) < 0.3, -1, random.integers(3, size=shape))


def loss(name, shapes, *values, weights=(), note="", **options):
    """A loss under every reduction. Its last inputs are the constants named in `weights`."""

    def call(T, *tensors):
        inputs, settings = tensors[: len(tensors) - len(weights)], dict(options)
        for key, marks in zip(weights, tensors[len(inputs) :], strict=True):
            settings[key] = (marks + 1).to(inputs[0].dtype) / 2
        reductions = [settings.pop("reduction")] if "reduction" in settings else REDUCTIONS
        return [getattr(T.nn, name)(reduction=r, **settings)(*inputs) for r in reductions]

    label = "-".join(filter(None, [f"nn.{name}", note, *weights, *options]))
    return Row(label, call, shapes, (*values, *[below(4)] * len(weights)))


def weighted(name):
    def call(T, x, y, weight):
        return [
            getattr(T.nn.functional, name)(x, y, weight=weight, reduction=r) for r in REDUCTIONS
        ]

    return Row(f"F.{name}-weight", call, sized("a", "a", "a"), (normal, normal, positive))


LABELS, SHARES = (normal, below(3)), (normal, probability)
WEIGHT = ("weight",)

ROWS = [
    loss("MSELoss", sized("ab", "ab"), normal),
    loss("MSELoss", any_shape(2), normal, reduction="sum"),
    loss("L1Loss", sized("ab", "ab"), normal),
    loss("SmoothL1Loss", sized("ab", "ab"), normal, beta=0.7),
    loss("HuberLoss", sized("ab", "ab"), normal, delta=0.7),
    *map(weighted, ("mse_loss", "l1_loss", "huber_loss")),
    loss("PoissonNLLLoss", sized("a", "a"), normal, positive, full=True),
    loss("PoissonNLLLoss", sized("a", "a"), positive, log_input=False),
    loss("GaussianNLLLoss", sized("a2", "a2", "a"), normal, normal, positive, full=True),
    loss("BCELoss", sized("ab", "ab"), probability),
    loss("BCELoss", sized("a2", "a2", "2"), probability, probability, weights=WEIGHT),
    loss("BCEWithLogitsLoss", sized("ab", "ab"), *SHARES),
    loss(
        "BCEWithLogitsLoss", sized("a2", "a2", "a1", "2"), *SHARES, weights=("weight", "pos_weight")
    ),
    loss("SoftMarginLoss", sized("a", "a"), normal, signs),
    loss("MultiLabelSoftMarginLoss", sized("a2", "a2"), normal, below(2)),
    loss("CrossEntropyLoss", sized("n3", "n"), *LABELS),
    loss("CrossEntropyLoss", sized("n3", "n", "3"), *LABELS, weights=WEIGHT, label_smoothing=0.2),
    loss("CrossEntropyLoss", sized("n3", "n", low=0), *LABELS, ignore_index=1, reduction="sum"),
    loss("CrossEntropyLoss", sized("n3a", "na", high=2), *LABELS, note="spatial"),
    loss(
        "CrossEntropyLoss",
        sized("n322", "n22", "3", high=2),
        *LABELS,
        weights=WEIGHT,
        ignore_index=1,
    ),
    loss("CrossEntropyLoss", sized("3", ""), *LABELS, note="unbatched"),
    loss("CrossEntropyLoss", sized("n3", "n3", high=2), *SHARES, note="soft"),
    loss(
        "CrossEntropyLoss",
        sized("22A", "22A", "2"),
        *SHARES,
        note="soft",
        weights=WEIGHT,
        label_smoothing=0.2,
    ),
    loss("NLLLoss", sized("n3", "n"), *LABELS),
    loss("NLLLoss", sized("23a", "2a", "3", high=2), *LABELS, weights=WEIGHT),
    loss("NLLLoss", sized("n3", "n", low=0), *LABELS, ignore_index=1, reduction="none"),
    loss("KLDivLoss", sized("ab", "ab"), *SHARES, reduction="batchmean"),
    loss("KLDivLoss", sized("ab", "ab"), normal, log_target=True, reduction="none"),
    loss("MarginRankingLoss", sized("a", "a", "a"), normal, normal, signs, margin=0.3),
    loss("HingeEmbeddingLoss", sized("a", "a"), normal, signs),
    loss("CosineEmbeddingLoss", sized("a2", "a2", "a", high=2), normal, normal, signs, margin=0.1),
    loss("MultiMarginLoss", sized("n3", "n"), *LABELS),
    loss("MultiMarginLoss", sized("n3", "n", "3"), *LABELS, weights=WEIGHT, p=2, margin=0.5),
    loss("MultiMarginLoss", sized("3", "1"), *LABELS, note="unbatched", p=2),
    loss("MultiLabelMarginLoss", sized("n3", "n3"), normal, label_lists),
    loss("TripletMarginLoss", sized("22", "22", "22"), normal, swap=True, reduction="mean"),
    loss("TripletMarginWithDistanceLoss", sized("2", "2", "2"), normal, reduction="none"),
    Row("F.one_hot", lambda T, y: T.nn.functional.one_hot(y, 4), values=(below(4),)),
]
