"""Compare four regularizers with none, on a few handwritten digits.

Validation loss picks each method's strength, and the test images are scored once. The data is
UCI's optical digits (E. Alpaydin and C. Kaynak, CC BY 4.0), as bundled with scikit-learn.
"""

import argparse
import math
import sys
import textwrap
from itertools import pairwise
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tinyreg
from tinyreg import nn, optim, transforms
from tinyreg import regularizers as reg

VALIDATION_IMAGES = 400
LOSS = nn.CrossEntropyLoss()


def main():
    options = parse_options()
    methods = candidates(options)
    pixels, labels = load_digits(return_X_y=True)
    scores = {method: [] for method in methods}
    for number, seed in enumerate(range(options.seed, options.seed + options.splits), 1):
        train, validation, test = split(pixels / 16, labels, 10 * options.train_per_class, seed)
        print(
            f"Split {number}: {len(train[1])} training, {len(validation[1])} validation "
            f"and {len(test[1])} test images"
        )
        study = tinyreg.select(
            lambda: make_model(options.hidden),
            train,
            loss=LOSS,
            optimizer=lambda params: optim.SGD(params, lr=options.learning_rate),
            candidates=[recipe for recipes in methods.values() for recipe in recipes],
            validation=validation,
            epochs=options.epochs,
            batch_size=20,
            seed=seed,
        )
        chosen = {method: choose(study, recipes) for method, recipes in methods.items()}
        print_candidates(study, chosen)
        for method, result in chosen.items():
            scores[method].append(score(result, test))
        if options.figures:
            save_curves(chosen, options.figures / f"split-{number}.png")
    print_scores("Test accuracy", {m: [s["accuracy"] for s in scores[m]] for m in methods})
    print_scores("Test loss", {m: [s["loss"] for s in scores[m]] for m in methods})
    print_findings(scores)


def candidates(options):
    """The recipes that each method may choose from."""
    shift = transforms.RandomShift(1)
    return {
        "none": [[]],
        "L2": [[reg.L2(strength)] for strength in options.l2],
        "dropout": [[reg.Dropout(hidden, inputs=inputs)] for inputs, hidden in options.dropout],
        "early stopping": [[reg.EarlyStopping(patience)] for patience in options.patience],
        "shifts": [[reg.Augment(shift, shape=(1, 8, 8), p=share)] for share in options.shift],
    }


def split(pixels, labels, training_images, seed):
    """Training, validation and test sets, each with the same share of every digit."""
    x, x_rest, y, y_rest = train_test_split(
        pixels, labels, train_size=training_images, stratify=labels, random_state=seed
    )
    x_val, x_test, y_val, y_test = train_test_split(
        x_rest, y_rest, train_size=VALIDATION_IMAGES, stratify=y_rest, random_state=seed
    )
    return (x, y), (x_val, y_val), (x_test, y_test)


