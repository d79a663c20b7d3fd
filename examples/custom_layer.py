"""A layer of one's own, on an op with its own derivative: Snake, x + sin(ax)^2 / a."""

import numpy as np
from common import change, conclude, figures_option, network, panels, print_table

import tinyreg
from tinyreg import autograd, nn, optim
from tinyreg import regularizers as reg


class SineSquared(autograd.Function):
    """`x.sin() ** 2` would do as well. This shows how to supply the derivative yourself."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin() ** 2

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad * (2 * x).sin()


class Snake(nn.Module):
    """A periodic activation, whose frequency is trained."""

    def __init__(self):
        super().__init__()
        self.frequency = nn.Parameter(tinyreg.ones(()))

    def forward(self, x):
        return x + SineSquared.apply(self.frequency * x) / self.frequency


def main(figures=None):
    reg.check(Snake(), tinyreg.randn(4, 3))  # raises if, say, the derivative is wrong
    x, loss, rows, curves = np.linspace(-12, 12, 400), nn.MSELoss(), {}, {}
    y, seen = np.sin(2 * x), abs(x) < 6
    for activation in (nn.ReLU, Snake):
        model, name = network(1, 64, 1, activation=activation), activation.__name__
        tinyreg.fit(
            model, (x[seen], y[seen]), loss=loss, optimizer=optim.Adam(model.parameters(), 0.01),
            regularizers=reg.L1(1e-3), epochs=500, seed=0, progress=False,
        )  # fmt: skip
        curves[name] = tinyreg.predict(model, x).numpy()[:, 0]
        errors = (curves[name] - y) ** 2
        rows[name] = {"inside": errors[seen].mean(), "beyond": errors[~seen].mean()}
    print_table("Squared error on a wave, inside and beyond the training range", rows)

    if figures:
        with panels(
            figures / "snake.png", "Snake carries the wave on, and ReLU cannot", size=(7, 2.9)
        ) as ax:
            ax.axvspan(-6, 6, color="0.92", label="training range")
            ax.plot(x, y, "k:", label="wave")
            for name, curve in curves.items():
                ax.plot(x, curve, label=name)
            ax.set_ylim(-2, 2.6)
            ax.legend(ncols=4, loc="upper center")

    relu, snake = rows.values()
    conclude(
        "A layer with a derivative of your own passes reg.check, and trains like a built-in one.",
        f"With Snake in place of ReLU, the error {change(relu['inside'], snake['inside'])} inside "
        f"the training range, and {change(relu['beyond'], snake['beyond'])} beyond it. A periodic "
        "activation suits periodic data.",
    )


if __name__ == "__main__":
    main(figures_option(__doc__))
