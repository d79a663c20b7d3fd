"""Two regularizers of one's own: a penalty is one method, and so is any other stage."""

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
from tinyreg import regularizers as reg


class Roughness(reg.Penalty):
    """Neighbouring pixels should have similar weights. The strength and `on=` are inherited."""

    def value(self, weight):
        images = weight.reshape(-1, 8, 8)
        return images.diff(dim=1).square().sum() + images.diff(dim=2).square().sum()


class FadedInk(reg.Regularizer):
    """Dims each training image by a random share of up to `amount`."""

    amount: float
    strengths = {"amount": 1}  # it must stay below 1, and may follow a schedule

    def batch(self, site, batch):
        fading = tinyreg.rand(len(batch.input), 1) * site.levels["amount"].tensor
        return batch._replace(input=batch.input * (1 - fading))


def main(figures=None):
    train, (x, y), _ = digits()
    both, small = [Roughness(1e-3, on="0"), FadedInk(0.8)], network(64, 8, 10)
    reg.check(both, x[:6], y[:6], model=small, loss=CROSS_ENTROPY)  # raises if either misbehaves
    rows, models = {}, {}
    for recipe in ([], [Roughness(1e-3, on="0")], [FadedInk(0.8)]):
        model = models[repr(recipe)] = digits_model(train, recipe)
        rows[repr(recipe)] = {
            **scores(model, (x, y)),
            "loss on faint images": scores(model, (0.3 * x, y))["loss"],
            "roughness": Roughness(1, on="0")(model).item(),
        }
    print_table("Validation scores on the digits", rows)

    if figures:
        with panels(
            figures / "roughness.png", "The roughness penalty smooths the weights", 1, 3, (6, 1.2)
        ) as axes:
            for ax, (name, model) in zip(axes, models.items(), strict=True):
                units = model[0].weight.detach()[:8].reshape(8, 8, 8)
                ax.imshow(tinyreg.hstack(units.unbind()).numpy(), "coolwarm", vmin=-0.5, vmax=0.5)
                ax.set(title=f"Eight units' weights with {name}", xticks=[], yticks=[])

    none, smooth, faded = rows.values()
    faint = "loss on faint images"
    conclude(
        f"Under the penalty, roughness {change(none['roughness'], smooth['roughness'])}, and the "
        f"loss {change(none['loss'], smooth['loss'])}.",
        f"With faded ink, the loss on faint images {change(none[faint], faded[faint])}, and on "
        f"ordinary ones it {change(none['loss'], faded['loss'])}. Train on the changes that you "
        "expect to meet.",
    )


if __name__ == "__main__":
    main(figures_option(__doc__))
