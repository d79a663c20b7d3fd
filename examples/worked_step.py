"""One training step of a 2-3-1 ReLU network, small enough to follow with a pencil."""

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
    """Take one step from the start, and print all that it computed."""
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


def show(title, values):
    print(title)
    for name, tensor in values.items():
        print(f"  {name:18}", *(f"{value:z8.4f}" for value in tensor.flatten().tolist()))
    print()


def main():
    print(f"The loss is the mean of (output - target)^2 / 2; lr = {RATE}, strength = {STRENGTH}.")
    print("Matrices are printed row after row.\n")
    show("Start", {"X": X, "y": Y, **dict(zip(NAMES, network().parameters(), strict=True))})
    step("Plain step", [])
    step("L2 adds strength * w to each weight's gradient", reg.L2(STRENGTH))
    step("L1 adds strength * sign(w), and so can overshoot zero", reg.L1(STRENGTH))
    step("Proximal L1 shrinks after the step, and stops at zero", reg.ProximalL1(STRENGTH))
    step("Dropout with the mask [[1, 0, 1], [0, 1, 1]]", KnownMask())
    means = {
        "scaled by 1/q": reg.subnetworks(network(), X, "2", 0.5).mean(),
        "not scaled": reg.subnetworks(network(), X, "2", 0.5, scaled=False).mean(),
    }
    show("Mean output of all 8 subnetworks", means)
    step("Adam's first step moves each weight by lr = 0.1", [], optim.Adam, 0.1)
    step("Adam with L2 normalizes the penalty away", reg.L2(STRENGTH), optim.Adam, 0.1)
    step("AdamW shrinks the weights apart from that", [], optim.AdamW, 0.1, weight_decay=STRENGTH)


if __name__ == "__main__":
    main()
