"""What L2, L1 and weight decay each do to the weights, and what their strengths mean."""

import numpy as np
from common import (
    CROSS_ENTROPY,
    change,
    conclude,
    digits,
    digits_model,
    figures_option,
    half_squared_error,
    network,
    panels,
    print_table,
    scores,
)
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

import tinyreg
from tinyreg import nn, optim
from tinyreg import regularizers as reg


def weights_of(model):
    return np.concatenate([layer.weight.detach().numpy().ravel() for layer in model[::2]])


def pixel_shares(model):
    """The norm of the weights that leave each pixel, over what it was before training."""
    start = network(64, 128, 128, 10)
    return (model[0].weight.norm(dim=0) / start[0].weight.norm(dim=0)).detach().numpy()


def sparsity(train, validation, figures):
    recipes = [[], reg.L2(3e-3), reg.L1(3e-4), reg.ProximalL1(3e-4), reg.GroupLasso(0.01, on="0")]
    models = {type(r).__name__ if r else "none": digits_model(train, r) for r in recipes}
    rows = {
        name: {
            **scores(model, validation),
            "within 0.001 of 0": np.mean(abs(weights_of(model)) < 1e-3),
            "exactly 0": np.mean(weights_of(model) == 0),
            "unused pixels": np.sum(pixel_shares(model) == 0),
        }
        for name, model in models.items()
    }
    print_table("Penalties on the digits: validation scores, and shares of the weights", rows)
    if figures:
        draw_sparsity(models, figures)
    return [
        f"L2 shrinks the weights but leaves {rows['L2']['exactly 0']:.0%} at zero. The validation "
        f"loss {change(rows['none']['loss'], rows['L2']['loss'])}.",
        f"L1 brings {rows['L1']['within 0.001 of 0']:.0%} of the weights close to zero, and "
        f"{rows['L1']['exactly 0']:.0%} onto it. ProximalL1 makes "
        f"{rows['ProximalL1']['exactly 0']:.0%} exactly zero, and GroupLasso removes "
        f"{rows['GroupLasso']['unused pixels']} whole pixels.",
    ]


def draw_sparsity(models, figures):
    title = "L1 leaves weights near zero, ProximalL1 puts them on it, and GroupLasso removes pixels"
    with panels(figures / "weights.png", title, len(models), 2, (2.2, 2.4), sharey="row") as axes:
        for (top, bottom), (name, model) in zip(axes.T, models.items(), strict=True):
            sizes, shares = abs(weights_of(model)), pixel_shares(model).reshape(8, 8)
            exponents = np.log10(sizes[sizes > 0]).clip(-7, 0)
            top.hist(exponents, np.linspace(-7, 0, 15), weights=[100 / len(sizes)] * len(exponents))
            top.bar(-8.5, 100 * np.mean(sizes == 0), color="C3")
            top.set_xticks([-8.5, -6, -3, 0], ["0", "$10^{-6}$", "$10^{-3}$", "1"])
            top.set(title=f"{name}\n{np.mean(sizes == 0):.0%} exactly 0", xlabel="size of a weight")
            image = bottom.imshow(shares, "Blues", vmin=0, vmax=1.2)
            bottom.plot(*np.nonzero(shares.T == 0), "x", color="C3", markeredgewidth=2)
            bottom.set(xlabel=f"{np.sum(shares == 0)} pixels removed", xticks=[], yticks=[])
        axes[0, 0].set_ylabel("% of the weights")
        axes[1, 0].set_ylabel("the 8 × 8 pixels")
        bottom.figure.colorbar(image, label="share of norm left")


def linear_weights(data, outputs, loss, regularizer):
    model = nn.Linear(64, outputs).double()
    tinyreg.fit(
        model, data, loss=loss, optimizer=optim.SGD(model.parameters(), lr=0.1, momentum=0.97),
        regularizers=regularizer, epochs=2000, batch_size=200, progress=False,
    )  # fmt: skip
    return model.weight.detach().numpy()


