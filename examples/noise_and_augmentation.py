"""Regularize by changing the data: shifted images, noisy pixels and smoothed labels."""

import numpy as np
from common import (
    CROSS_ENTROPY,
    change,
    conclude,
    digits,
    digits_model,
    figures_option,
    half_squared_error,
    panels,
    print_table,
    scores,
)

import tinyreg
from tinyreg import nn, optim, transforms
from tinyreg import regularizers as reg

SHIFT = transforms.RandomShift(1)


def on_the_digits(train, validation):
    recipes = {
        "none": [],
        "pixel noise 0.1": reg.GaussianNoise(0.1),
        "smoothing 0.1": reg.LabelSmoothing(0.1),
        "half shifted": reg.Augment(SHIFT, shape=(1, 8, 8), p=0.5),
        "all shifted": reg.Augment(SHIFT, shape=(1, 8, 8)),
    }
    rows = {}
    for name, recipe in recipes.items():
        model = digits_model(train, recipe)
        confidence = tinyreg.predict(model, validation[0]).softmax(1).amax(1).mean()
        rows[name] = {**scores(model, validation), "confidence": confidence}
    print_table("Validation scores on the digits", rows)
    none, _, smoothed, half, every = rows.values()
    return [
        f"With half of the images shifted the loss {change(none['loss'], half['loss'])}. With all "
        f"of them shifted it is {every['loss']:.3f}: more augmentation is not always better.",
        f"With smoothed labels confidence {change(none['confidence'], smoothed['confidence'])}. "
        f"Accuracy {change(none['accuracy'], smoothed['accuracy'])} and the loss "
        f"{change(none['loss'], smoothed['loss'])}, so do not judge smoothing by the loss alone.",
    ]


def linear_model(data, outputs, loss, recipe, lr):
    tinyreg.manual_seed(0)
    model = nn.Linear(data[0].shape[1], outputs)
    tinyreg.fit(
        model, data, loss=loss, optimizer=optim.SGD(model.parameters(), lr), regularizers=recipe,
        epochs=1500, batch_size=200, progress=False,
    )  # fmt: skip
    return model


def noise_is_l2():
    x = np.random.default_rng(0).normal(size=(200, 3))
    recipes = {
        "none": [],
        "noise 0.5": [reg.GaussianNoise(0.5), reg.SWA(500)],  # the mean evens out the draws
        "L2 0.25": reg.L2(0.5**2),
    }
    rows = {}
    for name, recipe in recipes.items():
        model = linear_model((x, x @ [2, -1, 0.5]), 1, half_squared_error, recipe, lr=0.05)
        rows[name] = dict(zip(["w1", "w2", "w3"], model.weight[0].tolist(), strict=True))
    print_table("For a linear model, input noise is L2 with the noise's variance", rows)
    plain, noisy, penalized = (row["w1"] for row in rows.values())
    return (
        f"For a linear model, input noise is L2. A weight of {plain:.2f} becomes {noisy:.2f} under "
        f"noise, and {penalized:.2f} under L2 with the noise's variance as its strength."
    )


def smoothing_caps_confidence():
    x, y, rows = np.eye(10), np.arange(10), {}
    for epsilon in (0, 0.1):
        model = linear_model((x, y), 10, CROSS_ENTROPY, reg.LabelSmoothing(epsilon), lr=5)
        rows[f"smoothing {epsilon}"] = {"probability": tinyreg.predict(model, x).softmax(1)[0, 0]}
    print_table("The true class of ten, in a model that is free to be certain", rows)


def leak(x, y):
    """Copies of one image on both sides of a split make validation a test of memory."""
    random = np.random.default_rng(0)
    origin = np.repeat(np.arange(len(x)), 4)
    x, y = x[origin] + random.normal(0, 0.2, (len(origin), 64)), y[origin]
    fresh = origin >= 300
    splits = {
        "before the split": random.permutation(len(origin)) % 4 == 0,
        "after the split": origin % 4 == 0,
    }
    rows = {}
    for name, held_out in splits.items():
        train, validation = ~fresh & ~held_out, ~fresh & held_out
        model = digits_model((x[train], y[train]), [], epochs=40)
        sets = {"validation": validation, "other images": fresh}
        rows[name] = {n: scores(model, (x[s], y[s]))["accuracy"] for n, s in sets.items()}
    print_table("Accuracy with four noisy copies of each of 300 images, made", rows)
    before, after = (100 * (row["validation"] - row["other images"]) for row in rows.values())
    return (
        f"Split first, then augment. Validation accuracy is off by {before:+.1f} points if the "
        f"copies are made before the split, and by {after:+.1f} if they are made after it."
    )


def draw_augmentations(train, figures):
    tinyreg.manual_seed(0)
    images = tinyreg.tensor(train[0][:12]).reshape(-1, 1, 8, 8)
    warp = transforms.RandomAffine(12, (0.1, 0.1), shear=12, interpolation="bicubic", subpixel=True)
    versions = {
        "original": images,
        "shifted": SHIFT(images),
        "noise 0.1": images + 0.1 * tinyreg.randn_like(images),
        "warped": warp(images),
    }
    title = "Augmentation changes the pixels and keeps the digit"
    with panels(figures / "augmentation.png", title, 1, 4, (8, 0.8)) as axes:
        for ax, (name, batch) in zip(axes, versions.items(), strict=True):
            strip = np.hstack(nn.functional.pad(batch, (1, 1))[:, 0].numpy())
            ax.imshow(strip, cmap="gray_r", vmin=0, vmax=1)
            ax.set(xticks=[], yticks=[], frame_on=False)
            ax.set_ylabel(name, rotation=0, ha="right", va="center")


def main(figures=None):
    train, validation, test = digits()
    findings = [*on_the_digits(train, validation), noise_is_l2()]
    smoothing_caps_confidence()
    findings.append(leak(*test))
    if figures:
        draw_augmentations(train, figures)
    conclude(*findings)


if __name__ == "__main__":
    main(figures_option(__doc__))
