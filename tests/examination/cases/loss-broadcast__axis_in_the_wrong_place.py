"""The targets of a sequence get their extra axis in the middle, and not at the end."""

import os

import torch
import torch.nn.functional as F
from torch import nn

BROKEN = os.environ.get("BROKEN", "1") == "1"
torch.manual_seed(0)
model = nn.Linear(4, 1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(3, 8, 5, 4):
    loss = F.mse_loss(model(x), x[..., 0].unsqueeze(1 if BROKEN else 2))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
