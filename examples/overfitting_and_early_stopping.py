"""Overfit 15 noisy points of a sine curve, cure it three ways, and see why stopping early works."""

import math

import numpy as np
from common import change, conclude, figures_option, half_squared_error, panels, print_table

import tinyreg
from tinyreg import nn, optim
from tinyreg import regularizers as reg

NOISE = 0.2  # so the true curve has a loss of 0.02
CURVATURES, RATE = np.array([1.0, 0.05]), 0.1
AXES = np.array([[math.sqrt(3), -1], [1, math.sqrt(3)]]) / 2  # its columns are turned by 30 degrees


def sine(count, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(-3, 3, count)
    return x, np.sin(x) + random.normal(0, NOISE, count)


def sine_network():
    hidden = nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh()
    return nn.Sequential(*hidden, nn.Linear(32, 1))


def fit_sine(train, validation, recipe, epochs=4000):
    tinyreg.manual_seed(0)
    model = sine_network()
    history = tinyreg.fit(
        model, train, loss=half_squared_error, optimizer=optim.Adam(model.parameters(), lr=0.01),
        regularizers=recipe, validation=validation, epochs=epochs, seed=0,
        progress=False,
    )  # fmt: skip
    return model, history


def sine_four_ways(figures):
    train, validation, fresh = sine(15, 0), sine(30, 1), sine(2000, 2)
    recipes = {
        "none": [],
        "L2": [reg.L2(0.003)],
        "dropout": [reg.Dropout(0.2)],
        "early stopping": [reg.EarlyStopping(patience=1000)],
    }
    runs = {name: fit_sine(train, validation, recipe) for name, recipe in recipes.items()}

    def losses(model):
        sets = {"training": train, "fresh points": fresh}
        return {n: tinyreg.evaluate(model, sets[n], loss=half_squared_error)["loss"] for n in sets}

    table = {name: losses(model) for name, (model, _) in runs.items()}
    print_table("Loss on the sine curve", table)
    new = {name: row["fresh points"] for name, row in table.items()}

    stopped, history = runs["early stopping"]
    last, _ = fit_sine(train, validation, [], history.epochs)  # the same steps, nothing restored
    rows = {
        "best weights": {"epochs": history.best_epoch + 1, **losses(stopped)},
        "last weights": {"epochs": history.epochs, **losses(last)},
    }
    print_table("Stopping without restoring", rows)

    if figures:
        x = np.linspace(-3, 3, 300)
        title = "Left alone, a network fits the noise. A regularizer keeps it nearer the true curve"
        with panels(figures / "sine.png", title, 4, 2, (2.7, 2.4), sharey="row") as axes:
            for (top, bottom), (name, (model, history)) in zip(axes.T, runs.items(), strict=True):
                top.plot(*train, "k.", label="training points", zorder=3)
                top.plot(x, np.sin(x), "--", color="0.5", label="true curve")
                top.plot(x, tinyreg.predict(model, x).numpy(), "C3", label="network")
                top.set(title=f"{name}\nfresh loss {new[name]:.3f}", ylim=(-2, 2))
                history.plot(ax=bottom).get_legend().remove()
                bottom.set(xscale="log", xlim=(1, 4000), yscale="log", ylim=(3e-4, 0.5))
            for ax, label in zip(axes[:, 0], ("y", "loss"), strict=True):
                ax.set_ylabel(label)
            for ax in axes[:, -1]:
                ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)

    return [
        f"Without a regularizer the loss is {table['none']['training']:.4f} on the training points "
        f"and {new['none']:.3f} on fresh ones, where the noise alone costs {NOISE**2 / 2:.2f}. "
        "That gap is overfitting.",
        f"With L2 the loss on fresh points {change(new['none'], new['L2'])}. It is "
        f"{new['dropout']:.3f} with dropout, and {new['early stopping']:.3f} with early stopping.",
        "Early stopping must restore its best weights. With the last ones instead, that loss "
        f"{change(new['early stopping'], rows['last weights']['fresh points'])}.",
    ]


