"""Objects of every kind that users pickle, and something to do with each once it is opened.

This file also runs on earlier releases, to write their fixtures, so it uses public names only.
"""

import contextlib
import functools
import inspect
import pickle

import numpy as np

import tinyreg
from tinyreg import distributions, nn, optim, transforms
from tinyreg import regularizers as reg
from tinyreg.sklearn import MLPClassifier, MLPRegressor
from tinyreg.utils import data

X = np.sin(np.arange(480, dtype=np.float32) ** 2).reshape(30, 16)
Y, LOSS = np.arange(30) % 3, nn.CrossEntropyLoss()
_QUIET = {"n_jobs": 1, "progress": False}
TASK = {"loss": LOSS, "optimizer": optim.Adam, "epochs": 1, **_QUIET}


def network():
    return nn.Sequential(nn.Linear(16, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 3))


def plain_network():
    return nn.Sequential(nn.Linear(16, 4), nn.ReLU(), nn.Linear(4, 3))


def classes(namespace, base):
    found = (v for k, v in vars(namespace).items() if isinstance(v, type) and k[0] != "_")
    return [kind for kind in dict.fromkeys(found) if issubclass(kind, base) and kind is not base]


def one_of_each(namespace, base, *attempts, trial=repr):
    """One of each class that takes one of these tuples of arguments and passes `trial`."""
    found = []
    for kind in classes(namespace, base):
        for arguments in attempts:
            with contextlib.suppress(Exception):  # they do not suit it, or it does not pickle
                made = kind(*(arguments() if callable(arguments) else arguments))
                if len(content := pickle.dumps(made)) < 10_000:
                    trial(pickle.loads(content))
                    found.append(made)
                    break
    return found


def recipes():
    return [
        [reg.L1(0.01), reg.L2(0.01), reg.L2SP(0.01), reg.Orthogonality(0.01)],
        [reg.WeightDecay(0.1), reg.ProximalL1(0.01), reg.ElasticNet(0.01), reg.GroupLasso(0.01)],
        [reg.MaxNorm(1.0), reg.MaxSpectralNorm(1.0), reg.MagnitudePruning(0.5)],
        [reg.Dropout(0.2), reg.DropConnect(0.2), reg.GaussianNoise(0.1)],
        [reg.ActivationL1(0.01), reg.ActivationL2(0.01), reg.ConfidencePenalty(0.1)],
        [reg.Mixup(0.2), reg.LabelSmoothing(0.1)],
        [reg.Augment(transforms.RandomHorizontalFlip(), (1, 4, 4))],
        [reg.SAM(0.05)],
        [reg.Adversarial(0.1)],
        [reg.InputGradientPenalty(0.1)],
        [reg.EMA(0.9), reg.EarlyStopping(2)],
        [reg.SWA(1)],
    ]


def train(model, optimizer, recipe):
    options = {"loss": LOSS, "epochs": 2, "seed": 0, "progress": False, "validation": (X, Y)}
    return tinyreg.fit(model, (X, Y), optimizer=optimizer, regularizers=recipe, **options)


def trained(recipe, kind=optim.Adam):
    model = network()
    train(model, optimizer := kind(model.parameters(), lr=0.01), recipe)
    return model, optimizer, recipe


def doubled(layer, input, output, *rest):
    return 2 * output


def ignored(*call):
    return None


def hooked():
    model = network()
    model.handles = [model[0].register_forward_hook(doubled)]
    model[2].register_forward_pre_hook(ignored, with_kwargs=True)
    model[3].register_forward_hook(ignored, with_kwargs=True)
    model[3].register_full_backward_hook(ignored)
    model(tinyreg.tensor(X)).sum().backward()
    return model


def rewritten():
    models, tools = [network() for _ in range(4)], nn.utils
    tools.prune.l1_unstructured(models[0][0], "weight", 0.5)
    tools.weight_norm(models[1][0])
    tools.spectral_norm(models[2][0])
    tools.prune.ln_structured(models[3][0], "weight", 0.5, 2, 0)
    return models


def while_attached():
    model = network()
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    recipe = [reg.Dropout(0.2), reg.DropConnect(0.1), reg.ActivationL1(0.1), reg.EMA(0.9)]
    with reg.attach(model, optimizer, [*recipe, reg.MaxNorm(1.0)], seed=0) as active:
        active.loss(LOSS, tinyreg.tensor(X), tinyreg.tensor(Y)).backward()
        optimizer.step()
        return pickle.dumps((model, optimizer, recipe))


def schedulers():
    def on(*arguments):
        return lambda: (optim.SGD(network().parameters(), lr=0.1, momentum=0.9), *arguments)

    kinds = optim.lr_scheduler
    attempts = (on(), on(2), on([2]), on(0.1, 9), on(0.1, 0.2), on(functools.partial(pow, 0.9)))
    (optimizer,) = on()()
    parts = [kinds.StepLR(optimizer, 1), kinds.ExponentialLR(optimizer, 0.5)]
    made = one_of_each(kinds, kinds.LRScheduler, *attempts, trial=rates)
    return [*made, kinds.SequentialLR(optimizer, parts, [1]), kinds.ChainedScheduler(parts)]


def averaged():
    model, optimizer, _ = trained([])
    tools = optim.swa_utils
    average = tools.AveragedModel(model)
    average.update_parameters(model)
    return average, tools.SWALR(optimizer, 0.05)


