"""What the examples share: the digits, a network, and ways to print and to draw.

The digits are UCI's (E. Alpaydin and C. Kaynak, CC BY 4.0), as bundled with scikit-learn.
"""

import argparse
import contextlib
import io
import textwrap
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tinyreg
from tinyreg import nn, optim

CROSS_ENTROPY = nn.CrossEntropyLoss()


def half_squared_error(output, target):
    return ((output - target) ** 2).mean() / 2


def digits(seed=0):
    """200 training, 400 validation and 1,197 test images, each a pair (pixels, labels)."""
    x, y = load_digits(return_X_y=True)
    sets = []
    for size in (200, 400):
        part, x, labels, y = train_test_split(x, y, train_size=size, stratify=y, random_state=seed)
        sets.append((part / 16, labels))
    return *sets, (x / 16, y)


def network(*widths, activation=nn.ReLU, seed=0):
    """Linear layers named "0", "2", "4"..., with weights of variance 2 / fan-in."""
    tinyreg.manual_seed(seed)
    layers = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), activation()]
        nn.init.kaiming_normal_(layers[-2].weight)
        nn.init.zeros_(layers[-2].bias)
    return nn.Sequential(*layers[:-1])


def digits_model(data, recipe, optimizer=optim.SGD, lr=0.1, epochs=200):
    """A trained 64-128-128-10 network. All share their initial weights and batch order."""
    model = network(64, 128, 128, 10)
    tinyreg.fit(
        model, data, loss=CROSS_ENTROPY, optimizer=optimizer(model.parameters(), lr=lr),
        regularizers=recipe, epochs=epochs, batch_size=20, seed=0, progress=False,
    )  # fmt: skip
    return model


def scores(model, data):
    return tinyreg.evaluate(model, data, loss=CROSS_ENTROPY)


def print_table(title, rows):
    """Print {row: {column: number}}."""
    widths = {name: max(len(name), 9) for name in next(iter(rows.values()))}
    left = max(map(len, rows))
    print(title)
    print(" " * (left + 2), *(f" {name:>{width}}" for name, width in widths.items()))
    for label, row in rows.items():
        print(f"  {label:{left}}", *(f" {float(row[n]):{w}.4g}" for n, w in widths.items()))
    print()


def change(before, after):
    """Words for the step from one number to another, such as "falls from 0.5 to 0.25"."""
    before, after = (float(f"{float(value):.3g}") for value in (before, after))
    if before == after:
        return f"stays at {before:g}"
    return f"{'falls' if after < before else 'rises'} from {before:g} to {after:g}"


def conclude(*findings):
    print("What this shows")
    for finding in findings:
        print(textwrap.fill(finding, 96, initial_indent="- ", subsequent_indent="  "))


@contextlib.contextmanager
def panels(path, title, columns=1, rows=1, size=(2.7, 2.7), **options):
    """Axes to draw on, each of `size` inches. They are saved to `path` afterwards."""
    from matplotlib.figure import Figure
    from PIL import Image

    figure = Figure((size[0] * columns, size[1] * rows), dpi=90, layout="constrained")
    figure.suptitle(title, fontweight="bold")
    yield figure.subplots(rows, columns, **options)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(drawn := io.BytesIO())
    Image.open(drawn).quantize(128).save(path, optimize=True)  # a palette makes the file small
    print(f"Saved {path.name}\n")


def figures_option(description):
    """The folder that the command line names with --figures, or None."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--figures", type=Path, metavar="DIR", help="save the plots in this folder")
    folder = parser.parse_args().figures
    if folder and not find_spec("matplotlib"):
        parser.error("--figures needs matplotlib: pip install matplotlib")
    return folder
