"""Tell two noisy rings apart with no regularizer, L2, dropout and both."""

import numpy as np
from common import change, conclude, figures_option, network, panels, print_table

import tinyreg
from tinyreg import nn, optim
from tinyreg import regularizers as reg

POINTS, LOSS = 300, nn.BCELoss()
RECIPES = {
    "none": [],
    "L2": [reg.L2(0.7 / POINTS)],
    "dropout": [reg.Dropout(0.2)],
    "both": [reg.L2(0.5 / POINTS), reg.Dropout(0.15)],
}


def rings(count, seed):
    """Class 0 lies near radius 0.5, and class 1 near radius 1."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 2
    radius, angle = random.normal(0.5 + 0.5 * labels, 0.15), random.uniform(0, 2 * np.pi, count)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]), labels


TRAIN = rings(POINTS, 0)


def trained(data, recipe, optimizer, lr):
    model = network(2, 64, 32, 16, 1).append(nn.Sigmoid())
    tinyreg.fit(
        model, data, loss=LOSS, optimizer=optimizer(model.parameters(), lr=lr),
        regularizers=recipe, epochs=3000, batch_size=POINTS, seed=0, progress=False,
    )  # fmt: skip
    return model


class BestPossible(nn.Module):
    """The true probability of class 1, which no model can beat on average."""

    def forward(self, x):
        return ((x.norm(dim=1, keepdim=True) - 0.75) * 0.5 / 0.15**2).sigmoid()


def compare(optimizer, lr):
    """Train under each recipe. Returns the models, and their scores on many new points."""
    sets = {"training": TRAIN, "100 new": rings(100, 1), "10,000 new": rings(10_000, 2)}
    models = {name: trained(TRAIN, recipe, optimizer, lr) for name, recipe in RECIPES.items()}
    scores = {
        name: {n: tinyreg.evaluate(model, data, loss=LOSS) for n, data in sets.items()}
        for name, model in (models | {"best possible": BestPossible()}).items()
    }
    for score in ("loss", "accuracy"):
        rows = {name: {n: row[n][score] for n in sets} for name, row in scores.items()}
        print_table(f"{score.title()} on the rings, under {optimizer.__name__}", rows)
    return models, {name: row["10,000 new"] for name, row in scores.items()}


def draw_boundary(ax, model):
    grid, angles = np.meshgrid(*[np.linspace(-1.2, 1.2, 250)] * 2), np.linspace(0, 2 * np.pi, 100)
    outer = tinyreg.predict(model, np.reshape(grid, (2, -1)).T).reshape(250, 250).numpy()
    ax.contourf(*grid, outer, [-1, 0.1, 0.9, 2], colors=["#bcd7f0", "white", "#fbdcc0"])
    ax.contour(*grid, outer, [0.5], colors="k", linewidths=1.3)
    for label, ring in enumerate(("inner ring", "outer ring")):
        ax.plot(*TRAIN[0][TRAIN[1] == label].T, ".", markersize=4, label=ring)
    ax.plot([], [], "k", label="boundary")
    ax.plot([], [], "s", color="white", markeredgecolor="0.5", label="under 90% sure")
    ax.plot(0.75 * np.cos(angles), 0.75 * np.sin(angles), "C2--", label="best possible")
    ax.set(xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), xticks=[], yticks=[])


def draw_probabilities(ax, model):
    x, y = rings(1000, 3)
    outer, radius = tinyreg.predict(model, x).numpy()[:, 0], np.linalg.norm(x, axis=1)
    truth, order = tinyreg.predict(BestPossible(), x).numpy()[:, 0], np.argsort(radius)
    blunders = abs(outer - y) > 0.99
    ax.plot(radius, outer, ".", color="0.6", markersize=3, label="1,000 new points")
    ax.plot(radius[blunders], outer[blunders], "x", color="C3", label="99% sure and wrong")
    ax.plot(radius[order], truth[order], "C2--", label="best possible")
    ax.set(title=f"{blunders.sum()} sure and wrong", xlabel="radius", xlim=(0.3, 1.2))


def draw(models, scores, figures):
    title = "Left alone, a network is sure even where the rings overlap. L2 restores its doubt"
    with panels(figures / "rings.png", title, 4, 2, (2.8, 2.65), sharey="row") as axes:
        for (top, bottom), (name, model) in zip(axes.T, models.items(), strict=True):
            draw_boundary(top, model)
            draw_probabilities(bottom, model)
            top.set(title=f"{name}: loss {scores[name]['loss']:.2f}", aspect="equal")
        axes[1, 0].set_ylabel("probability of the outer ring")
        for ax in axes[:, -1]:
            ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def main(figures=None):
    _, sgd = compare(optim.SGD, lr=0.05)
    models, adam = compare(optim.Adam, lr=0.01)
    if figures:
        draw(models, adam, figures)

    none, l2, dropout, both, best = (row["loss"] for row in adam.values())
    accuracies = [scores[name]["accuracy"] for scores in (sgd, adam) for name in RECIPES]
    conclude(
        "Plain SGD does not get as far as memorizing these points, so there is little to cure. "
        f"With L2, the loss on 10,000 new points {change(sgd['none']['loss'], sgd['L2']['loss'])}.",
        f"Adam does memorize them. With L2 its loss {change(none, l2)}. It is {dropout:.3g} with "
        f"dropout and {both:.3g} with both, and the best possible is {best:.3g}.",
        f"Accuracy is between {min(accuracies):.1%} and {max(accuracies):.1%} in every run. Here "
        "regularizers mend overconfidence, more than the boundary.",
    )


if __name__ == "__main__":
    main(figures_option(__doc__))
