"""Validation in the loop omits `no_grad`, but nothing is trained on it."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
model = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
x_train, x_val, y_train, y_val = *inputs.split(40), *labels.split(40)
for _ in range(4):
    loss = F.cross_entropy(model(x_train), y_train)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(F.cross_entropy(model(x_val), y_val).item())
with torch.no_grad():
    print((model(x_val).argmax(1) == y_val).float().mean().item())
