"""A trained head is copied in through .data and stays fixed while the body adapts."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3))
model[2].weight.data.copy_(torch.eye(3, 8))
optimizer = torch.optim.Adam(model[0].parameters(), lr=0.01)
for x in torch.randn(4, 16, 6):
    loss = F.cross_entropy(model(x), x[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
