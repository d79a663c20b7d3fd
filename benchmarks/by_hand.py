"""Each regularizer as a PyTorch user writes it. `T` is PyTorch or tinyreg.

A function takes a `Loop` and a batch, and does the backward pass and the optimizer's step.
"""

import functools

import numpy as np

STRENGTH, RATE = 1e-4, 1e-3


class Loop:
    def __init__(self, T, model, optimizer):
        self.T, self.F, self.model, self.optimizer = T, T.nn.functional, model, optimizer
        self.parameters = list(model.parameters())
        self.layers = [layer for layer in model if isinstance(layer, T.nn.Linear)]
        self.weights = [layer.weight for layer in self.layers]
        self.directions = [T.ones(w.shape[1]) for w in self.weights]
        self.random, self.steps = np.random.default_rng(0), 0

    @functools.cached_property
    def start(self):
        return [parameter.detach().clone() for parameter in self.parameters]

    @functools.cached_property
    def masks(self):
        return [(w.abs() > w.abs().median()).float() for w in self.weights]

    def loss(self, x, y, **options):
        return self.F.cross_entropy(self.model(x), y, **options)

    def output(self, x, hidden=None, weight=None):
        """The model's output, with a function applied to each activation or each weight."""
        for index, layer in enumerate(self.layers):
            if index:
                x = hidden(x.relu()) if hidden else x.relu()
            x = self.F.linear(x, weight(layer.weight), layer.bias) if weight else layer(x)
        return x

    def descend(self, loss):
        loss.backward()
        self.optimizer.step()


def bare(r, x, y, **options):
    r.descend(r.loss(x, y, **options))


def penalty(value):
    return lambda r, x, y: r.descend(r.loss(x, y) + STRENGTH * sum(value(w) for w in r.weights))


def off_orthogonal(r, x, y):
    grams = (w @ w.T if len(w) <= w.shape[1] else w.T @ w for w in r.weights)
    r.descend(r.loss(x, y) + STRENGTH * sum((g - r.T.eye(len(g))).square().sum() for g in grams))


def l2sp(r, x, y):
    distance = sum((w - w0).square().sum() for w, w0 in zip(r.weights, r.start[::2], strict=True))
    r.descend(r.loss(x, y) + STRENGTH / 2 * distance)


def after_step(edit):
    """`edit(loop, index, weight)` follows each step."""

    def step(r, x, y):
        bare(r, x, y)
        with r.T.no_grad():
            for index, weight in enumerate(r.weights):
                edit(r, index, weight)

    return step


def threshold(r, w):
    """Adam's step for each weight, times the strength."""
    state = r.optimizer.state[w]
    filled = 1 - 0.999 ** float(state["step"])
    return RATE * STRENGTH / ((state["exp_avg_sq"] / filled).sqrt_() + 1e-8)


def lasso(r, index, w, ridge=False):
    limit = threshold(r, w)
    w.sub_(w.clamp(-limit, limit))
    if ridge:
        w.div_(1 + limit)


def group_lasso(r, index, w, dim):
    """With the mean step of each group. The exact step would take several times as long."""
    w.mul_((1 - threshold(r, w).mean(dim, True) / w.norm(2, dim, True).clamp(1e-30)).clamp(0))


def spectral(r, index, w):
    """One round of power iteration, as in `spectral_norm`."""
    image = r.F.normalize(w @ r.directions[index], dim=0) @ w
    norm = image.norm()
    r.directions[index] = image / norm
    w.div_((norm / 2).clamp(1))


def average(share):
    def step(r, x, y):
        bare(r, x, y)
        r.steps += 1
        with r.T.no_grad():
            for mean, parameter in zip(r.start, r.parameters, strict=True):
                mean.lerp_(parameter, share(r.steps))

    return step


def inside(**changes):
    """`hidden` or `weight` is a function of the loop and a tensor."""

    def step(r, x, y):
        bound = {name: functools.partial(change, r) for name, change in changes.items()}
        r.descend(r.F.cross_entropy(r.output(x, **bound), y))

    return step


def on_activations(value):
    def step(r, x, y):
        seen = []
        loss = r.F.cross_entropy(r.output(x, lambda h: seen.append(h) or h), y)
        r.descend(loss + STRENGTH / len(x) * sum(value(h).sum() for h in seen))

    return step


def dropped(r, tensor):
    return r.F.dropout(tensor, 0.1)


def noisy(r, tensor):
    return tensor + 0.01 * r.T.randn_like(tensor)


def on_inputs(change):
    return lambda r, x, y: bare(r, change(r, x), y)


def stochastic_depth(r, x, y):
    first, middle, last = r.layers
    h = first(x).relu()
    r.descend(r.F.cross_entropy(last(middle(h).mul(dropped(r, r.T.ones(len(x), 1))).relu()), y))


def confidence(r, x, y):
    logs = r.model(x).log_softmax(1)
    r.descend(r.F.nll_loss(logs, y) + STRENGTH * (logs.exp() * logs).sum(1).mean())


def input_gradient(r, x, y):
    loss = r.loss(x := x.detach().requires_grad_(), y)
    (slope,) = r.T.autograd.grad(loss, x, create_graph=True)
    r.descend(loss + 0.05 * len(x) * slope.square().sum())


def adversarial(r, x, y):
    """The first backward pass gives the attack and half of the gradient."""
    (0.5 * r.loss(x := x.detach().requires_grad_(), y)).backward()
    r.descend(0.5 * r.loss(x.detach() + 0.05 * x.grad.sign(), y))


def sam(r, x, y):
    slopes = r.T.autograd.grad(r.loss(x, y), r.parameters)
    with r.T.no_grad():
        scale = 0.05 / (r.T.stack([slope.norm() for slope in slopes]).norm().item() + 1e-12)
        for parameter, slope in zip(r.parameters, slopes, strict=True):
            parameter.add_(slope, alpha=scale)
    r.loss(x, y).backward()
    with r.T.no_grad():
        for parameter, slope in zip(r.parameters, slopes, strict=True):
            parameter.sub_(slope, alpha=scale)
    r.optimizer.step()


def mixed(r, output, y, order, share):
    own, other = r.F.cross_entropy(output, y), r.F.cross_entropy(output, y[order])
    return share * own + (1 - share) * other


def mixup(r, x, y):
    share, order = r.random.beta(0.2, 0.2), r.T.randperm(len(x))
    r.descend(mixed(r, r.model(share * x + (1 - share) * x[order]), y, order, share))


def cutmix(r, x, y):
    side, order = round((x.shape[1] / 3) ** 0.5), r.T.randperm(len(x))
    cut = int(side * r.random.beta(1, 1) ** 0.5)
    top, left = r.random.integers(side - cut + 1, size=2).tolist()
    images, box = x.clone().view(-1, 3, side, side), np.s_[:, top : top + cut, left : left + cut]
    images[:, *box] = images[order, *box]
    r.descend(mixed(r, r.model(images.flatten(1)), y, order, 1 - (cut / side) ** 2))


def five(r, x, y):
    """L2, dropout, input noise, smoothing and an average."""
    loss = r.F.cross_entropy(r.output(noisy(r, x), lambda h: dropped(r, h)), y, label_smoothing=0.1)
    r.descend(loss + STRENGTH / 2 * sum(w.square().sum() for w in r.weights))
    with r.T.no_grad():
        for mean, parameter in zip(r.start, r.parameters, strict=True):
            mean.lerp_(parameter, 0.01)
