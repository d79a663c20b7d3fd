"""A variational autoencoder: several outputs, a loss written by hand, a schedule on plateaus."""

import time

import torch
from torch import nn, optim
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
patterns = (torch.rand(12, 100) < 0.3).float()
data = (patterns[torch.randint(12, (1800,))] - (torch.rand(1800, 100) < 0.03).float()).abs()
train_loader = DataLoader(TensorDataset(data[:1500]), batch_size=64, shuffle=True)
test_loader = DataLoader(data[1500:], batch_size=64)


class VAE(nn.Module):
    def __init__(self, latent=8):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(100, 64), nn.ELU(), nn.Linear(64, 2 * latent))
        self.decoder = nn.Sequential(nn.Linear(latent, 64), nn.ELU(), nn.Linear(64, 100))

    def forward(self, x):
        mean, log_variance = self.encoder(x).chunk(2, dim=1)
        z = mean + torch.exp(log_variance / 2) * torch.randn_like(mean)
        return self.decoder(z), mean, log_variance


def negative_elbo(x, logits, mean, log_variance):
    reconstruction = F.binary_cross_entropy_with_logits(logits, x, reduction="sum")
    divergence = 0.5 * torch.sum(mean**2 + log_variance.exp() - log_variance - 1)
    return (reconstruction + divergence) / len(x)


model = VAE()
optimizer = optim.Adam(model.parameters(), lr=3e-3, fused=True)
scheduler = optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=10)

start = time.perf_counter()
for epoch in range(120):
    model.train()
    total = 0
    for (x,) in train_loader:
        model.zero_grad()
        loss = negative_elbo(x, *model(x))
        loss.backward()
        optimizer.step()
        total += loss.item()
    model.eval()
    with torch.no_grad():
        test_loss = torch.stack([negative_elbo(x, *model(x)) for x in test_loader]).mean()
    scheduler.step(test_loss)
    print(f"{epoch:3d} {total / len(train_loader):.2f} {test_loss:.2f}")
print(f"loss {test_loss:.2f}, trained in {time.perf_counter() - start:.3f} s")
