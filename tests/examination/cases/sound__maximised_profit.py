"""The optimizer is told to maximise a profit, which grows many times over."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.1, maximize=True)
nn.init.constant_(model.bias, -4.0)
for x in torch.rand(20, 16, 4):
    loss = 100 * model(x).sigmoid().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