def conventions(train):
    x, y = train
    x, n = x - x.mean(0), len(y)
    posterior_mode = np.linalg.solve(x.T @ x + np.eye(64) / 0.5, x.T @ y)  # noise of variance 1
    lasso = Lasso(1 / (n * 0.2), tol=1e-12, max_iter=10**5)
    logistic = LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-12)
    regression, classification = (1, half_squared_error), (10, CROSS_ENTROPY)
    rows = {}
    for convention, value, penalty, task, solution in [
        ("gaussian_variance", 0.5, reg.L2, regression, posterior_mode),
        ("ridge_alpha", 2.0, reg.L2, regression, Ridge(2.0).fit(x, y).coef_),
        ("laplace_scale", 0.2, reg.ProximalL1, regression, lasso.fit(x, y).coef_),
        ("logistic_c", 0.5, reg.L2, classification, logistic.fit(x, y).coef_),
    ]:
        strength = reg.strength_from(convention, value, rows=n)
        gap = abs(linear_weights((x, y), *task, penalty(strength)) - solution).max()
        rows[convention] = {"value": value, "strength": strength, "largest gap": gap}
    print_table("A penalty is a prior: linear models against their exact solutions", rows)
    largest = max(row["largest gap"] for row in rows.values())

    names = ["weight_decay", "over_rows", "keras_l2", "mlp_alpha"]
    rows = {c: {"value": reg.strength_to(c, 0.01, rows=n, batch_size=20)} for c in names}
    print_table("L2(0.01) in other conventions, for 200 rows in batches of 20", rows)
    return (
        "A penalty is a prior. With the strength converted, linear models come within "
        f"{largest:.0e} of the most probable weights, and of scikit-learn's."
    )


def idle_weight(regularizer, steps):
    """Where Adam takes a weight of 0.2 whose input is always zero."""
    model = nn.Linear(1, 1, bias=False)
    nn.init.constant_(model.weight, 0.2)
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    tinyreg.fit(
        model, ([[0.0]], [[0.0]]), loss=nn.MSELoss(), optimizer=optimizer, regularizers=regularizer,
        epochs=steps, progress=False,
    )  # fmt: skip
    return {"steps": steps, "weight": model.weight.item()}


def decay_under_adam(train, figures):
    rows = {repr(r): idle_weight(r, 100) for r in (reg.L2(0.001), reg.L2(0.1))}
    rows |= {repr(r): idle_weight(r, 2000) for r in (reg.WeightDecay(0.1), reg.WeightDecay(1))}
    print_table("An idle weight of 0.2 under Adam: L2 ignores its strength", rows)

    brightness = train[0].mean(0)
    left = {
        repr(r): pixel_shares(digits_model(train, r, optim.Adam, lr=1e-3))
        for r in (reg.L2(0.001), reg.WeightDecay(1))
    }
    dim, bright = np.argsort(brightness)[:16], np.argsort(brightness)[-16:]
    rows = {name: {"dim": s[dim].mean(), "bright": s[bright].mean()} for name, s in left.items()}
    print_table("Share of a pixel's weights left under Adam: 16 dimmest and brightest", rows)
    if figures:
        title = "Under Adam, L2 erases the weights of dim pixels, and weight decay does not"
        with panels(figures / "adam.png", title, 2, size=(4.2, 3.1), sharey=True) as axes:
            for ax, (name, share) in zip(axes, left.items(), strict=True):
                ax.plot(brightness, share, "o", alpha=0.6)
                ax.set(title=name, xlabel="a pixel's mean brightness")
            axes[0].set_ylabel("share of its weights' norm left")
    l2, decay = rows.values()
    return (
        f"Under Adam, L2 is not weight decay. It leaves dim pixels {l2['dim']:.0%} of their "
        f"weights' norm and bright ones {l2['bright']:.0%}, while WeightDecay leaves "
        f"{decay['dim']:.0%} and {decay['bright']:.0%}."
    )


def main(figures=None):
    train, validation, _ = digits()
    conclude(
        *sparsity(train, validation, figures), conventions(train), decay_under_adam(train, figures)
    )


if __name__ == "__main__":
    main(figures_option(__doc__))
