"""The study in fixtures/trials-0.2.0-wide, with every family of regularizers. Never change it."""

import numpy as np

import tinyreg
from tinyreg import nn, optim, transforms
from tinyreg import regularizers as reg

X = (np.arange(384, dtype=np.float32).reshape(24, 16) ** 2 % 17 - 8) / 8
Y = np.arange(24) % 3


def make_model():
    model = nn.Sequential(
        *(nn.Unflatten(1, (1, 4, 4)), nn.Conv2d(1, 2, 3, padding=1), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.LayerNorm(8), nn.Linear(8, 4), nn.Tanh(), nn.Dropout(0.1), nn.Linear(4, 3)),
    )
    rng = np.random.default_rng(0)
    for parameter in model.parameters():  # the same bits on every processor
        parameter.data = tinyreg.tensor(rng.integers(-9, 9, parameter.shape) / 16).float()
    return model


def candidates():
    return [
        [reg.L1(0.01), reg.L2(0.01), reg.L2SP(0.01), reg.Orthogonality(0.01)],
        [reg.WeightDecay(0.1), reg.ProximalL1(0.01), reg.ElasticNet(0.01), reg.GroupLasso(0.01)],
        [reg.MaxNorm(1.0), reg.MaxSpectralNorm(1.0), reg.MagnitudePruning(0.5)],
        [reg.Dropout(0.2), reg.DropConnect(0.2), reg.GaussianNoise(0.1)],
        [reg.ActivationL1(0.01), reg.ConfidencePenalty(0.1)],
        [reg.Mixup(0.2), reg.LabelSmoothing(0.1)],
        [reg.Augment(transforms.RandomHorizontalFlip(), (1, 4, 4))],
        [reg.SAM(0.05)],
        [reg.Adversarial(0.1)],
        [reg.EMA(0.9), reg.EarlyStopping(2)],
    ]


def scores(folder):
    study = tinyreg.select(
        make_model,
        (X, Y),
        validation=(X[:12] / 2, Y[:12]),
        candidates=candidates(),
        checkpoint=folder,
        **{"loss": nn.CrossEntropyLoss(), "optimizer": optim.Adam, "epochs": 2},
        **{"seed": 0, "n_jobs": 1, "progress": False},
    )
    return [result.score for result in study.results]
