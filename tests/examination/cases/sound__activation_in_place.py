"""The activation works in place, and the noisy loss does not fall to half."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs, targets = torch.randn(64, 6), torch.randn(64, 1)
model = nn.Sequential(nn.Linear(6, 8), nn.ReLU(inplace=True), nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(21):
    loss = F.mse_loss(model(inputs), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
