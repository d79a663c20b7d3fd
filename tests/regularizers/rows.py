"""One row per regularizer, with its paper's formula in plain PyTorch.

A formula gets a `Rendering` and changes its loss or its step. Random draws cannot be shared between
the libraries, so it reads them off what our model was seen to receive, and checks their form.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as TF

import tinyreg
from tinyreg import nn, transforms
from tinyreg import regularizers as reg

RATE, ROWS_IN_BATCH = 0.1, 6


class Block(nn.Module):
    def __init__(self):
        self.inner = nn.Linear(6, 6)

    def forward(self, x):
        return x + self.inner(x).tanh()


def network():
    tinyreg.manual_seed(0)
    convolutions = nn.Conv2d(2, 3, 2), nn.Tanh(), nn.Conv2d(3, 2, 2), nn.Tanh(), nn.Flatten()
    return nn.Sequential(*convolutions, nn.Linear(12, 6), Block(), nn.Linear(6, 3)).double()


def data(rows=ROWS_IN_BATCH):
    return np.random.default_rng(0).normal(size=(rows, 2, 4, 5)), np.arange(rows) % 3


LAYERS = ("0", "2", "5", "6.inner", "7")


class Rendering:
    """`network` in PyTorch. `seen` has the input, weight and output of our layers in this step."""

    def __init__(self, model):
        self.parameters = {
            name: torch.tensor(p.detach().numpy(), requires_grad=True)
            for name, p in model.named_parameters()
        }
        self.weights = [self.parameters[f"{name}.weight"] for name in LAYERS]
        self.start = [w.detach().clone() for w in self.weights]
        self.x, self.y = map(torch.tensor, data())
        self.seen, self.past = {}, []
        self.value = None  # the loss of the last step

    def output(self, x=None, enter=lambda name, h: h, weight=lambda name, w: w, gate=1):
        def layer(name, function, h):
            w, b = (self.parameters[f"{name}.{kind}"] for kind in ("weight", "bias"))
            return function(enter(name, h), weight(name, w), b)

        h = layer("0", TF.conv2d, self.x if x is None else x).tanh()
        h = layer("5", TF.linear, layer("2", TF.conv2d, h).tanh().flatten(1))
        return layer("7", TF.linear, h + gate * layer("6.inner", TF.linear, h).tanh())

    def loss(self, *args, **changes):
        return TF.cross_entropy(self.output(*args, **changes), self.y)

    def gradients(self, loss):
        return torch.autograd.grad(loss, list(self.parameters.values()))

    def descend(self, loss=None, gradients=None):
        if gradients is None:
            self.value = self.loss() if loss is None else loss
            gradients = self.gradients(self.value)
        for parameter, gradient in zip(self.parameters.values(), gradients, strict=True):
            parameter.data -= RATE * gradient

    def map_weights(self, change):
        for weight in self.weights:
            weight.data = change(weight.data)


def penalty(value):
    return lambda r: r.descend(r.loss() + 0.1 * sum(map(value, r.weights)))


def after_descent(change):
    return lambda r: (r.descend(), r.map_weights(change))


def off_orthogonal(w):
    w = w.flatten(1)
    w = w if len(w) <= w.shape[1] else w.T
    return ((w @ w.T - torch.eye(len(w))) ** 2).sum()


def l2sp(r):
    distance = sum(((w - w0) ** 2).sum() for w, w0 in zip(r.weights, r.start, strict=True))
    r.descend(r.loss() + 0.1 * distance / 2)


def decay(r):
    r.value = r.loss()
    gradients = r.gradients(r.value)
    r.map_weights(lambda w: w * (1 - RATE * 0.1))
    r.descend(gradients=gradients)


def group_shrink(kept):
    def change(w):
        norms = w.square().sum([d for d in range(w.ndim) if d != kept], keepdim=True).sqrt()
        return w * (1 - RATE * 2 / norms).clamp(min=0)

    return after_descent(change)


def prune(r):
    masks = [w.abs() > w.abs().flatten().kthvalue(w.numel() // 2).values for w in r.start]
    for act in (lambda: None, r.descend):
        act()
        for weight, mask in zip(r.weights, masks, strict=True):
            weight.data *= mask


def on_activations(value):
    def formula(r):
        entered = []
        loss = r.loss(enter=lambda name, h: entered.append(h) or h)
        r.descend(loss + 0.1 * sum(value(h).sum() for h in entered[1:]) / len(r.x))

    return formula


def confidence(r):
    entropy = torch.distributions.Categorical(logits=r.output()).entropy().mean()
    r.descend(r.loss() - 0.1 * entropy)


def input_gradient(r):
    x = r.x.clone().requires_grad_()
    each = TF.cross_entropy(r.output(x), r.y, reduction="none")
    (slopes,) = torch.autograd.grad(each.sum(), x, create_graph=True)
    r.descend(each.mean() + 0.1 * (slopes**2).flatten(1).sum(1).mean())


def adversarial(r):
    x = r.x.clone().requires_grad_()
    (slope,) = torch.autograd.grad(r.loss(x), x)
    r.descend(0.5 * r.loss() + 0.5 * r.loss(r.x + 0.1 * slope.sign()))


def sam(r):
    r.value = r.loss()
    first = r.gradients(r.value)
    norm = torch.cat([g.flatten() for g in first]).norm()
    r.descend(gradients=[-0.1 * g / norm / RATE for g in first])
    second = r.gradients(r.loss())
    r.descend(gradients=[0.1 * g / norm / RATE + h for g, h in zip(first, second, strict=True)])


def asam(r):
    r.value = r.loss()
    sizes = [p.detach().abs() + 0.01 if p.ndim > 1 else 1 for p in r.parameters.values()]
    scaled = [t * g for t, g in zip(sizes, r.gradients(r.value), strict=True)]
    norm = torch.cat([g.flatten() for g in scaled]).norm()
    moves = [0.5 * t * g / norm for t, g in zip(sizes, scaled, strict=True)]
    r.descend(gradients=[-move / RATE for move in moves])
    second = r.gradients(r.loss())
    r.descend(gradients=[move / RATE + g for move, g in zip(moves, second, strict=True)])


def clip(r):
    r.value = r.loss()
    gradients = r.gradients(r.value)
    norm = torch.cat([g.flatten() for g in gradients]).norm()
    r.descend(gradients=[g * min(1, 0.1 / norm) for g in gradients])


def dropout(r):
    def enter(name, h):
        return h * (r.seen[name].input != 0) / (0.8 if name == "0" else 0.7)

    r.descend(r.loss(enter=enter))


def channel_dropout(r):
    kept = (r.seen["2"].input != 0).any(3, keepdim=True).any(2, keepdim=True)
    r.descend(r.loss(enter=lambda name, h: h * kept / 0.7 if name == "2" else h))


def drop_connect(r):
    r.descend(r.loss(weight=lambda name, w: w * (r.seen[name].weight != 0) / 0.7))


def noisy(clean, seen):
    noise = seen - clean.detach()
    assert 0.04 < noise.square().mean().sqrt() < 0.17
    return clean + noise


def activation_noise(r):
    r.descend(r.loss(enter=lambda name, h: h if name == "0" else noisy(h, r.seen[name].input)))


def stochastic_depth(r):
    kept = (r.seen["7"].input != r.seen["6.inner"].input).any(1, keepdim=True)
    r.descend(r.loss(gate=kept.double() / 0.7))


def mixed_descent(r, x, share, order):
    output = r.output(x)
    own, other = (TF.cross_entropy(output, y) for y in (r.y, r.y[order]))
    r.descend(share * own + (1 - share) * other)


def mixture(plain, seen):
    """The share and the partners that turn the plain rows into those seen."""
    shares = torch.linalg.lstsq(plain.flatten(1).T, seen.flatten(1).T).solution.T
    share = shares.diagonal().min()
    order = (shares - share * torch.eye(len(seen))).argmax(1)
    assert sorted(order.tolist()) == list(range(len(seen)))
    return share, order


def mixup(r):
    share, order = mixture(r.x, r.seen["0"].input)
    mixed_descent(r, share * r.x + (1 - share) * r.x[order], share, order)


def manifold_mixup(r):
    """The output of layer 5 is mixed, and then enters the block."""
    hidden, seen = [], r.seen["6.inner"].input
    r.output(enter=lambda name, h: hidden.append(h) or h)
    h = hidden[3]
    share, order = mixture(h.detach(), seen)
    h = share * h + (1 - share) * h[order]
    weights = {name: [r.parameters[f"{name}.{k}"] for k in ("weight", "bias")] for name in LAYERS}
    output = TF.linear(h + TF.linear(h, *weights["6.inner"]).tanh(), *weights["7"])
    own, other = (TF.cross_entropy(output, y) for y in (r.y, r.y[order]))
    r.descend(share * own + (1 - share) * other)


def r_drop(r):
    def output(seen):
        return r.output(
            enter=lambda name, h: h if name == "0" else h * (seen(name).input != 0) / 0.7
        )

    p, q = (output(seen).log_softmax(1) for seen in (lambda name: r.seen[name].before, r.seen.get))
    kl = sum(TF.kl_div(*pair, reduction="batchmean", log_target=True) for pair in ((p, q), (q, p)))
    r.descend((TF.nll_loss(p, r.y) + TF.nll_loss(q, r.y) + 2 / 2 * kl) / 2)


def with_dropout(strength):
    """R-Drop needs noise, which is off whenever it is."""
    rate = (lambda e: 0.3 * bool(strength(e))) if callable(strength) else 0.3 * bool(strength)
    return reg.Compose(reg.Dropout(rate), reg.RDrop(strength))


def at_least_once(r, acted):
    """A step may draw no change at all, but not all three steps."""
    r.past.append(acted)
    assert len(r.past) < 3 or any(r.past)


def cutmix(r):
    seen = r.seen["0"].input
    box = (seen != r.x).any(0)[0]
    at_least_once(r, box.any())
    assert torch.equal(box, box.any(1, keepdim=True) & box.any(0))
    order = (seen[:, None, 0][..., box] == r.x[:, 0][..., box]).all(-1).int().argmax(1)
    mixed_descent(r, torch.where(box, r.x[order], r.x), 1 - box.double().mean(), order)


def flips(r):
    flipped = (r.seen["0"].input != r.x).flatten(1).any(1)
    at_least_once(r, flipped.any())
    r.descend(r.loss(torch.where(flipped[:, None, None, None], r.x.flip(3), r.x)))


def consistency(r):
    confidence, classes = r.output().detach().softmax(1).max(1)
    counted = confidence >= 0.45
    at_least_once(r, counted.any() and not counted.all())
    each = TF.cross_entropy(r.output(r.x.flip(3)), classes, reduction="none")
    r.descend(r.loss() + 0.5 * (each * counted).mean())


def virtual_adversarial(r):
    aim = r.output().detach().softmax(1)

    def divergence(step):
        return TF.kl_div(r.output(r.x + step).log_softmax(1), aim, reduction="batchmean")

    probe = (r.seen["0"].before.input - r.x).requires_grad_()
    assert 0 < probe.flatten(1).norm(dim=1).max() < 0.1
    (slope,) = torch.autograd.grad(divergence(probe), probe)
    r.descend(r.loss() + 0.5 * divergence(2 * TF.normalize(slope, dim=(1, 2, 3), eps=0)))


def averaged(*shares):
    """Plain steps, and after the last their mean with these shares."""

    def formula(r):
        r.descend()
        r.past.append([p.detach().clone() for p in r.parameters.values()])
        if len(r.past) == len(shares):
            for p, values in zip(r.parameters.values(), zip(*r.past, strict=True), strict=True):
                p.data = sum(s * v for s, v in zip(shares, values, strict=True)) / sum(shares)

    return formula


class Row(NamedTuple):
    make: Callable  # from a strength
    strength: float
    formula: Callable
    off: float = 0.0  # the strength at which it does nothing
    tolerance: float = 1e-10
    scheduled: bool = True

    @property
    def regularizer(self):
        return self.make(self.strength)

    def __repr__(self):
        return repr(self.regularizer)


ROWS = [
    Row(reg.L2, 0.1, penalty(lambda w: (w**2).sum() / 2)),
    Row(reg.L1, 0.1, penalty(lambda w: w.abs().sum())),
    Row(reg.Orthogonality, 0.1, penalty(off_orthogonal)),
    Row(reg.L2SP, 0.1, l2sp),
    Row(reg.WeightDecay, 0.1, decay),
    Row(reg.ProximalL1, 0.3, after_descent(lambda w: TF.softshrink(w, RATE * 0.3))),
    Row(
        lambda s: reg.ElasticNet(s, l1_ratio=0.7),
        0.3,
        after_descent(lambda w: TF.softshrink(w, RATE * 0.21) / (1 + RATE * 0.09)),
    ),
    Row(reg.GroupLasso, 2, group_shrink(1)),
    Row(lambda s: reg.GroupLasso(s, by="output"), 2, group_shrink(0)),
    Row(reg.MaxNorm, 0.5, after_descent(lambda w: w.renorm(2, 0, 0.5)), math.inf, 1e-6),
    Row(
        reg.MaxSpectralNorm,
        0.7,
        after_descent(lambda w: w / (torch.linalg.matrix_norm(w.flatten(1), 2) / 0.7).clamp(min=1)),
        math.inf,
        1e-3,
    ),
    Row(reg.MagnitudePruning, 0.5, prune),
    Row(reg.ActivationL1, 0.1, on_activations(torch.abs)),
    Row(reg.ActivationL2, 0.1, on_activations(lambda h: h**2 / 2)),
    Row(reg.ConfidencePenalty, 0.1, confidence),
    Row(reg.InputGradientPenalty, 0.1, input_gradient),
    Row(reg.Adversarial, 0.1, adversarial),
    Row(reg.SAM, 0.1, sam),
    Row(lambda rho: reg.SAM(rho, adaptive=True), 0.5, asam),
    Row(reg.ClipGradients, 0.1, clip, math.inf),
    Row(lambda p: reg.Dropout(p, inputs=p and 0.2), 0.3, dropout),
    Row(reg.ChannelDropout, 0.3, channel_dropout),
    Row(reg.DropConnect, 0.3, drop_connect),
    Row(reg.GaussianNoise, 0.1, lambda r: r.descend(r.loss(noisy(r.x, r.seen["0"].input)))),
    Row(lambda s: reg.GaussianNoise(s, where="activations"), 0.1, activation_noise),
    Row(
        lambda s: reg.GaussianNoise(s, where="weights"),
        0.1,
        lambda r: r.descend(r.loss(weight=lambda name, w: noisy(w, r.seen[name].weight))),
    ),
    Row(lambda p: reg.StochasticDepth(p, on="6"), 0.3, stochastic_depth),
    Row(
        reg.LabelSmoothing,
        0.1,
        lambda r: r.descend(TF.cross_entropy(r.output(), r.y, label_smoothing=0.1)),
    ),
    Row(reg.Mixup, 2.0, mixup),
    Row(lambda alpha: reg.Mixup(alpha, on="5"), 2.0, manifold_mixup),
    Row(reg.CutMix, 2.0, cutmix),
    Row(lambda p: reg.Augment(transforms.RandomHorizontalFlip(1.0), p=p), 0.5, flips),
    Row(
        lambda s: reg.Consistency(s, transforms.RandomHorizontalFlip(1.0), threshold=0.45),
        0.5,
        consistency,
    ),
    Row(lambda s: reg.VirtualAdversarial(2, s), 0.5, virtual_adversarial),
    Row(with_dropout, 2, r_drop),
    Row(reg.EMA, 0.5, averaged(0.25, 0.5, 1)),
    Row(reg.SWA, 1, averaged(0, 1, 1), off=2, scheduled=False),
    Row(reg.EarlyStopping, 2, lambda r: r.descend(), off=9, scheduled=False),
]
PAIRS = list(itertools.combinations(ROWS, 2))
