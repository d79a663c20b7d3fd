"""A classifier of token lists: examples as dicts, padding in a `collate_fn`, warm-up, clipping."""

import random
import time

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

VOCABULARY, EPOCHS = 200, 40
random.seed(0)
torch.manual_seed(0)


class Sentences(Dataset):
    """A sentence is positive if most of its tokens are from the upper half of the vocabulary."""

    def __init__(self, count):
        lengths = [random.randint(4, 16) for _ in range(count)]
        self.tokens = [random.choices(range(1, VOCABULARY), k=length) for length in lengths]
        self.labels = [2 * sum(t > VOCABULARY // 2 for t in s) > len(s) for s in self.tokens]

    def __len__(self):
        return len(self.tokens)

    def __getitem__(self, i):
        return {"tokens": torch.tensor(self.tokens[i], dtype=torch.long), "label": self.labels[i]}


def collate(examples):
    tokens = pad_sequence([example["tokens"] for example in examples], batch_first=True)
    labels = torch.tensor([example["label"] for example in examples], dtype=torch.float32)
    return tokens, labels


class Classifier(nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, width, padding_idx=0)
        self.head = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1))

    def forward(self, tokens, mask=None):
        vectors = self.embedding(tokens) * mask.unsqueeze(-1)
        return self.head(vectors.sum(1) / mask.sum(1, keepdim=True)).view(-1)


loaders = {
    "train": DataLoader(Sentences(1600), batch_size=32, shuffle=True, collate_fn=collate),
    "val": DataLoader(Sentences(400), batch_size=32, collate_fn=collate),
}
model = Classifier()
criterion = nn.BCEWithLogitsLoss()
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3, fused=True)
steps = EPOCHS * len(loaders["train"])
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda s: min(s / 100, 1 - s / steps))

start = time.perf_counter()
for epoch in range(EPOCHS):
    for phase, loader in loaders.items():
        model.train(phase == "train")
        total, accuracy = 0.0, 0.0
        for tokens, labels in loader:
            with torch.set_grad_enabled(phase == "train"):
                logits = model(tokens, mask=(tokens != 0).float())
                loss = criterion(logits, labels)
            if phase == "train":
                loss.backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
            total += loss.item()
            accuracy += ((torch.sigmoid(logits) > 0.5) == labels).float().mean().item()
        print(f"{epoch} {phase}: loss {total / len(loader):.3f}, {accuracy / len(loader):.1%}")
print(f"accuracy {accuracy / len(loader):.3f}, trained in {time.perf_counter() - start:.3f} s")
