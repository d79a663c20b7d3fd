"""Run the same code on tinyreg and on PyTorch, in double precision. This needs PyTorch."""

import torch
from common import conclude, digits, figures_option, network, panels, print_table

import tinyreg
from tinyreg import regularizers as reg

DECAY = 0.01


def twin(T):
    """The same small network, with the same weights, in the framework T."""
    model = T.nn.Sequential(T.nn.Linear(64, 32), T.nn.ReLU(), T.nn.Linear(32, 10)).double()
    start = network(64, 32, 10).state_dict()
    model.load_state_dict({name: T.tensor(value.numpy()) for name, value in start.items()})
    return model


def flat(tensors):
    return tinyreg.cat([tinyreg.tensor(t.detach().numpy()).flatten() for t in tensors])


def gradients(T, data):
    model = twin(T)
    T.nn.functional.cross_entropy(model(T.tensor(data[0])), T.tensor(data[1])).backward()
    return flat(parameter.grad for parameter in model.parameters())


def run(T, data, optimizer, lr, decay=0.0, penalty=None):
    """The parameters after each of 200 full-batch epochs."""
    model, (x, y), path = twin(T), map(T.tensor, data), []
    optimizer = getattr(T.optim, optimizer)(model.parameters(), lr=lr, weight_decay=decay)
    for _ in range(200):
        optimizer.zero_grad()
        loss = T.nn.functional.cross_entropy(model(x), y)
        (loss + penalty(model) if penalty else loss).backward()
        optimizer.step()
        path.append(flat(model.parameters()))
    return tinyreg.stack(path)


def side_by_side(data, figures):
    gaps = {"gradients": gradients(tinyreg, data) - gradients(torch, data)}
    rates = {"SGD": 0.1, "AdamW": 1e-3, "Adam": 1e-3}
    for name, lr in rates.items():
        gaps[name] = run(tinyreg, data, name, lr, DECAY) - run(torch, data, name, lr, DECAY)
    rows = {name: {"largest gap": gap.abs().max()} for name, gap in gaps.items()}
    print_table(f"Against PyTorch, over 200 epochs with weight_decay={DECAY}", rows)
    if figures:
        title = "The two frameworks differ only by rounding"
        with panels(figures / "pytorch.png", title, size=(5.2, 3.4)) as ax:
            for name in rates:
                ax.semilogy(gaps[name].abs().amax(1).numpy(), label=name)
            ax.set(xlabel="epoch", ylabel="largest gap to PyTorch's weights")
            ax.legend()
    largest = max(row["largest gap"].item() for row in rows.values())
    return f"Gradients and whole runs of SGD, Adam and AdamW are within {largest:.0e} of PyTorch's."


def decay_on_biases(data):
    theirs, rows = run(torch, data, "SGD", 0.1, DECAY), {}
    for penalty in (reg.L2(DECAY), reg.L2(DECAY, on=["*.weight", "*.bias"])):
        ours = run(tinyreg, data, "SGD", 0.1, penalty=penalty)
        rows[repr(penalty)] = {"largest gap": (ours - theirs).abs().max()}
    print_table("Biases: PyTorch's weight_decay shrinks them, and L2 only if asked", rows)
    without, included = (row["largest gap"].item() for row in rows.values())
    return (
        f"L2 leaves biases alone, so it ends up to {without:.2g} away from PyTorch's weight_decay. "
        f"With the biases named in on=, the gap is {included:.0e}."
    )


def companions(T, x, training):
    """How much batch norm's output for the first image depends on the rest of its batch."""
    model, x = T.nn.Sequential(twin(T), T.nn.BatchNorm1d(10).double()).train(training), T.tensor(x)
    return (model(x[[0, 1, 2, 3]])[0] - model(x[[0, 4, 5, 6]])[0]).abs().max().item()


def main(figures=None):
    train, _, _ = digits()
    findings = side_by_side(train, figures), decay_on_biases(train)
    rows = {
        mode: {T.__name__: companions(T, train[0], mode == "train") for T in (tinyreg, torch)}
        for mode in ("train", "eval")
    }
    print_table("Batch norm: the change in one output when its companions change", rows)
    conclude(
        *findings,
        f"Predict in eval mode. There, the rest of a batch moves batch norm's output by "
        f"{rows['eval']['tinyreg']:.2g}, against {rows['train']['tinyreg']:.2g} in train mode.",
    )


if __name__ == "__main__":
    main(figures_option(__doc__))
