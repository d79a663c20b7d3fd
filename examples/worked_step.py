"""One training step of a 2-3-1 ReLU network, small enough to follow with a pencil."""

from common import conclude, figures_option, panels

import tinyreg
from tinyreg import nn, optim
from tinyreg import regularizers as reg

RATE, STRENGTH = 0.2, 0.1
START = {
    "0.weight": [[0.3, -0.3], [-0.2, -0.1], [0.2, -2.0]],
    "0.bias": [0.2, 0.5, 0.1],
    "2.weight": [[-0.5, 1.0, 0.2]],
    "2.bias": [0.2],
}
NAMES = "W1", "b1", "W2", "b2"
X = tinyreg.tensor([[-1.0, -1.0], [1.0, -1.0]])
Y = tinyreg.tensor([[0.0], [1.0]])


class KnownMask(reg.Regularizer):
    """Inverted dropout at a rate of 0.5, with the mask written out instead of drawn."""

    def start(self, site):
        site.select_layers("2", nn.Linear)

    def layer_input(self, site, layer, input):
        return input * tinyreg.tensor([[1, 0, 1], [0, 1, 1]]) / 0.5


def network():
    model = nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1))
    model.load_state_dict({name: tinyreg.tensor(values) for name, values in START.items()})
    return model


def step(title, recipe, optimizer=optim.SGD, lr=RATE, **options):
    """Take one step from the start, print all that it computed, and return W1's change."""
    model = network()
    optimizer = optimizer(model.parameters(), lr=lr, **options)
    with reg.attach(model, optimizer, recipe) as active:
        total = active.loss(lambda out, y: ((out - y) ** 2).mean() / 2, X, Y)
        total.backward()
        optimizer.step()
        values = {"outputs": active.output, "data loss": active.data_loss, "total loss": total}
    parameters = dict(zip(NAMES, model.parameters(), strict=True))
    values |= {f"d{name}": parameter.grad for name, parameter in parameters.items()}
    values |= {f"new {name}": parameter for name, parameter in parameters.items()}
    show(title, values)
    return (parameters["W1"] - network()[0].weight).detach().flatten().numpy()


def show(title, values):
    print(title)
    for name, tensor in values.items():
        print(f"  {name:18}", *(f"{value:z8.4f}" for value in tensor.flatten().tolist()))
    print()


def main(figures=None):
    print(f"The loss is the mean of (output - target)^2 / 2; lr = {RATE}, strength = {STRENGTH}.")
    print("Matrices are printed row after row.\n")
    show("Start", {"X": X, "y": Y, **dict(zip(NAMES, network().parameters(), strict=True))})
    plain = step("Plain step", [])
    l2 = step("L2 adds strength * w to each weight's gradient", reg.L2(STRENGTH))
    l1 = step("L1 adds strength * sign(w), and so can overshoot zero", reg.L1(STRENGTH))
    proximal = step("Proximal L1 shrinks afterwards, and stops at 0", reg.ProximalL1(STRENGTH))
    step("Dropout with the mask [[1, 0, 1], [0, 1, 1]]", KnownMask())
    means = {
        "scaled by 1/q": reg.subnetworks(network(), X, "2", 0.5).mean(),
        "not scaled": reg.subnetworks(network(), X, "2", 0.5, scaled=False).mean(),
    }
    show("Mean output of all 8 subnetworks", means)
    step("Adam's first step moves each weight by lr = 0.1", [], optim.Adam, 0.1)
    step("Adam with L2 normalizes the penalty away", reg.L2(STRENGTH), optim.Adam, 0.1)
    step("AdamW shrinks the weights apart from that", [], optim.AdamW, 0.1, weight_decay=STRENGTH)

    if figures:
        with panels(
            figures / "step.png", "L2 pulls in proportion, L1 by a fixed amount", size=(5.4, 3.4)
        ) as ax:
            weights = tinyreg.tensor(START["0.weight"]).flatten().numpy()
            ax.plot(weights, l2 - plain, "s", label="L2")
            ax.plot(weights, l1 - plain, "o", label="L1")
            ax.plot(weights, proximal - plain, "k+", label="proximal L1")
            ax.set(xlabel="a weight of W1", ylabel="what the penalty adds to its step")
            ax.legend()

    start = START["0.weight"][1][1]  # the fourth weight of W1, which ends closest to zero
    conclude(
        f"L2 pulls each weight towards zero by {RATE * STRENGTH:.0%} of its size: by "
        f"{abs(l2 - plain).min():.3f} to {abs(l2 - plain).max():.3f} in W1. L1 pulls each by the "
        f"same {abs(l1 - plain).max():.2f}.",
        f"The plain step takes a weight of {start} to {start + plain[3]:z.3f}. L1 carries it past "
        f"zero, to {start + l1[3]:z.3f}, and proximal L1 stops at {start + proximal[3]:z.3f}.",
        "Dropout is right on average only if it scales what it keeps: the mean of the scaled "
        "subnetworks is the plain step's output, and that of the others is not.",
        "Adam's first step has the same size whatever the gradient, so L2 changes it only by "
        "flipping a sign. AdamW's decay is applied separately, and does shrink the weights.",
    )


if __name__ == "__main__":
    main(figures_option(__doc__))
