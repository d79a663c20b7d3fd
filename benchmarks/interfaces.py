"""Training with each regularizer through each interface, over the same by hand in PyTorch.

"plain" is that loop run on tinyreg. Each counts a whole run of a few epochs, with its setting up.
"""

import functools
import math

import by_hand as hand
import numpy as np
import ratios
import torch
from by_hand import RATE, STRENGTH

import tinyreg
from tinyreg import regularizers as reg
from tinyreg.sklearn import MLPClassifier

# The side of an image, the width of two hidden layers, the batch size, and the batches in all.
SIZES = {"small": (6, 40, 12, 60), "large": (18, 600, 200, 12)}
CHANNELS, CLASSES, EPOCHS = 3, 7, 3
FIVE = (
    reg.L2(STRENGTH),
    reg.Dropout(0.1),
    reg.GaussianNoise(0.01),
    reg.LabelSmoothing(0.1),
    reg.EMA(),
)


def cases(image):
    """Pairs of a regularizer and its step by hand."""
    after, inside = hand.after_step, hand.inside
    return [
        (reg.Compose(), hand.bare),
        (reg.L2(STRENGTH), hand.penalty(lambda w: w.square().sum())),
        (reg.L1(STRENGTH), hand.penalty(lambda w: w.abs().sum())),
        (reg.L2SP(STRENGTH), hand.l2sp),
        (reg.Orthogonality(STRENGTH), hand.off_orthogonal),
        (reg.WeightDecay(0.1), after(lambda r, i, w: w.mul_(1 - RATE * 0.1))),
        (reg.ProximalL1(STRENGTH), after(hand.lasso)),
        (reg.ElasticNet(2 * STRENGTH), after(functools.partial(hand.lasso, ridge=True))),
        (reg.GroupLasso(STRENGTH), after(functools.partial(hand.group_lasso, dim=0))),
        (reg.GroupLasso(STRENGTH, "output"), after(functools.partial(hand.group_lasso, dim=1))),
        (reg.MaxNorm(0.6), after(lambda r, i, w: w.copy_(w.renorm(2, 0, 0.6)))),
        (reg.MaxSpectralNorm(2), after(hand.spectral)),
        (reg.MagnitudePruning(0.5), after(lambda r, i, w: w.mul_(r.masks[i]))),
        (reg.ActivationL1(STRENGTH), hand.on_activations(abs)),
        (reg.ActivationL2(STRENGTH), hand.on_activations(lambda h: h.square())),
        (reg.ConfidencePenalty(STRENGTH), hand.confidence),
        (reg.InputGradientPenalty(0.05), hand.input_gradient),
        (reg.Adversarial(0.05), hand.adversarial),
        (reg.SAM(0.05), hand.sam),
        (reg.GaussianNoise(0.01), hand.on_inputs(hand.noisy)),
        (reg.GaussianNoise(0.01, "activations"), inside(hidden=hand.noisy)),
        (reg.GaussianNoise(0.01, "weights"), inside(weight=hand.noisy)),
        (reg.Dropout(0.1), inside(hidden=hand.dropped)),
        (reg.ChannelDropout(0.1, on=tinyreg.nn.Linear), inside(hidden=hand.dropped)),
        (reg.DropConnect(0.1), inside(weight=hand.dropped)),
        (reg.StochasticDepth(0.1, on="2", branches=True), hand.stochastic_depth),
        (reg.LabelSmoothing(0.1), functools.partial(hand.bare, label_smoothing=0.1)),
        (reg.Mixup(0.2), hand.mixup),
        (reg.CutMix(1.0, image), hand.cutmix),
        (reg.EMA(), hand.average(lambda steps: 0.01)),
        (reg.SWA(0), hand.average(lambda steps: 1 / steps)),
        (reg.EarlyStopping(), hand.bare),
        (reg.Compose(FIVE), hand.five),
    ]


def contestants(recipe, step, size):
    """For each interface, a run from fresh weights and the peer's."""
    side, width, batch, batches = SIZES[size]
    random, rows = np.random.default_rng(0), batch * batches // EPOCHS
    features = CHANNELS * side * side
    data = random.random((rows, features), np.float32), random.integers(CLASSES, size=rows)
    held_out = tuple(part[:batch] for part in data) if recipe.needs_validation else None

    def start(T):
        linear, relu = T.nn.Linear, T.nn.ReLU
        hidden = linear(features, width), relu(), linear(width, width), relu()
        model = T.nn.Sequential(*hidden, linear(width, CLASSES))
        return model, T.optim.Adam(model.parameters(), RATE, fused=True)

    def epoch(T, optimizer, step):
        x, y = map(T.from_numpy, data)
        for chosen in T.randperm(rows).split(batch):
            optimizer.zero_grad()
            step(x[chosen], y[chosen])

    def score(T, model):
        x, y = map(T.from_numpy, held_out)
        return T.nn.functional.cross_entropy(model(x), y).item()

    def plain(T):
        model, optimizer = start(T)
        loop, best = hand.Loop(T, model, optimizer), math.inf
        for _ in range(EPOCHS):
            epoch(T, optimizer, functools.partial(step, loop))
            if held_out and (loss := T.no_grad()(score)(T, model)) < best:
                best, loop.start = loss, [p.detach().clone() for p in loop.parameters]

    def attach():
        def step(x, y):
            active.loss(tinyreg.nn.functional.cross_entropy, x, y).backward()
            active.optimizer.step()

        with reg.attach(*start(tinyreg), recipe) as active:
            for _ in range(EPOCHS):
                epoch(tinyreg, active.optimizer, step)
                active.end_epoch(held_out and tinyreg.no_grad()(score)(tinyreg, active.model))

    def fit():
        model, optimizer = start(tinyreg)
        tinyreg.fit(
            model, data, loss=tinyreg.nn.CrossEntropyLoss(), optimizer=optimizer, epochs=EPOCHS,
            regularizers=recipe, validation=held_out, batch_size=batch, progress=False,
        )  # fmt: skip

    estimator = MLPClassifier(
        (width, width), "relu", regularizers=[recipe], cv=None, encode=False, batch_size=batch,
        learning_rate="constant", learning_rate_init=RATE, max_iter=EPOCHS, n_jobs=1,
    )  # fmt: skip
    ours = {"plain": lambda: plain(tinyreg), "attach": attach, "fit": fit}
    ours["estimator"] = lambda: estimator.fit(*data)
    peer = functools.partial(plain, torch)
    return {interface: (run, peer) for interface, run in ours.items()}


if __name__ == "__main__":
    names = [repr(recipe) for recipe, _ in cases(None)]

    def named(name, size):
        side = SIZES[size][0]
        return contestants(*cases((CHANNELS, side, side))[names.index(name)], size)

    ratios.report(names, named, ratios.parser().parse_args())
