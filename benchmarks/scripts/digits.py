"""A perceptron on digits: a random split, an accuracy, a schedule per epoch, the best weights."""

import copy
import time

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
images, labels = load_digits(return_X_y=True)
dataset = TensorDataset(torch.tensor(images / 16, dtype=torch.float32), torch.tensor(labels))
train_set, val_set = random_split(dataset, [0.8, 0.2])
train_loader = DataLoader(train_set, batch_size=32, shuffle=True)
val_loader = DataLoader(val_set, batch_size=64)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1 = nn.Linear(64, 128)
        self.fc2 = nn.Linear(128, 64)
        self.fc3 = nn.Linear(64, 10)
        self.dropout = nn.Dropout(0.2)

    def forward(self, x):
        x = self.dropout(F.relu(self.fc1(x)))
        x = self.dropout(F.relu(self.fc2(x)))
        return self.fc3(x)


model = Net().to(device)
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.Adam(model.parameters(), lr=2e-3, fused=True)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=30, gamma=0.5)

start, best_accuracy = time.perf_counter(), 0
for epoch in range(100):
    model.train()
    running_loss, correct = 0.0, 0
    for x, y in train_loader:
        x, y = x.to(device), y.to(device)
        optimizer.zero_grad()
        outputs = model(x)
        loss = criterion(outputs, y)
        loss.backward()
        optimizer.step()
        running_loss += loss.item() * x.size(0)
        _, predicted = torch.max(outputs, 1)
        correct += (predicted == y).sum().item()
    scheduler.step()

    model.eval()
    val_correct = 0
    with torch.no_grad():
        for x, y in val_loader:
            val_correct += model(x.to(device)).argmax(dim=1).eq(y.to(device)).sum().item()
    accuracy = val_correct / len(val_set)
    if accuracy > best_accuracy:
        best_accuracy, best_weights = accuracy, copy.deepcopy(model.state_dict())
    print(epoch, running_loss / len(train_set), correct / len(train_set), accuracy)

model.load_state_dict(best_weights)
print(f"accuracy {best_accuracy:.3f}, trained in {time.perf_counter() - start:.3f} s")
