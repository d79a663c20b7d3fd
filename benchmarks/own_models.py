"""Models in the styles that people write, each with ten outputs."""

import math
from dataclasses import dataclass

FLOOR = 1e-5  # of a weight's standard deviation


@dataclass
class Config:
    features: int = 6
    length: int = 12
    width: int = 24
    heads: int = 3
    dropout: float = 0.1


def build(torch):
    """By name, each model's class and the shape of a batch, in tinyreg or in PyTorch."""
    nn, F = torch.nn, torch.nn.functional

    class Tiny(nn.Module):
        def __init__(self, activation=torch.tanh):
            super().__init__()
            self.fc1 = nn.Linear(2, 24)
            self.fc2 = nn.Linear(24, 24)
            self.out = nn.Linear(24, 10)
            self.activation = activation

        def forward(self, x):
            x = self.activation(self.fc1(x))
            x = self.activation(self.fc2(x))
            return self.out(x)

    class Perceptron(nn.Module):
        def __init__(self, sizes=(49, 120, 84, 10), p=0.25):
            super().__init__()
            self.p = p
            self.layers = nn.ModuleList(
                [nn.Linear(sizes[i], sizes[i + 1]) for i in range(len(sizes) - 1)]
            )

        def forward(self, images):
            x = images.view(images.size(0), -1)
            for i, layer in enumerate(self.layers):
                x = layer(x)
                if i < len(self.layers) - 1:
                    x = F.dropout(F.relu(x), p=self.p, training=self.training)
            return x

    def rms_norm(x, gain):
        return gain * x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)

    class SwiGLU(nn.Module):
        def __init__(self, width, hidden):
            super().__init__()
            self.gain = nn.Parameter(torch.ones(width))
            self.gate = nn.Linear(width, hidden)
            self.value = nn.Linear(width, hidden)
            self.back = nn.Linear(hidden, width)

        def forward(self, x):
            h = rms_norm(x, self.gain)
            return x + self.back(F.silu(self.gate(h)) * self.value(h))

    class Gated(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Linear(16, 40)
            self.blocks = nn.Sequential(*[SwiGLU(40, 64) for _ in range(2)])
            self.head = nn.Linear(40, 10)

        def forward(self, x):
            return self.head(self.blocks(self.stem(x)))

    class Variational(nn.Module):
        def __init__(self, n_in, n_out):
            super().__init__()
            self.w_mu = nn.Parameter(torch.randn(n_out, n_in) / math.sqrt(n_in))
            self.w_rho = nn.Parameter(-3 * torch.ones(n_out, n_in))
            self.b_mu = nn.Parameter(torch.zeros(n_out))
            self.b_rho = nn.Parameter(-3 * torch.ones(n_out))

        def sample(self, mu, rho):
            if not self.training:
                return mu
            return mu + (FLOOR + torch.log1p(rho.exp())) * torch.randn_like(rho)

        def forward(self, x):
            weight, bias = self.sample(self.w_mu, self.w_rho), self.sample(self.b_mu, self.b_rho)
            return x @ weight.t() + bias

    class Bayesian(nn.Module):
        def __init__(self):
            super().__init__()
            self.hidden = Variational(8, 64)
            self.out = Variational(64, 10)

        def forward(self, x):
            return self.out(self.hidden(x).relu())

    class Experts(nn.Module):
        def __init__(self, count=4):
            super().__init__()
            self.router = nn.Linear(12, count)
            self.experts = nn.ModuleList(
                nn.Sequential(nn.Linear(12, 32), nn.ReLU(), nn.Linear(32, 10)) for _ in range(count)
            )

        def forward(self, x):
            shares = self.router(x).softmax(dim=-1)
            answers = torch.stack([expert(x) for expert in self.experts], dim=1)
            return (shares.unsqueeze(-1) * answers).sum(dim=1)

    class CausalAttention(nn.Module):
        def __init__(self, config):
            super().__init__()
            self.config = config
            self.query, self.key, self.value, self.project = (
                nn.Linear(config.width, config.width) for _ in range(4)
            )
            self.drop = nn.Dropout(config.dropout)
            self.register_buffer("mask", torch.tril(torch.ones(config.length, config.length)))

        def split_heads(self, x):
            return x.reshape(*x.shape[:2], self.config.heads, -1).permute(0, 2, 1, 3)

        def forward(self, x):
            B, T, C = x.size()
            assert self.config.length >= T, f"a sequence of {T} is too long"
            q, k, v = [self.split_heads(f(x)) for f in (self.query, self.key, self.value)]
            scores = torch.matmul(q, k.transpose(-1, -2)) * k.size(-1) ** -0.5
            scores = scores.masked_fill(self.mask[:T, :T] == 0, float("-inf"))
            mixed = torch.matmul(scores.softmax(-1), v).permute(0, 2, 1, 3).reshape(B, T, C)
            return self.drop(self.project(mixed))

    class Transformer(nn.Module):
        def __init__(self):
            super().__init__()
            config = Config()
            self.embed = nn.Linear(config.features, config.width)
            self.position = nn.Parameter(0.02 * torch.randn(1, config.length, config.width))
            self.attention = CausalAttention(config)
            self.norm = nn.LayerNorm(config.width)
            self.head = nn.Linear(config.width, 10)

        def forward(self, x):
            x = self.embed(x) + self.position
            x = self.norm(x + self.attention(x))
            return self.head(x.mean(dim=1))

    class Recurrent(nn.Module):
        def __init__(self, features=5, hidden_size=24):
            super().__init__()
            self.hidden_size = hidden_size
            self.update = nn.Linear(features + hidden_size, hidden_size)
            self.candidate = nn.Linear(features + hidden_size, hidden_size)
            self.head = nn.Linear(hidden_size, 10)

        def cell(self, x, h):
            both = torch.cat([x, h], dim=1)
            z = torch.sigmoid(self.update(both))
            return (1 - z) * h + z * torch.tanh(self.candidate(both))

        def forward(self, sequence):
            h = sequence.new_zeros(len(sequence), self.hidden_size)
            for x in sequence.unbind(1):
                h = self.cell(x, h)
            return self.head(h)

    return {
        "tiny perceptron": (Tiny, (20, 2)),
        "perceptron with dropout": (Perceptron, (32, 7, 7)),
        "gated blocks": (Gated, (24, 16)),
        "Bayesian layers": (Bayesian, (25, 8)),
        "mixture of experts": (Experts, (32, 12)),
        "causal attention": (Transformer, (16, 12, 6)),
        "gated recurrence": (Recurrent, (20, 10, 5)),
    }
