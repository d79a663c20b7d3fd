"""Tell two noisy rings apart with no regularizer, L2, dropout and both."""

import numpy as np
from common import figures_option, network, panels, print_table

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


def trained(data, recipe):
    model = network(2, 64, 32, 16, 1).append(nn.Sigmoid())
    tinyreg.fit(
        model, data, loss=LOSS, optimizer=optim.SGD(model.parameters(), lr=0.05),
        regularizers=recipe, epochs=3000, batch_size=POINTS, seed=0, progress=False,
    )  # fmt: skip
    return model


class BestPossible(nn.Module):
    """The true probability of class 1, which no model can beat on average."""

    def forward(self, x):
        return ((x.norm(dim=1, keepdim=True) - 0.75) * 0.5 / 0.15**2).sigmoid()


def main(figures=None):
    train = rings(POINTS, 0)
    sets = {"training": train, "100 new": rings(100, 1), "10,000 new": rings(10_000, 2)}
    models = {name: trained(train, recipe) for name, recipe in RECIPES.items()}
    for score in ("loss", "accuracy"):
        rows = {
            name: {n: tinyreg.evaluate(model, data, loss=LOSS)[score] for n, data in sets.items()}
            for name, model in (models | {"best possible": BestPossible()}).items()
        }
        print_table(f"{score.title()} on the rings", rows)

    if figures:
        grid = np.meshgrid(*[np.linspace(-1.5, 1.5, 150)] * 2)
        with panels(figures / "rings.png", 4, size=(2.5, 2.7)) as axes:
            for ax, (name, model) in zip(axes, models.items(), strict=True):
                outer = (
                    tinyreg.predict(model, np.reshape(grid, (2, -1)).T).reshape(150, 150).numpy()
                )
                ax.contourf(*grid, outer, [-1, 0.1, 0.5, 0.9, 2], cmap="coolwarm", alpha=0.3)
                ax.contour(*grid, outer, [0.5], colors="k")
                ax.scatter(*train[0].T, s=5, c=train[1], cmap="coolwarm")
                ax.set(title=name, aspect="equal", xticks=[], yticks=[])


if __name__ == "__main__":
    main(figures_option(__doc__))
