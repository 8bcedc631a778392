"""A loop divides its accumulated gradients by hand, but has cleared all except the last."""

import os

import torch
import torch.nn.functional as F
from torch import nn

BROKEN = os.environ.get("BROKEN", "1") == "1"
torch.manual_seed(0)
model = nn.Linear(6, 3)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for number, x in enumerate(torch.randn(8, 8, 6)):
    if BROKEN or number % 2 == 0:
        optimizer.zero_grad()
    F.cross_entropy(model(x), x[:, :3].argmax(1)).backward()
    if number % 2 == 1:
        for weight in model.parameters():
            weight.grad /= 2
        optimizer.step()