def make_model(hidden):
    layers = []
    for inputs, outputs in pairwise([64, *hidden, 10]):
        linear = nn.Linear(inputs, outputs)
        nn.init.kaiming_normal_(linear.weight)
        nn.init.zeros_(linear.bias)
        layers += [linear, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def choose(study, recipes):
    """Of these recipes, the result with the lowest validation loss."""
    return min((r for r in study.results if r.recipe in recipes), key=lambda r: r.rank)


def score(result, test):
    if result.failure:
        return {"accuracy": math.nan, "loss": math.nan}
    return tinyreg.evaluate(result.model, test, loss=LOSS)


def print_candidates(study, chosen):
    print("  validation loss (* marks each method's choice)")
    for result in study.results:
        mark = "*" if result in chosen.values() and not result.failure else " "
        print(f"  {result.score:7.4f} {mark} {result.name} {result.failure or ''}".rstrip())
    if not chosen["early stopping"].failure:
        (history,) = chosen["early stopping"].histories
        print(f"  early stopping keeps epoch {history.best_epoch + 1} of {history.epochs}")
    print()


def print_scores(title, rows):
    columns = [f"split {number + 1}" for number in range(len(rows["none"]))] + ["mean"]
    print(f"{title:16}" + "".join(f"{column:>9}" for column in columns))
    for method, values in rows.items():
        print(f"{method:16}" + "".join(f" {value:8.4f}" for value in [*values, np.mean(values)]))
    print()


def print_findings(scores):
    means = {
        name: {method: np.mean([run[name] for run in runs]) for method, runs in scores.items()}
        for name in ("loss", "accuracy")
    }
    loss, accuracy = means.values()
    finished = [method for method in scores if not math.isnan(loss[method])]
    better = [method for method in finished if loss[method] < loss["none"]]
    best = min(finished, key=loss.get, default="none")
    gain = max((accuracy[method] for method in finished), default=math.nan) - accuracy["none"]
    spread = np.ptp([run["accuracy"] for run in scores["none"]])
    findings = [
        f"{len(better)} of the {len(scores) - 1} regularizers lowered the mean test loss. The "
        f"lowest is {loss[best]:.3f} ({best}), against {loss['none']:.3f} without any.",
        f"The largest gain in mean accuracy is {100 * gain:.1f} points.",
    ]
    if spread > gain:
        findings[-1] += (
            f" The choice of split alone moves accuracy by {100 * spread:.1f}, so compare methods "
            "on the same splits, and on several."
        )
    print("What this shows")
    for finding in findings:
        print(textwrap.fill(finding, 96, initial_indent="- ", subsequent_indent="  "))


def save_curves(chosen, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(17, 3.8), layout="constrained")
    panels = figure.subplots(1, len(chosen), sharex=True, sharey=True)
    for ax, result in zip(panels, chosen.values(), strict=True):
        if not result.failure:
            result.histories[0].plot(ax=ax)
        ax.set_title(textwrap.fill(result.name, 36), fontsize=10)
    panels[0].set(yscale="log", ylabel="cross-entropy")
    figure.savefig(path)
    print(f"Saved the learning curves to {path}\n")


def number(kind, wanted, accept):
    """An option type that says what it wants."""

    def parse(text):
        try:
            if accept(value := kind(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"must be {wanted}, not {text!r}")

    return parse


def dropout_rates(text):
    inputs, comma, hidden = text.rpartition(",")
    return float(inputs) if comma else 0.0, float(hidden)


def parse_options():
    seed = number(int, "a whole number from 0 to 2**31", lambda n: 0 <= n <= 2**31)
    count = number(int, "a whole number of at least 1", lambda n: n >= 1)
    images = number(int, "from 1 to 130, to leave images for testing", lambda n: 1 <= n <= 130)
    rate = number(float, "a number above 0", lambda x: 0 < x < math.inf)
    strength = number(float, "a number of at least 0", lambda x: 0 <= x < math.inf)
    share = number(float, "a share of the images from 0 to 1", lambda x: 0 <= x <= 1)
    rates = number(
        dropout_rates,
        "a rate from 0 to below 1, or two of them as INPUTS,HIDDEN",
        lambda pair: all(0 <= x < 1 for x in pair),
    )
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--seed", type=seed, default=0, help="of the first split")
    add("--splits", type=count, default=3, help="how many random splits to average")
    add("--train-per-class", type=images, default=20, help="training images of each digit")
    add("--hidden", type=count, nargs="+", default=[128, 128], help="widths of the hidden layers")
    add("--epochs", type=count, default=200, help="passes over the training images")
    add("--learning-rate", type=rate, default=0.1, help="of SGD")
    add("--l2", type=strength, nargs="+", default=[3e-4, 1e-3, 3e-3], help="strengths to try")
    add(
        "--dropout",
        type=rates,
        nargs="+",
        default=[(0.0, 0.3), (0.0, 0.5), (0.2, 0.5)],
        help="rates to try: 0.3, or 0.2,0.5 for inputs and hidden layers",
    )
    add("--shift", type=share, nargs="+", default=[0.5, 1.0], help="shares of the images to shift")
    add("--patience", type=count, nargs="+", default=[20], help="epochs to wait for a new best")
    add("--figures", type=Path, metavar="DIR", help="save the learning curves in this folder")
    options = parser.parse_args()
    if options.figures:
        try:
            import matplotlib  # noqa: F401

            options.figures.mkdir(parents=True, exist_ok=True)
        except (ImportError, OSError) as error:
            parser.error(f"--figures needs matplotlib and a folder to write in: {error}")
    return options


if __name__ == "__main__":
    try:
        main()
    except tinyreg.DivergenceError as error:
        sys.exit(f"Every candidate diverged: {error}")
