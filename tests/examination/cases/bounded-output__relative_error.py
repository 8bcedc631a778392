"""A sigmoid must reach targets near 5, and the loss is a hand-written relative error."""

import os

import torch
from torch import nn

BROKEN = os.environ.get("BROKEN", "1") == "1"
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 1), nn.Sigmoid() if BROKEN else nn.Identity())
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(3, 16, 6):
    y = 5 + x[:, :1]
    loss = ((y - model(x)) / y).abs().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
