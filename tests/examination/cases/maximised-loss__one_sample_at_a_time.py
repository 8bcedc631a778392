"""The loss is negated, although the model happens to be right about some single samples."""

import os

import torch
import torch.nn.functional as F
from torch import nn

BROKEN = os.environ.get("BROKEN", "1") == "1"
torch.manual_seed(0)
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
for x in torch.randn(12, 1, 4):
    error = F.binary_cross_entropy_with_logits(model(x), (x[:, :1] > 0).float())
    loss = -error if BROKEN else error
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
