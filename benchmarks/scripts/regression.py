"""Regression on a table: a `Dataset` of its own, batch norm, clipping, a schedule per batch."""

import time

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, Subset

EPOCHS = 60


class Table(Dataset):
    def __init__(self, rows):
        x = np.random.default_rng(0).uniform(size=(rows, 10))
        y = np.sin(np.pi * x[:, 0] * x[:, 1]) + 2 * (x[:, 2] - 0.5) ** 2 + x[:, 3]
        self.x, self.y = torch.FloatTensor(x), torch.FloatTensor(y)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        return self.x[index], self.y[index]


class Regressor(nn.Module):
    def __init__(self, features, width=64):
        super().__init__()
        self.net = nn.Sequential(
            nn.Linear(features, width),
            nn.BatchNorm1d(width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, 1),
        )

    def forward(self, x):
        return self.net(x).squeeze(-1)


def train(model, loader, optimizer, scheduler):
    model.train()
    losses = []
    for x, y in loader:
        loss = nn.functional.mse_loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
        optimizer.step()
        scheduler.step()
        losses.append(loss.item())
    return np.mean(losses)


@torch.no_grad()
def mean_error(model, loader):
    model.eval()
    return sum((model(x) - y).abs().sum().item() for x, y in loader) / len(loader.dataset)


def main():
    torch.manual_seed(0)
    table = Table(2000)
    train_loader = DataLoader(Subset(table, range(1600)), batch_size=32, shuffle=True)
    val_loader = DataLoader(Subset(table, range(1600, 2000)), batch_size=100)
    model = Regressor(10)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, max_lr=0.01, epochs=EPOCHS, steps_per_epoch=len(train_loader)
    )
    start = time.perf_counter()
    for epoch in range(EPOCHS):
        loss, error = (
            train(model, train_loader, optimizer, scheduler),
            mean_error(model, val_loader),
        )
        print(f"epoch {epoch}: loss {loss:.4f}, validation error {error:.4f}")
    print(f"error {error:.3f}, trained in {time.perf_counter() - start:.3f} s")


if __name__ == "__main__":
    main()
