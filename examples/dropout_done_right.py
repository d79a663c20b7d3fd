"""Dropout beside the usual ways to get it wrong, which are written here as plug-ins."""

import numpy as np
from common import (
    CROSS_ENTROPY,
    change,
    conclude,
    digits,
    digits_model,
    figures_option,
    network,
    panels,
    print_table,
    scores,
)

import tinyreg
from tinyreg import nn
from tinyreg import regularizers as reg

DROPOUT = reg.Dropout(0.5, inputs=0.2)
RATES = {"0": 0.2, "2": 0.5, "4": 0.5}  # the same, by the name of the layer that is entered


class StaleMasks(reg.Regularizer):
    """Wrong: all the examples of a batch, an epoch or the whole run share one mask."""

    per: str

    def start(self, site):
        site.select_layers(None, nn.Linear)
        site.state = {name: tinyreg.ones(layer.in_features) for name, layer in site.layers.items()}
        site.derived = {layer: name for name, layer in site.layers.items()}

    def start_epoch(self, site):
        if self.per == "epoch" or site.epoch == 0:
            self.draw(site)

    def batch(self, site, batch):
        if self.per == "batch":
            self.draw(site)
        return batch

    def draw(self, site):
        for name, mask in site.state.items():
            mask.copy_((tinyreg.rand_like(mask) >= RATES[name]) / (1 - RATES[name]))

    def layer_input(self, site, layer, input):
        return input * site.state[site.derived[layer]]


class Unscaled(reg.Regularizer):
    """Classic dropout, which is wrong unless the weights are scaled afterwards."""

    layer: str

    def start(self, site):
        site.select_layers(self.layer, nn.Linear)

    def layer_input(self, site, layer, input):
        return input * (tinyreg.rand_like(input) >= RATES[self.layer])


def masks():
    splits, rows = [digits(seed) for seed in range(3)], {}
    for per in ("example", "batch", "epoch", "run"):
        recipe = DROPOUT if per == "example" else StaleMasks(per)
        runs = [scores(digits_model(train, recipe), validation) for train, validation, _ in splits]
        rows[f"per {per}"] = {score: np.mean([run[score] for run in runs]) for score in runs[0]}
    print_table("A new mask: validation scores on the digits, as means of three splits", rows)
    example, batch, _, run = (row["loss"] for row in rows.values())
    return (
        f"Draw a mask for each example. With one for each batch the loss {change(example, batch)}, "
        f"and with one for the whole run it is {run:.3f}."
    )


def scaling(model, train, validation):
    classic = digits_model(train, [Unscaled(layer) for layer in RATES])
    models = {
        "forgotten": classic,
        "of the weights, afterwards": reg.classic_to_inverted(classic, RATES),
        "inverted, in training": model,
    }
    rows = {name: scores(model, validation) for name, model in models.items()}
    print_table("Scaling, on one split", rows)
    forgotten, afterwards, inverted = (row["loss"] for row in rows.values())
    return (
        f"Scale what is kept. If that is forgotten the loss {change(inverted, forgotten)}, and "
        f"scaling the weights afterwards gives {afterwards:.3f}."
    )


def left_on(model, validation, figures):
    x, y = validation[0], tinyreg.tensor(validation[1])
    spread = reg.monte_carlo(model, x, DROPOUT, samples=200, transform=nn.Softmax(1), seed=0)
    right = spread.mean.argmax(1) == y
    accuracies = {
        "off": scores(model, validation)["accuracy"],
        "on, one pass": (spread.samples.argmax(2) == y).float().mean(),
        "on, mean of 200": right.float().mean(),
    }
    print_table("Dropout at evaluation", {n: {"accuracy": a} for n, a in accuracies.items()})

    doubt = spread.std.mean(1)
    groups = {"right": doubt[right], "wrong": doubt[~right]}
    rows = {name: {"images": len(d), "deviation": d.mean()} for name, d in groups.items()}
    print_table("Spread of the probabilities over those passes", rows)
    if figures:
        title = "Dropout left on predicts no better, but it shows where the model is unsure"
        with panels(figures / "dropout.png", title, 2, size=(4.4, 3.2)) as (first, second):
            running = (spread.samples.cumsum(0).argmax(2) == y).float().mean(1)
            first.semilogx(range(1, 201), running.numpy(), label="dropout on")
            first.axhline(accuracies["off"], c="k", ls=":", label="dropout off")
            first.set(xlabel="passes averaged", ylabel="validation accuracy")
            second.hist([d.numpy() for d in groups.values()], 12, density=True, label=[*groups])
            second.set(xlabel="deviation of an image's probabilities", ylabel="density")
            first.set_title("Averaging wins back most of the accuracy")
            second.set_title("Wrong answers vary more between passes")
            first.legend()
            second.legend()
    off, one, mean = accuracies.values()
    return (
        f"Turn dropout off to predict. Left on, accuracy {change(off, one)}, and the mean of 200 "
        f"passes gives {mean:.3f}. Those passes vary "
        f"{rows['wrong']['deviation'] / rows['right']['deviation']:.1f} times as much on wrong "
        "answers as on right ones."
    )


def ensemble():
    model = network(4, 10, 3).double()
    x = tinyreg.randn(5, 4).double()
    each, whole = reg.subnetworks(model, x, "2", p=0.3), tinyreg.predict(model, x)
    arithmetic = tinyreg.einsum("m,mnc->nc", each.probabilities, each.outputs.softmax(2))
    geometric = tinyreg.einsum("m,mnc->nc", each.probabilities, each.outputs.log_softmax(2)).exp()
    gaps = {
        "mean of outputs": each.mean() - whole,
        "geometric mean of softmaxes": geometric / geometric.sum(1, True) - whole.softmax(1),
        "plain mean of softmaxes": arithmetic - whole.softmax(1),
    }
    rows = {name: {"largest gap": gap.abs().max()} for name, gap in gaps.items()}
    print_table("All 1,024 subnetworks against the network in eval mode", rows)
    return (
        "With dropout before the last layer, eval mode gives the mean output of all subnetworks, "
        f"to within {rows['mean of outputs']['largest gap']:.0e}."
    )


def gradient_error(fixed):
    """How far the gradient for the input is from central differences, as a share of their size."""
    model = nn.Sequential(network(4, 10, 10), nn.Dropout(0.5), nn.Linear(10, 3)).double()
    x, y = tinyreg.randn(5, 4).double().requires_grad_(), tinyreg.randint(3, (5,))

    def loss(x):
        if fixed:
            tinyreg.manual_seed(1)
        return CROSS_ENTROPY(model(x), y)

    loss(x).backward()
    nudges = 1e-6 * tinyreg.eye(20).double().reshape(20, 5, 4)
    estimate = tinyreg.stack([(loss(x + d) - loss(x - d)) / 2e-6 for d in nudges]).detach()
    return (x.grad.flatten() - estimate).norm() / (x.grad.norm() + estimate.norm())


def main(figures=None):
    train, validation, _ = digits()
    model = digits_model(train, DROPOUT)
    findings = (
        masks(),
        scaling(model, train, validation),
        left_on(model, validation, figures),
        ensemble(),
    )
    errors = {"fresh masks": gradient_error(False), "fixed masks": gradient_error(True)}
    print_table("Gradient check", {name: {"relative error": e} for name, e in errors.items()})
    conclude(*findings, f"Fix the masks to check gradients: the error {change(*errors.values())}.")


if __name__ == "__main__":
    main(figures_option(__doc__))