def loaders():
    rows = data.TensorDataset(tinyreg.tensor(X), tinyreg.tensor(Y))
    generator = tinyreg.Generator().manual_seed(0)
    return [
        data.DataLoader(rows, 8, shuffle=True, generator=generator),
        data.DataLoader(data.ConcatDataset(data.random_split(rows, [10, 20])), 8),
        data.DataLoader(rows, 8, sampler=data.WeightedRandomSampler([1.0] * 30, 9)),
        data.DataLoader(rows, None, sampler=data.SubsetRandomSampler([1, 2])),
    ]


def values():
    x, model = tinyreg.tensor(X[:3]), network()
    square = x[:3, :3] @ x[:3, :3].T
    return [
        *(x, nn.Parameter(x), nn.Buffer(x), tinyreg.float64, tinyreg.bool, x.device, x.shape),
        *(tinyreg.channels_last, tinyreg.finfo(x.dtype), tinyreg.iinfo(tinyreg.int8)),
        *(x.max(0), x.sort(), tinyreg.aminmax(x), tinyreg.svd(square), tinyreg.slogdet(square)),
        *(tinyreg.linalg.svd(square), tinyreg.linalg.qr(square), tinyreg.linalg.eigh(square)),
        *(model.state_dict(), model.load_state_dict(model.state_dict()), tinyreg.no_grad()),
        nn.utils.rnn.pack_sequence([x, x[:2]]),
        *(reg.monte_carlo(nn.Sequential(model, nn.Dropout()), x), reg.UpTo(0.5)),
        reg.subnetworks(model, x[:1], model[3], 0.5),
        tinyreg.linalg.lstsq(square, square),
        *(tinyreg.FloatTensor, transforms.InterpolationMode.BILINEAR),
    ]


def reports():
    model, *rest = trained([])
    history = train(model, *rest)
    return [
        history,
        tinyreg.diagnose(history),
        tinyreg.path(network, (X, Y), regularizer=reg.L2, strengths=[0.1, 1.0], cv=2, **TASK),
        tinyreg.learning_curve(network, (X, Y), shares=[0.5, 1], cv=2, **TASK),
        tinyreg.bias_variance(plain_network, (X, Y), validation=(X, Y), samples=2, **TASK),
    ]


def study():
    found = tinyreg.search(network, (X, Y), loss=LOSS, trials=4, epochs=1, cv=2, **_QUIET)
    found.test((X, Y))
    return found


def output(model):
    return model.eval()(tinyreg.tensor(X)).detach().numpy()


def rates(scheduler):
    for _ in range(3):
        scheduler.optimizer.step()
        scheduler.step(*[1.0] * ("metrics" in inspect.signature(scheduler.step).parameters))
    return scheduler.optimizer.param_groups[0]["lr"]


def drawn(laws):
    tinyreg.manual_seed(0)
    return [law.log_prob(law.sample()).sum().item() for law in laws]


def printed(items):
    return [len(repr(item)) > 0 for item in items]


def losses(runs):
    return [train(*run)["train_loss"] for run in runs]


def laws():
    half, flip = tinyreg.tensor([0.5, 0.5]), distributions.Bernoulli(tinyreg.tensor([0.5, 0.5]))
    attempts = [(half, half + 1), (half,), (half, tinyreg.eye(2)), (flip, 1), (3, half)]
    return one_of_each(distributions, distributions.Distribution, *attempts)


_SIZES = [(4, 2, 1, 1, 4), (4, 2, 4), (), (4,), (4, 4), (4, 4, 2), (0.5,), ([0.5], [0.5])]
_STEPS = [([transforms.ToTensor()],), (ignored,), ({"a": ["b"]},), (0.5, {"a": ["b"]})]
_SMALL = {"hidden_layer_sizes": (2,), "max_iter": 3, "cv": 2}

# For each kind: how to make it, and numbers that it gives.
KINDS = {
    "recipes": (lambda: [trained(recipe) for recipe in recipes()], losses),
    "regularizers": (lambda: one_of_each(reg, reg.Regularizer, (), (0.1,), (0.1, "0")), printed),
    "optimizers": (
        lambda: [trained([], k) for k in classes(optim, optim.Optimizer) if k is not optim.LBFGS],
        losses,
    ),
    "layers": (lambda: one_of_each(nn, nn.Module, *_SIZES), printed),
    "transforms": (lambda: one_of_each(transforms, object, *_SIZES[2:], *_STEPS), printed),
    "hooks": (hooked, output),
    "rewritten weights": (rewritten, lambda models: [output(model) for model in models]),
    "attached": (while_attached, lambda run: output(run[0])),
    "schedulers": (schedulers, lambda found: [rates(scheduler) for scheduler in found]),
    "averaged": (averaged, lambda pair: output(pair[0]) + rates(pair[1])),
    "loaders": (loaders, lambda found: [len(list(loader)) for loader in found]),
    "distributions": (laws, drawn),
    "values": (values, printed),
    "reports": (reports, printed),
    "search": (study, lambda found: found.test((X, Y))["loss"]),
    "classifier": (lambda: MLPClassifier(**_SMALL).fit(X, Y), lambda e: e.predict_proba(X)),
    "regressor": (lambda: MLPRegressor(**_SMALL).fit(X, X[:, 0]), lambda e: e.predict(X)),
}


def pickled(kind):
    made = KINDS[kind][0]()
    return made if isinstance(made, bytes) else pickle.dumps(made)
