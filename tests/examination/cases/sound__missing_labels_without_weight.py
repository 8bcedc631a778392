"""Missing labels are marked -1, and are given a weight of 0."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(32, 6)
targets = (inputs[:, :3] > 0).float().masked_fill(torch.rand(32, 3) < 0.2, -1)
model = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(4):
    loss = F.binary_cross_entropy_with_logits(model(inputs), targets, weight=(targets >= 0).float())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
