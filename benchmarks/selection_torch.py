"""The study of examples/regularized_digits.py, as one would write it in PyTorch."""

import argparse
import copy
import math

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.nn import functional as F

METHODS = {
    "none": [{}],
    "L2": [{"l2": strength} for strength in (3e-4, 1e-3, 3e-3)],
    "dropout": [{"hidden": 0.3}, {"hidden": 0.5}, {"hidden": 0.5, "inputs": 0.2}],
    "early stopping": [{"patience": 20}],
    "shifts": [{"shift": 0.5}, {"shift": 1.0}],
}


def split(seed):
    x, y = load_digits(return_X_y=True)
    x, y, sets = x / 16, y, []
    for size in (200, 400):
        a, x, b, y = train_test_split(x, y, train_size=size, stratify=y, random_state=seed)
        sets.append((a, b))
    return [(torch.tensor(a, dtype=torch.float32), torch.tensor(b)) for a, b in [*sets, (x, y)]]


def shifted(x, share):
    windows = F.pad(x.view(-1, 8, 8), (1, 1, 1, 1)).unfold(1, 8, 1).unfold(2, 8, 1)
    down, right = torch.randint(3, (2, len(x)))
    moved = windows[torch.arange(len(x)), down, right].reshape(x.shape)
    return torch.where(torch.rand(len(x), 1) < share, moved, x)


@torch.no_grad()
def score(model, x, y):
    output = model.eval()(x)
    return F.cross_entropy(output, y).item(), (output.argmax(1) == y).float().mean().item()


def train(data, validation, seed, l2=0.0, hidden=0.0, inputs=0.0, patience=None, shift=0.0):
    torch.manual_seed(seed)
    linears, layers = [nn.Linear(64, 128), nn.Linear(128, 128), nn.Linear(128, 10)], []
    for linear, rate in zip(linears, (inputs, hidden, hidden), strict=True):
        nn.init.kaiming_normal_(linear.weight)
        nn.init.zeros_(linear.bias)
        layers += [*[nn.Dropout(rate)] * bool(rate), linear, nn.ReLU()]
    model = nn.Sequential(*layers[:-1])
    weights = {"params": [linear.weight for linear in linears], "weight_decay": l2}
    biases = {"params": [linear.bias for linear in linears]}
    optimizer = torch.optim.SGD([weights, biases], lr=0.1, fused=True)
    order, (x, y) = torch.Generator().manual_seed(seed), data
    best_loss, best_epoch, best_state = math.inf, 0, None
    for epoch in range(200):
        model.train()
        for rows in torch.randperm(len(x), generator=order).split(20):
            batch = shifted(x[rows], shift) if shift else x[rows]
            optimizer.zero_grad()
            F.cross_entropy(model(batch), y[rows]).backward()
            optimizer.step()
        loss, _ = score(model, *validation)
        if patience and loss < best_loss:
            best_loss, best_epoch, best_state = loss, epoch, copy.deepcopy(model.state_dict())
        if patience and epoch - best_epoch >= patience:
            break
    if patience:
        model.load_state_dict(best_state)
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    torch.set_num_threads(parser.parse_args().threads)
    for seed in range(3):
        data, validation, test = split(seed)
        for method, candidates in METHODS.items():
            models = [train(data, validation, seed, **settings) for settings in candidates]
            loss, accuracy = score(min(models, key=lambda m: score(m, *validation)[0]), *test)
            print(f"split {seed + 1}, {method}: test loss {loss:.4f}, accuracy {accuracy:.4f}")


if __name__ == "__main__":
    main()
