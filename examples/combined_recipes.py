"""Regularizers go further together: fixed recipes for 200 digits and for a table of 300 rows.

The table is UCI's Wisconsin diagnostic breast cancer data, as bundled with scikit-learn.
"""

import math

import numpy as np
from common import (
    CROSS_ENTROPY,
    change,
    conclude,
    digits,
    figures_option,
    network,
    panels,
    print_table,
    scores,
)
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, train_test_split
from sklearn.svm import SVC

import tinyreg
from tinyreg import nn, optim, transforms
from tinyreg import regularizers as reg

SPLITS = range(3)


def trained(model, data, recipe, epochs, batch_size, adam_rate=None):
    """With plain SGD, or with Adam on a cosine schedule if it is given a rate."""
    optimizer, scheduler = optim.SGD(model.parameters(), lr=0.1), None
    if adam_rate:
        optimizer = optim.Adam(model.parameters(), lr=adam_rate)
        scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    tinyreg.fit(
        model, data, loss=CROSS_ENTROPY, optimizer=optimizer, scheduler=scheduler,
        regularizers=recipe, epochs=epochs, batch_size=batch_size, seed=0, progress=False,
    )  # fmt: skip
    return model


def warps(amount):
    """Affine warps that change each entry of their matrix by about `amount` at most."""
    angle, move, scale = math.degrees(amount), (amount / 2, amount / 2), (1 - amount, 1 + amount)
    warp = transforms.RandomAffine(angle, move, scale, angle, "bicubic", subpixel=True)
    return reg.Augment(warp, shape=(1, 8, 8))


def digit_accuracies(seed):
    train, _, test = digits(seed)

    def accuracy(recipe, epochs=200, adam_rate=None):
        model = trained(network(64, 128, 128, 10, seed=seed), train, recipe, epochs, 20, adam_rate)
        return scores(model, test)["accuracy"]

    others = [reg.GaussianNoise(0.1), reg.LabelSmoothing(0.1), reg.WeightDecay(0.1)]
    return {
        "none": accuracy([]),
        "SVC(C=10)": SVC(C=10).fit(*train).score(*test),
        "warps": accuracy([warps(0.15)]),
        "warps, noise, smoothing, decay": accuracy([warps(0.15), *others], 200, 3e-3),
        "wider warps, 600 epochs": accuracy([warps(0.2), *others], 600, 3e-3),
    }


def encoded(x, seen):
    """Each column as a softly clipped z-score, and as its progress through each quartile."""
    z = (x - seen.mean(0)) / seen.std(0)
    edges = np.quantile(seen, np.linspace(0, 1, 5), axis=0)
    bins = ((x[:, None] - edges[:-1]) / np.diff(edges, axis=0)).clip(0, 1)
    return np.hstack([z / np.sqrt(1 + (z / 3) ** 2), *(2 * bins - 1).swapaxes(0, 1)])


def table_losses(seed):
    x, y = load_breast_cancer(return_X_y=True)
    x, x_test, y, y_test = train_test_split(x, y, train_size=300, stratify=y, random_state=seed)
    forest = RandomForestClassifier(random_state=seed).fit(x, y).predict_proba(x_test)
    x, x_test = encoded(x, x), encoded(x_test, x)

    def mean_of_folds(recipe):
        probabilities = 0
        for fold, (rows, _) in enumerate(KFold(5).split(x)):
            model = network(x.shape[1], 128, 128, 2, activation=nn.GELU, seed=fold)
            trained(model, (x[rows], y[rows]), recipe, 75, 64, adam_rate=0.03)
            probabilities += tinyreg.predict(model, x_test).double().softmax(1).numpy() / 5
        return log_loss(y_test, probabilities)

    recipe = [reg.WeightDecay(1), reg.GroupLasso(0.025, on="0"), reg.GaussianNoise(0.2)]
    recipe += [reg.Dropout(0.1), reg.LabelSmoothing(0.03)]
    return {
        "random forest": log_loss(y_test, forest),
        "five plain networks": mean_of_folds([]),
        "five with the recipe": mean_of_folds(recipe),
    }


def report(title, measure, picture):
    splits = {f"split {seed + 1}": measure(seed) for seed in SPLITS}
    rows = {name: {split: splits[split][name] for split in splits} for name in splits["split 1"]}
    means = {name: np.mean([*row.values()]) for name, row in rows.items()}
    print_table(title, {name: row | {"mean": means[name]} for name, row in rows.items()})
    if picture:
        with panels(picture, "Regularizers go further together", size=(7, 2.7)) as ax:
            for split, found in splits.items():
                ax.plot([*found.values()], [*found], "o", label=split)
            ax.set(xlabel=title)
            ax.legend()
    return means.values()


def main(figures=None):
    none, svc, warped, combined, longer = report(
        "Test accuracy on the digits", digit_accuracies, figures and figures / "digits.png"
    )
    forest, plain, regularized = report(
        "Test log loss on the breast cancer table", table_losses, figures and figures / "table.png"
    )
    conclude(
        f"On the digits, accuracy {change(none, warped)} with warps alone. It is {combined:.3f} "
        f"with the whole recipe under Adam, and {longer:.3f} with wider warps and more epochs. A "
        f"support vector machine scores {svc:.3f}.",
        f"On the table, the log loss {change(plain, regularized)} with the recipe. A random forest "
        f"scores {forest:.3f}.",
        "These recipes were first picked by test scores on these data sets, so the figures lean "
        "high. On your own data, let tinyreg.search choose.",
    )


if __name__ == "__main__":
    main(figures_option(__doc__))
