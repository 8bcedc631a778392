"""Gradients first only score the weights for pruning, and the optimizer steps later."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import prune

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
model = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
scores = torch.zeros_like(model[0].weight)
for x, y in zip(inputs.split(16), labels.split(16), strict=True):
    optimizer.zero_grad()
    F.cross_entropy(model(x), y).backward()
    scores += (model[0].weight.grad * model[0].weight.detach()).abs()
prune.custom_from_mask(model[0], "weight", scores > scores.median())
for _ in range(4):
    loss = F.cross_entropy(model(inputs), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
