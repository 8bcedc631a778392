"""The validation loader is read without `no_grad`, but nothing is trained on it."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
model = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
train_loader = DataLoader(TensorDataset(inputs[:40], labels[:40]), 8, shuffle=True)
val_loader = DataLoader(TensorDataset(inputs[40:], labels[40:]), 8)
for _ in range(2):
    for x, y in train_loader:
        loss = F.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(sum(F.cross_entropy(model(x), y).item() for x, y in val_loader))
with torch.no_grad():
    print(sum((model(x).argmax(1) == y).sum().item() for x, y in val_loader))
