"""The data is shuffled by hand, and CutMix takes second labels in another order."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
model = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(4):
    order, partners = torch.randperm(64), torch.randperm(64)
    x, y = inputs[order], labels[order]
    x[:, :2] = x[partners, :2]
    scores = model(x)
    loss = (2 * F.cross_entropy(scores, y) + F.cross_entropy(scores, y[partners])) / 3
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