def descend(recipe, steps, axes=AXES):
    """Gradient descent from 0, on a quadratic bowl with these axes whose minimum is (1, 1)."""
    x = (axes * np.sqrt(2 * CURVATURES)).T  # two examples, whose loss has those curvatures
    model = nn.Linear(2, 1, bias=False).double()
    nn.init.zeros_(model.weight)
    optimizer = optim.SGD(model.parameters(), lr=RATE)
    tinyreg.fit(
        model, (x, x.sum(1)), loss=half_squared_error, optimizer=optimizer, regularizers=recipe,
        epochs=steps, progress=False,
    )  # fmt: skip
    return model.weight.detach().numpy()[0]


def quadratic(figures):
    h, strength, steps, upright = CURVATURES, 0.025, 400, np.eye(2)
    found = {
        "L2": descend(reg.L2(strength), 3000, upright),
        "h / (h + strength)": h / (h + strength),
        "proximal L1": descend(reg.ProximalL1(strength), 3000, upright),
        "1 - strength / h": 1 - strength / h,
        "400 steps": descend([], steps, upright),
        "1 - (1 - lr h)^steps": 1 - (1 - RATE * h) ** steps,
    }
    rows = {name: {"h = 1": steep, "h = 0.05": flat} for name, (steep, flat) in found.items()}
    print_table(f"What is left of a weight of 1 at curvature h, for strength {strength}", rows)

    x = np.linspace(0, 10, 10_001)
    gap = 1 - np.exp(-x) - x / (1 + x)
    rows = {"largest": {"gap": gap.max(), "h / strength": x[gap.argmax()]}}
    print_table("Gap between those factors in the limit of small steps", rows)

    pairs = {n: (descend([], n), descend(reg.L2(1 / (RATE * n)), 2000)) for n in (10, 40, 160)}
    rows = {f"{n} steps": {"distance": math.dist(*pair)} for n, pair in pairs.items()}
    print_table("From stopping early to L2 with strength = 1 / (lr * steps), axes turned", rows)

    if figures:
        grid = np.stack(np.meshgrid(*[np.linspace(-0.1, 1.6, 80)] * 2), -1)
        path = np.array([(0, 0), *(descend([], round(1.5**n)) for n in range(18))])
        ridge = np.array([(0, 0), *(descend(reg.L2(10 / 1.5**n), 1000) for n in range(18))])
        title = "Gradient descent passes close to the solutions of L2"
        with panels(figures / "quadratic.png", title, size=(5.6, 4.2)) as ax:
            heights = np.sqrt(((grid - 1) @ AXES) ** 2 @ h)
            ax.contour(*grid.transpose(2, 0, 1), heights, 10, colors="0.85")
            ax.plot(*path.T, label="more and more steps")
            ax.plot(*ridge.T, label="less and less L2")
            for n, pair in pairs.items():
                ax.plot(*np.transpose(pair), "k.:")
                ax.annotate(f" {n} steps", pair[0], va="top")
            ax.plot([], [], "k.:", label="n steps, and L2 of strength 1 / (lr * n)")
            ax.plot(1, 1, "k*", markersize=10, label="minimum of the training loss")
            ax.set(xlabel="first weight", ylabel="second weight")
            ax.legend(loc="upper left")

    (steep, flat), (steep_l2, flat_l2) = found["400 steps"], found["L2"]
    return (
        f"Stopping early acts much like L2. It leaves {steep:.0%} of a weight in the steep "
        f"direction and {flat:.0%} in the flat one, and L2 leaves {steep_l2:.0%} and {flat_l2:.0%}."
    )


def main(figures=None):
    conclude(*sine_four_ways(figures), quadratic(figures))


if __name__ == "__main__":
    main(figures_option(__doc__))
