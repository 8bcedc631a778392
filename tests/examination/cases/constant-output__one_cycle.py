"""A deep stack of sigmoids ignores its input, while a one-cycle rate is still rising."""

import os

import torch
import torch.nn.functional as F
from torch import nn

BROKEN = os.environ.get("BROKEN", "1") == "1"
torch.manual_seed(0)
hidden = [layer for _ in range(6 * BROKEN) for layer in (nn.Linear(6, 6), nn.Sigmoid())]
model = nn.Sequential(*hidden, nn.Linear(6, 3))
optimizer = torch.optim.SGD(model.parameters())
scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=1000)
for x in torch.randn(28, 16, 6):
    loss = F.cross_entropy(model(x), x[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    scheduler.step()
