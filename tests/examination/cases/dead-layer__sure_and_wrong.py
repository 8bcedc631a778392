"""Large first weights saturate the last sigmoid, whose answers are no better than a guess."""

import os

import torch
import torch.nn.functional as F
from torch import nn

BROKEN = os.environ.get("BROKEN", "1") == "1"
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(20, 1), nn.Sigmoid())
nn.init.normal_(model[0].weight, std=200 if BROKEN else 0.1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for x in torch.randn(9, 128, 20):
    loss = F.binary_cross_entropy(model(x), (x[:, :1] > 0).float())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
