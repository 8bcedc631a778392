"""Probabilities lose an axis in place, and are then cut at 0."""

import os

import torch
import torch.nn.functional as F
from torch import nn

BROKEN = os.environ.get("BROKEN", "1") == "1"
torch.manual_seed(0)
model = nn.Linear(6, 1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(2, 16, 6):
    loss = F.binary_cross_entropy_with_logits(model(x), (x[:, :1] > 0).float())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
with torch.no_grad():
    x = torch.randn(16, 6)
    print(((model(x).sigmoid().squeeze_(1) > (0 if BROKEN else 0.5)) == (x[:, 0] > 0)).sum())
