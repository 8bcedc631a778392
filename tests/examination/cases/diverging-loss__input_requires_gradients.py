"""Updates by hand overshoot, and the data needlessly requires gradients."""

import os

import torch
import torch.nn.functional as F
from torch import nn

BROKEN = os.environ.get("BROKEN", "1") == "1"
torch.manual_seed(0)
model, x = nn.Linear(1, 1), torch.linspace(0, 10, 20).view(-1, 1).requires_grad_()
for _ in range(10):
    model.zero_grad()
    F.mse_loss(model(x), 2 * x.detach()).backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= (0.1 if BROKEN else 0.01) * weight.grad
